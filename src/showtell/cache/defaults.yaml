# Names of work leave out a setting that has the value given here, whatever its default is today.
# So never change a value. Add a new setting with the value that gives the earlier behaviour.

Extractor: {backbone: null, detector: null, from_: [], weights: null, crop: null, grid: null,
  summary: false, regions: null, precision: float32, python: null, downloads: {}, classes: null,
  try_first: true}
Crop: {fit: centre, size: 224, resize: null}
Regions: {short_side: 600, long_side: 1000, proposals: 300, overlap: 0.3, confidence: 0.2,
  least: 10, most: 100}
Attend: {kind: null, attention: soft, embedding: 512, lstm: 1800, attention_width: 512,
  dropout: 0.5, rows: null, normalize: false}
Meshed: {kind: null, width: 512, heads: 8, feedforward: 2048, encoder_layers: 3, decoder_layers: 3,
  memory: 40, connection: sigmoid, dropout: 0.1, rows: 50, scale_words: false, unmasked: false,
  positions: 257, random_positions: false}
Text: {min_count: 5, vocabulary: null, max_words: 53, captions_per_image: null, punctuation: auto}
Train: {epochs: 100, patience: 5, select_by: cider, beam: 5, batch: 50, batching: image,
  mean_over: words, optimizer: adam, rate: 2.0e-4, schedule: constant, warmup: 0, beta2: 0.999,
  weight_decay: 0, clip: null, label_smoothing: 0, average: 0, attention_penalty: 0,
  reinforce: 0.5, entropy: 0.13, expectation: 0.5, samples: 1, precision: auto, length_penalty: 0,
  drop_rows: 0, no_repeat: auto}
Scst: {epochs: 0, patience: 5, batch: 10, beam: 5, steps: auto, rate: 5.0e-6, schedule: constant,
  cross_entropy: 0, average: 0, reward_end: true, precision: auto, temperature: 0,
  reward_documents: images, neighbours: 0, drop_rows: 0}
Constraints: {detector: null, most: 3, needed: 2, confidence: 0.5, ignore: [person]}
Decode: {beam: 5, steps: auto, length_penalty: 0, collapse_repeats: false, allow_unknown: false,
  glimpse: expectation, precision: float32, constraints: null, consensus: 0, rerank: 0,
  no_repeat: auto, less_likely: null}
ReadyMade: {prompt: "", begin: "", temperature: 0, tiles: false, seed: 0, beam: 1, steps: 48,
  precision: float32}
Own: {kind: null, source: null, options: {}}
