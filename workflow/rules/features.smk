# From photos to feature stores. Shards add to row caches under work/saved, and output receipts.

define("weights", "Fetch an extractor's weights and record their identity.", priority=3, local=True)
define("crop", "Resize and crop a shard of the photos.",
       mem_mb=3000, runtime=(15, 2), threads=need.heavy)
define("extract_grid", "Run a backbone over a shard of the crops.",
       mem_mb=6000, runtime=(15, 5), threads=need.heavy)
detection = dict(threads=need.heavy, environment=scheduler.environment)
define("extract_regions", "Run a detector over a shard of the photos.",
       mem_mb=8000, runtime=(15, 15), **detection)
define("detect", "Run a detector over the split that is decoded under constraints.",
       mem_mb=8000, runtime=(15, 2), **detection)
define("import_features", "Read features that were extracted elsewhere.",
       mem_mb=(1500, 20), runtime=(15, 1))
define("store", "Gather the shards into one HDF5 file.", mem_mb=(1000, 5), runtime=(15, 1))
