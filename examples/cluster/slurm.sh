#!/usr/bin/env bash
# Runs a pipeline as a Slurm array of N tasks, and then its finish. Prints the ids of both jobs.
#
#   slurm.sh N PIPELINE [FLAG...]
#   TASKS=2,5-7 slurm.sh N PIPELINE [FLAG...]    only the shards that a finish has named
#
# sbatch takes SBATCH_PARTITION, SBATCH_TIMELIMIT and the like from the environment.
set -euo pipefail
shards=${1:?usage: slurm.sh N PIPELINE [FLAG...]}
shift

array=$(sbatch --parsable --job-name=tproc --array="${TASKS:-0-$((shards - 1))}" --cpus-per-task="${CPUS:-4}" \
	/dev/stdin "$shards" "$@" <<'TASK'
#!/bin/sh
shards=$1
shift
exec tproc run "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --threads "$SLURM_CPUS_PER_TASK" --resume
TASK
)
array=${array%%;*}

# After any outcome, so that the log of the finish names the shards that failed.
finish=$(sbatch --parsable --job-name=tproc-finish --dependency="afterany:$array" /dev/stdin "$@" <<'TASK'
#!/bin/sh
exec tproc finish "$@"
TASK
)
echo "$array ${finish%%;*}"
