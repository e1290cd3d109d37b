"""Photos and captions in; trained captioners and their reports out. See README.md for the targets.

Every rule has one form, in which `job` answers for each of its jobs from the settings:

    job.output_of("tokens")   the output of the `tokens` job that it reads
    job.files_in("captions")  the user's files that the setting `captions:` names
    job.checks                quick jobs that must pass before this long one starts
    job.what_changed          if its output is stale, a stamp whose name says why
    job.gpus                  1 or 0, and with job.needs_network is from planning/rules.py

An input that a model does not use is empty. `update()` keeps an old output until the new one is
whole. docs/architecture.md says when a job is stale.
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
