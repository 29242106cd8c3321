name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      gpu:
        description: Also run on a self-hosted runner with the label "gpu"
        type: boolean

permissions:
  contents: read

jobs:
  cpu:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - if: runner.os == 'Windows'
        run: choco install make --no-progress
      - run: make test CONDA= PYTHON=python
      - run: make lint CONDA= PYTHON=python

  # Started by hand only, so that a stranger's pull request never runs on your machine.
  gpu:
    if: inputs.gpu
    runs-on: [self-hosted, gpu]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: make test-gpu
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: gpu-report
          path: gpu-report.md
