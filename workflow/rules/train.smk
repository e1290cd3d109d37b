# From captions and features to model folders. Runs live under work/saved and are linked from there.

define("word_vectors", "Fetch pretrained word vectors.", priority=3, local=True)
define("tokens", "Tokenise the captions, build the vocabulary, and bucket by length.",
       mem_mb=(1500, 20), runtime=(15, 0.1), priority=1)
define("same_words", "Check, before they train, that an ensemble's members share their words.",
       mem_mb=(1000, 10), priority=1)
define("same_features", "Check, before extraction, that a given model reads these features.",
       priority=3, local=True)
define("check_network", "Check a network of the user's own, before the long work.",
       mem_mb=3000, priority=3)
define("train", "Train with cross-entropy, or by hard attention's rule.",
       mem_mb=(5000, 20), runtime=(15, 10), threads=need.heavy)
define("scst", "Go on with self-critical training.",
       mem_mb=(5000, 24), runtime=(15, 20), threads=need.heavy)
define("neighbours", "Index the training photos and their captions, for a consensus.",
       mem_mb=(1500, 20), runtime=(15, 0.5))
define("model", "Publish the weights with their vocabulary and settings.", local=True)
