"""The link to Snakemake: what its rules ask of a plan, and what it is told of a run."""

import gc

# Snakemake is loaded by now. Collections need not go through it again while we load and plan.
gc.freeze()
