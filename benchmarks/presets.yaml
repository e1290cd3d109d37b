# For presets.py and confidence.py. Link the data as data/flickr8k, data/ucm and data/coco-256.
datasets:
  flickr8k: {root: data/flickr8k, shards: 1, metrics: [bleu, meteor, rouge, cider]}
  ucm: {images: data/ucm/images, captions: data/ucm/dataset.json, shards: 1, metrics: [cider]}
  coco-val:
    images: data/coco-256/val
    captions: data/coco-256/captions.json
    objects: data/coco-256/objects.json
    train_on: flickr8k
    shards: 1
    metrics: [cider, chair]
