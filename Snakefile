"""Photos and captions in; trained captioners and their reports out. See README.md for the targets."""

from snakemake.utils import min_version

from showtell.config.catalog import NAME
from showtell.planning.jobs import job_settings
from showtell.planning.plan import Plan

min_version("9.0")

# config/config.yaml is read and checked here, beneath --configfile and --config.
plan = Plan(config, workflow)
need = plan.resources
ENVIRONMENT = "../../envs/showtell.yaml"  # as seen from workflow/rules


wildcard_constraints:
    dataset=NAME,
    extractor=NAME,
    model=NAME,
    recipe="[0-9a-f]+",
    shard=r"\d+-of-\d+",
    split="val|test",


onstart:
    plan.begin()


rule demo:
    input:
        expand("reports/demo_{model}.html", model=["m2-small", "soft-small"]),


include: "workflow/rules/data.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/report.smk"
