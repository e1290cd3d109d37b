# From photos to feature stores. Shards add to row caches under work/saved, and output receipts.

define("weights", "Fetch an extractor's weights and record their identity.", priority=3, local=True)
define("crop", "Resize and crop a shard of the photos.",
       3000, need.minutes(2), need.heavy, resumes=True)
define("extract_grid", "Run a backbone over a shard of the crops.",
       6000, need.minutes(5), need.heavy, gpu=True, resumes=True)
detection = dict(threads=need.heavy, gpu=True, resumes=True, environment=scheduler.environment)
define("extract_regions", "Run a detector over a shard of the photos.",
       8000, need.minutes(15), **detection)
define("detect", "Run a detector over the split that is decoded under constraints.",
       8000, need.minutes(2), **detection)
define("import_features", "Read features that were extracted elsewhere.",
       need.memory(1500, 20), need.minutes(1))
define("store", "Gather the shards into one HDF5 file.", need.memory(1000, 5), need.minutes(1))
