# Python and meshplot, which is published on conda-forge only. pip installs the rest: see docs/install.md.
name: mtut
channels:
  - conda-forge
dependencies:
  - python=3.14
  - meshplot
  - pip
