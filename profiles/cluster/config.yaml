# snakemake --workflow-profile profiles/cluster reports/coco_m2.json
# Choose the scheduler, queue and account in scheduler.sh, and run `showtell fetch` first.
executor: cluster-generic
jobs: 64
local-cores: 2

cluster-generic-submit-cmd: >-
  bash profiles/cluster/scheduler.sh submit
  {rule} {threads} {resources.mem_mb} {resources.runtime} {resources.gpu}
cluster-generic-status-cmd: bash profiles/cluster/scheduler.sh status
cluster-generic-cancel-cmd: bash profiles/cluster/scheduler.sh cancel
default-resources:
  gpu: 0

retries: 50              # at most, and only of a job that saved work or was pre-empted
keep-going: true
latency-wait: 60
rerun-incomplete: true
nolock: true
scheduler: greedy
logger: showtell
