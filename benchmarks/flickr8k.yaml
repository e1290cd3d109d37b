# The experiments of docs/results.md and docs/performance.md that are not presets.
# Give this file to --configfile.

datasets:
  flickr8k:
    metrics: [bleu, meteor, rouge, cider]

models:
  # M2's ablation, at half of m2-small's width
  tiny-m2:
    base: m2-small
    extractor: siglip-base
    network: {width: 128, feedforward: 256}
    train: {epochs: 4, rate: 2.0e-3}
    scst: {epochs: 0}
  tiny-no-memory: {base: tiny-m2, network: {memory: 0}}
  tiny-one-to-one: {base: tiny-m2, network: {connection: one-to-one}}
  tiny-transformer: {base: tiny-m2, network: {connection: last, memory: 0}}

  # For benchmarks/trained.py: the paper's network, trained just until it writes whole captions
  paper-size:
    base: m2
    extractor: siglip-base
    text: {captions_per_image: 2}
    train: {epochs: 1, batch: 40, beam: 1, schedule: cosine, warmup: 50, rate: 3.0e-4, clip: 1}
    scst: {epochs: 0}

compare:
  flickr8k:
    models: [tiny-transformer, tiny-one-to-one, tiny-no-memory, tiny-m2]
    seeds: [1, 2]
