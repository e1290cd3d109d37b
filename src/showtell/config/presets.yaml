# Built-in names. config/config.yaml and --configfile add to them and override them key by key.

datasets:
  demo:
    layout: demo
    scenes: 600
    shards: 1
    metrics: [bleu, meteor, rouge, cider]
  coco:
    layout: coco
    size: 123287
    shards: 32
    downloads:
      karpathy: &karpathy
        url: https://cs.stanford.edu/people/karpathy/deepimagesent/caption_datasets.zip
        holds: captions
        sha256: 4cfd70132527b80933105e5829dc9034eaab9573482e2e680abbab6130244817
      train2014:
        url: http://images.cocodataset.org/zips/train2014.zip
        sha256: ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775
        gigabytes: 13.5
        note: &own-coco "A copy that you have, of 2014 or 2017, goes under the data set's `root:`."
      val2014:
        url: http://images.cocodataset.org/zips/val2014.zip
        sha256: fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0
        gigabytes: 6.6
        note: *own-coco
  flickr8k:
    layout: flickr8k
    size: 8000
    downloads:
      text:
        url: https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/Flickr8k_text.zip
        holds: captions
      photos:
        url: https://github.com/jbrownlee/Datasets/releases/download/Flickr8k/Flickr8k_Dataset.zip
        gigabytes: 1
  flickr30k:
    layout: flickr30k
    size: 31014
    shards: 8
    downloads:
      karpathy: *karpathy
      photos:
        note: >-
          Flickr30k's photos are given on request at https://forms.illinois.edu/sec/229675.
          Unpack them and set `datasets: {flickr30k: {root: FOLDER}}`.
  nocaps:
    layout: nocaps
    size: 4500
    train_on: coco
    photo_urls: true
    downloads:
      captions:
        url: https://drive.usercontent.google.com/download?id=1zrsLhT94nazJ5h-LleHsU4AojHBqpcA0&export=download&confirm=t
        name: nocaps_val_4500_captions.json
        holds: captions
        note: It is the validation set at https://nocaps.org/download.

extractors:
  vgg19: {backbone: vgg19, crop: &centre {fit: centre, size: 224}}
  resnet18: {backbone: timm/resnet18.a1_in1k, crop: *centre}
  resnet50: {backbone: timm/resnet50.a1_in1k, crop: *centre}
  dinov2-small:
    backbone: facebook/dinov2-small
    crop: {fit: whole, size: 224}
    grid: 4
    summary: true
  dinov2-fine: {base: dinov2-small, grid: 8}
  siglip-base: {base: dinov2-small, backbone: google/siglip-base-patch16-224}
  siglip-fine: {base: siglip-base, grid: 7}
  siglip2-fine: {base: siglip-fine, backbone: google/siglip2-base-patch16-224}
  vg: {detector: vg}
  frcnn: {detector: frcnn}
  detectron2: {detector: detectron2, python: .conda/detectron2/bin/python}
  detr: {detector: detr}
  bottom-up:
    downloads:
      trainval:
        url: https://ailb-web.ing.unimore.it/publicfiles/drive/show-control-and-tell/coco_detections.hdf5
        holds: features
        gigabytes: 53.5
        note: >-
          The README of aimagelab/meshed-memory-transformer links to it. If you have it, or
          Anderson's TSV files, set `extractors: {bottom-up: {from: PATH}}`.

models:
  # Show, Attend and Tell
  soft:
    extractor: vgg19
    network: {kind: attend}
    text: {min_count: 1, vocabulary: 10000, max_words: 100}
    train:
      batch: 64
      batching: length
      mean_over: captions
      select_by: bleu
      attention_penalty: 0.33
    per_dataset:
      flickr8k: {train: {optimizer: rmsprop, rate: 1.0e-4}}
      coco: {text: {captions_per_image: 5}}
  hard:
    base: soft
    network: {attention: hard}
    train: {attention_penalty: 0}

  # The Meshed-Memory Transformer
  m2:
    extractor: vg
    network: {kind: meshed, scale_words: true}
    train: {schedule: noam, rate: 1, warmup: 10000, beta2: 0.98}
    scst: {epochs: 100, steps: 20, precision: float32}
    decode: {steps: 20}
  m2-paper:
    base: m2
    extractor: bottom-up
    network: {scale_words: false, random_positions: true}
    train: {batching: caption, precision: float32}
    scst: {reward_end: false, reward_documents: captions}
    decode: {collapse_repeats: true, allow_unknown: true}
  # What `m2` was in 0.1.0. It has no base, so that runs of that time are found under this name.
  m2-frcnn:
    extractor: frcnn
    network: {kind: meshed}
    train: {schedule: noam, rate: 1, warmup: 10000, beta2: 0.98}
    scst: {epochs: 100, steps: 20}
    decode: {steps: 20}
  m2-ensemble:
    ensemble: [m2, m2-seed1, m2-seed2, m2-seed3]
    decode: {steps: 20}
  m2-nocaps:
    base: m2
    word_vectors: https://huggingface.co/stanfordnlp/glove/resolve/main/glove.6B.zip#glove.6B.300d.txt
    decode: {constraints: {detector: frcnn}}

  # Its ablations
  transformer: {base: m2, network: {connection: last, memory: 0}}
  m2-one-to-one: {base: m2, network: {connection: one-to-one}}
  m2-one-to-one-no-memory: {base: m2-one-to-one, network: {memory: 0}}
  m2-no-memory: {base: m2, network: {memory: 0}}
  m2-softmax: {base: m2, network: {connection: softmax}}

  # For a laptop
  soft-small:
    extractor: dinov2-small
    network:
      {kind: attend, embedding: 256, lstm: 384, attention_width: 128, dropout: 0.3, normalize: true}
    text: &fitted {min_count: auto, max_words: auto}
    train:
      epochs: auto
      patience: null
      batch: 64
      batching: length
      mean_over: captions
      select_by: bleu
      schedule: cosine
      warmup: auto
      rate: 2.0e-3
      beta2: 0.98
      weight_decay: 0.05
      clip: 10
      label_smoothing: 0.1
      attention_penalty: 0.05
    decode: {length_penalty: 0.7}
    per_dataset:
      demo: {train: {epochs: 10}}
  hard-small:
    base: soft-small
    network: {attention: hard}
    train: {attention_penalty: 0, reinforce: 0.02, entropy: 0.005}
  m2-small:
    extractor: dinov2-small
    network:
      {kind: meshed, width: 256, heads: 4, feedforward: 512, encoder_layers: 2, decoder_layers: 2,
       memory: 16, dropout: 0.15, scale_words: true, rows: null}
    text: *fitted
    train:
      epochs: auto
      patience: null
      batch: 80
      schedule: cosine
      warmup: auto
      rate: 1.0e-3
      beta2: 0.98
      weight_decay: 0.05
      clip: 1
      label_smoothing: 0.1
    scst: {epochs: 4, batch: 20, rate: 1.0e-4, average: 0.99, temperature: 0.5}
    decode: {length_penalty: 1}
    per_dataset:
      demo: {train: {epochs: 14}, scst: {epochs: 1}}
  m2-siglip: {base: m2-small, extractor: siglip-base}
  m2-fast:
    base: m2-small
    extractor: siglip2-fine
    train: {drop_rows: 0.6}
    scst: {drop_rows: 0.6}
  m2-best:
    base: m2-small
    extractor: siglip2-fine
    train: {drop_rows: 0.6}
    scst: {epochs: 0}
    decode: {beam: 12, consensus: 24, less_likely: 0.3}

  # A yardstick that trains nothing
  nearest: {extractor: dinov2-small, nearest: 32}
