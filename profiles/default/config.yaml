# Snakemake finds this beside the Snakefile. With it, a killed run goes on by the same command.
logger: showtell      # a line for each job
rerun-incomplete: true
nolock: true          # showtell holds its own lock, which ends with the process
scheduler: greedy     # follows priorities, so the checks come before the long work
