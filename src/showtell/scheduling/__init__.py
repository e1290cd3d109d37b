"""The link to Snakemake: what its rules ask of a plan, and what it shows of a run."""
