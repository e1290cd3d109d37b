# Your own data sets, extractors and models. They add to the built-in ones and override them key
# by key. Relative paths start at the working folder. docs/settings.md lists every setting.
# Remove the "# " in front of the lines that you want.

datasets:
  # birds:
  #   images: photos/
  #   captions: captions.csv
  # flickr8k: {root: data/flickr8k}

extractors:
  # coarse: {base: dinov2-small, grid: 2}

models:
  # quick:
  #   base: m2-small
  #   train: {epochs: 2}
  #   scst: {epochs: 0}

compare:
  # birds: {models: [m2-small, soft-small], seeds: [1, 2, 3]}

device: auto
