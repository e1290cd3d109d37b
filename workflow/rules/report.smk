# From model folders to captions, scores and pages.

define("decode", "Caption a split by beam search.",
       need.memory(4000, 10), need.minutes(0.5), need.heavy, gpu=True)
define("predictions", "Write the test captions in COCO's results format.", local=True)
define("spice_jars", "Fetch the jars that SPICE needs.", local=True)
scoring = need.memory(6000, 30), need.scoring_minutes, need.heavy
define("score", "Score the test split.", *scoring)
define("score_val", "Score the validation split.", *scoring)
define("page", "Show one model's scores, curves and attention.", need.memory(3000, 10))
define("compare", "Set the models under `compare:` side by side.", need.memory(2000, 10))
