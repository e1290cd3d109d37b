# From captions and features to model folders. Runs live under work/saved and are linked from there.

define("word_vectors", "Fetch pretrained word vectors.", priority=3, local=True)
define("tokens", "Tokenise the captions, build the vocabulary, and bucket by length.",
       need.memory(1500, 20), need.minutes(0.1), priority=1)
define("same_words", "Check, before they train, that an ensemble's members share their words.",
       need.memory(1000, 10), priority=1)
define("same_features", "Check, before extraction, that a given model reads these features.",
       priority=3, local=True)
define("train", "Train with cross-entropy, or by hard attention's rule.",
       need.memory(5000, 20), need.minutes(10), need.heavy, gpu=True, resumes=True)
define("scst", "Go on with self-critical training.",
       need.memory(5000, 24), need.minutes(20), need.heavy, gpu=True, resumes=True)
define("model", "Publish the weights with their vocabulary and settings.", local=True)
