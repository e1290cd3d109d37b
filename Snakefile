"""Photos and captions in; trained captioners and their reports out. See README.md for the targets."""

from showtell.cache.paths import patterns
from showtell.config.catalog import NAME
from showtell.planning.scheduler import Scheduler

# config/config.yaml is read and checked here, beneath --configfile and --config.
scheduler = Scheduler(config, workflow)
need = scheduler.resources


wildcard_constraints:
    **dict.fromkeys(["dataset", "extractor", "model", "comparison"], NAME),
    **dict.fromkeys(["owner", "file", "crop"], "[^/]+"),
    kind="datasets|extractors",
    key="[0-9a-f]+",
    seed="[0-9]+",
    shard=r"\d+-of-\d+",
    split="val|test",


onstart:
    scheduler.start()


onsuccess:
    scheduler.succeed()


rule demo:
    input:
        expand("reports/demo_{model}.html", model=["m2-small", "soft-small"]),


include: "workflow/rules/template.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/report.smk"
