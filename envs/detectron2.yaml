# `showtell env detectron2` creates this in .conda/detectron2. The solver takes a CUDA build where
# it sees a GPU; on a login node without one, set CONDA_OVERRIDE_CUDA to the nodes' version.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - detectron2
  - beautifulsoup4>=4.13
  - filelock>=3.30
  - h5py
  - platformdirs
  - pydantic>=2.11
  - pyyaml
  - regex
  - safetensors
  - setuptools<81  # detectron2's model zoo imports pkg_resources
  - spacy  # for `showtell caption --must-say`
  - tenacity>=8.3
