"""Photos and captions in; trained captioners and their reports out. See README.md for the targets.

workflow/README.md says how to read the rules.
"""

from showtell.scheduling.pipeline import Pipeline
from showtell.scheduling.rule_jobs import JobsOf

# It reads and checks config/config.yaml, beneath --configfile and --config.
pipeline = Pipeline(config, workflow)


rule demo:
    """Train two small models on drawn scenes."""
    input:
        expand("reports/demo_{model}.html", model=["m2-small", "soft-small"]),


include: "workflow/rules/download.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/checks.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/decode.smk"
include: "workflow/rules/report.smk"
