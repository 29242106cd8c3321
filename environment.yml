name: mtut
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch
  - pytorch_geometric
  - numba
  - meshplot  # live 3D views; published on conda-forge only
  - jupyterlab
  - nbmake
  - pytest
  - pip
  - pip:
      - -e .[course,dev]
