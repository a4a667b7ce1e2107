#!/usr/bin/env bash
# Runs a pipeline as N shards under GNU parallel, and then its finish.
#
#   parallel.sh N PIPELINE [FLAG...]
#
# For other machines that see the same files, set PARALLEL='--sshloginfile hosts --workdir .'.
set -euo pipefail
shards=${1:?usage: parallel.sh N PIPELINE [FLAG...]}
shift

seq 0 $((shards - 1)) | parallel --quote tproc run "$@" --shard "{}/$shards" --resume
tproc finish "$@"
