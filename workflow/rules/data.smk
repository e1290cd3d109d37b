# Downloads and manifests. Priorities put the checks before the long work.

define("download", "Fetch and unpack one published file.", runtime=240, local=True)
define("download_photos", "Fetch photos that each have their own address.", runtime=240, local=True)
define("scenes", "Draw the demo's photos and write their captions.", local=True)
define("unpack", "Take the photos out of Parquet files.", mem_mb=3000, runtime=(15, 0.5))
define("captions", "List each image's id, split and captions.",
       mem_mb=(1000, 20), runtime=(15, 0.1), priority=3)
define("photos", "Find and check every photo.",
       mem_mb=(2000, 20), runtime=(15, 0.5), threads=need.heavy, priority=2)
