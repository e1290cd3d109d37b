# The libraries of every rule, for `--software-deployment-method conda`. Jobs load showtell itself
# from the installation that planned them.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - openjdk=11
  - pip
  - pip:
      - beautifulsoup4>=4.13
      - filelock>=3.30
      - h5py>=3.11
      - huggingface-hub>=1.0
      - jinja2>=3.1
      - matplotlib>=3.8
      - numpy>=2.0
      - openpyxl>=3.1
      - pillow>=11.3
      - platformdirs>=4
      - protobuf>=5
      - pyarrow>=17
      - pycocoevalcap==1.2
      - pydantic>=2.14,<3
      - pyyaml>=6
      - regex>=2024.5
      - safetensors>=0.4
      - sentencepiece>=0.2
      - spacy>=3.8.13,<4
      - tabulate>=0.9
      - tenacity>=8.3
      - tensorboard>=2.21
      - timm>=1.0.26
      - torch>=2.9,<2.15
      - torchvision>=0.24,<0.30
      - transformers>=5.20,<6
