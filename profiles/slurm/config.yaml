# snakemake --workflow-profile profiles/slurm reports/coco_m2.json
# Run `showtell fetch` with the same targets first, where there is a network.
executor: slurm
jobs: 64
local-cores: 2

# For an account or partitions of your own, remove the "# " before the lines that you need.
# default-resources:
#   slurm_account: my-project
# slurm-partition-config: profiles/slurm/partitions.yaml

retries: 50              # at most, and only of a job that saved work or was pre-empted
slurm-no-requeue: true   # a requeue beside a retry would start one job twice
keep-going: true
latency-wait: 60
rerun-incomplete: true
nolock: true
scheduler: greedy
logger: showtell
