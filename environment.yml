# Everything that is compiled comes from conda-forge. scripts/make-env.sh then adds the project
# itself, CuPy and the development tools with pip, from the extras in pyproject.toml.
name: research_lib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pip
  - numpy>=2
  - scipy
  - matplotlib-base
  - networkx
  - jupyterlab
  - pyopencl
  # A bare "pocl" can resolve to version 1.3.
  - pocl-core>=7.1
  - pocl-cpu>=7.1
  - mpich
  - mpi4py
  - ipyparallel
  - pytorch-cpu
  - numba
  - scikit-learn
