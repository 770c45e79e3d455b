#!/usr/bin/env bash
# An evaluation job in parts, and then the job that merges them. The cache must be shared storage.
#
#   parts=$(sbatch --parsable --array 1-8 launch/evaluate.sbatch job.yaml)
#   sbatch --dependency "afterany:$parts" launch/evaluate.sbatch job.yaml
#
# The second job also does whatever a failed part left undone.
#SBATCH --job-name=mt-dist-evaluate
#SBATCH --cpus-per-task=8
#SBATCH --time=01:00:00
set -euo pipefail

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  part=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
  exec mt-dist evaluate --job "$@" --part "$part/$SLURM_ARRAY_TASK_COUNT"
fi
exec mt-dist evaluate --job "$@"
