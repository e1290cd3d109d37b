# From model folders to captions, scores and pages.

define("decode", "Caption a split.",
       mem_mb=(4000, 10), runtime=(15, 0.5), threads=need.heavy)
define("checkpoint", "Fetch a ready-made model or a judge, and check its kind.",
       mem_mb=2000, priority=3, local=True)
define("generate", "Caption a shard of a split with a ready-made model.",
       mem_mb=16000, runtime=(15, 30), threads=need.heavy)
define("outside", "Read and check another system's captions.", mem_mb=(1500, 20), priority=3)
define("evidence", "Check what clipscore, chair and `groups:` will read of a split.",
       mem_mb=(3000, 20), priority=3)
define("predictions", "Write the test captions in COCO's results format.", local=True)
define("spice_jars", "Fetch the jars that SPICE needs.", local=True)
scoring = dict(mem_mb=(6000, 30), runtime=need.scoring_minutes, threads=need.heavy)
define("score", "Score the test split.", **scoring)
define("score_val", "Score the validation split.", **scoring)
define("page", "Show one model's scores, curves and attention.", mem_mb=(3000, 10))
define("curves", "Draw the training curves as a PDF.", local=True)
define("compare", "Set the models under `compare:` side by side.", mem_mb=(2000, 10))
