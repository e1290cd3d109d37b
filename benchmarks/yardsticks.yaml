# docs/results.md's yardsticks. Link the data as data/flickr8k, data/ucm and data/coco-256.
datasets:
  flickr8k: {root: data/flickr8k, shards: 1}
  ucm:
    images: data/ucm/images
    captions: data/ucm/dataset.json
    shards: 1
    metrics: &quick [bleu, meteor, rouge, cider]
  # For the slow model: 100 test photos of each.
  flickr8k-part: {base: flickr8k, limit: 800, train_on: flickr8k, metrics: *quick}
  ucm-part: {base: ucm, limit: 1000, train_on: ucm}
  coco-val:
    images: data/coco-256/val
    captions: data/coco-256/captions.json
    objects: data/coco-256/objects.json
    train_on: flickr8k
    shards: 1
    metrics: [bleu, meteor, rouge, cider, chair]
  archive: {images: data/coco-256/uncaptioned, shards: 1, limit: 1000}
  taught:
    images: data/coco-256/uncaptioned
    captions: reports/archive_smol/predictions.json
    shards: 1
    metrics: *quick
  coco-taught: {base: coco-val, train_on: taught}

extractors:
  siglip-base: {precision: bfloat16}

models:
  smol:
    pretrained: HuggingFaceTB/SmolVLM-256M-Instruct
    prompt: Provide a one-sentence caption for the provided image.
    begin: A
    decode: {precision: bfloat16}
  nearest: {extractor: siglip-fine}
  m2-best: {extractor: siglip-fine, decode: {rerank: 5, less_likely: null}}
  student:
    base: m2-best
    init_from: models/flickr8k_m2-best
    train: {rate: 5.0e-4, epochs: 12, batch: 20}
  student-beam: {base: student, decode: {beam: 5, consensus: 0, precision: bfloat16}}
  untaught-beam: {base: m2-best, decode: {beam: 5, consensus: 0, precision: bfloat16}}

compare:
  flickr8k-part: {models: [smol, nearest, m2-best]}
  ucm-part: {models: [smol, nearest, m2-best]}
  coco-val: {models: [smol, nearest, m2-best]}
