#!/usr/bin/env bash
# Between Snakemake and a qsub-like scheduler, which must do three things: take a script and print
# its id, say whether that id is still queued or running, and cancel it.
set -euo pipefail

SCHEDULER=${SHOWTELL_SCHEDULER:-pbs}  # pbs (PBS Pro), sge or slurm
OPTIONS=()                            # your queue and account, such as (-q batch -A my-project)
LOGS=$PWD/logs/cluster

enqueue() {
  local rule=$1 threads=$2 megabytes=$3 minutes=$4 gpus=${5#0} script=$6
  case $SCHEDULER in
    pbs) qsub -V -N "$rule" -j oe -o "$LOGS" -l "walltime=$((minutes * 60))" "${OPTIONS[@]}" \
      -l "select=1:ncpus=$threads:mem=${megabytes}mb${gpus:+:ngpus=$gpus}" "$script" ;;
    sge) qsub -terse -V -N "$rule" -j y -o "$LOGS" -pe smp "$threads" "${OPTIONS[@]}" \
      -l "h_rt=$((minutes * 60)),mem_free=${megabytes}M${gpus:+,gpu=$gpus}" "$script" ;;
    slurm) sbatch --parsable --no-requeue -J "$rule" -o "$LOGS/%j.log" -N 1 -c "$threads" \
      --mem "$megabytes" -t "$minutes" ${gpus:+--gpus=$gpus} "${OPTIONS[@]}" "$script" ;;
  esac
}

# If the scheduler itself does not answer, the job counts as alive.
alive() {
  local jobs
  case $SCHEDULER in
    pbs | sge) jobs=$(qstat -u "$(id -un)") || return 0 ;;
    slurm) jobs=$(squeue --me -h -o %i) || return 0 ;;
  esac
  grep -qE "^ *${1%%[.;]*}([. ]|$)" <<<"$jobs"
}

case $1 in
  submit)
    # A job that the scheduler kills reports nothing, so success is a file that it writes last.
    mkdir -p "$LOGS"
    script=$(mktemp "$LOGS/job.XXXXXXXX")
    printf '#!/bin/bash\nbash %q && touch %q\n' "$7" "$script.done" >"$script"
    id=$(enqueue "${@:2:5}" "$script")
    echo "${script##*.}:$id"
    ;;
  status)
    # Listing the folder makes a shared file system look again.
    if alive "${2#*:}"; then
      echo running
    elif ls "$LOGS" >/dev/null && [ -e "$LOGS/job.${2%%:*}.done" ]; then
      echo success
    else
      echo failed
    fi
    ;;
  cancel)
    shift
    if [ "$SCHEDULER" = slurm ]; then scancel "${@#*:}"; else qdel "${@#*:}"; fi
    ;;
esac
