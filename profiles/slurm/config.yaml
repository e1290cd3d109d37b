# snakemake --workflow-profile profiles/slurm reports/coco_m2.json
# Run `showtell fetch` with the same targets first, where there is a network.
executor: slurm
jobs: 64
local-cores: 2

default-resources:
  - disk_mb=1000
  # The one place for your account and partition:
  # - slurm_account=my-project
  # - slurm_partition=batch
  # or, where GPU jobs have a partition of their own:
  # - slurm_partition='gpu' if rule in ('extract_grid', 'extract_regions', 'detect', 'train', 'scst', 'decode') else 'batch'

retries: 50              # of the rules that go on where a time limit stopped them
slurm-no-requeue: true   # a requeue beside a retry would start one job twice
keep-going: true
latency-wait: 60
rerun-incomplete: true
nolock: true
scheduler: greedy
