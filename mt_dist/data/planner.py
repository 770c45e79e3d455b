"""Batch plans that a job computes once, and ahead of the epoch that needs them."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from mt_dist.config import TrainConfig
from mt_dist.data.batch_sampler import EpochPlan, plan_epoch
from mt_dist.data.prepare import PreparedData
from mt_dist.errors import StorageError
from mt_dist.storage.cache import discard_entry, get_or_create_entry

MIN_SHARED_PAIRS = 1_000_000  # a smaller plan takes a fraction of a second


class EpochPlanner:
    """`plan_epoch` through the cache, where one rank computes a plan and the others read it."""

    def __init__(self, data: PreparedData, config: TrainConfig) -> None:
        self._data, self._config = data, config
        self._executor = ThreadPoolExecutor(1, "planner")
        self._prefetched: dict[int, Future[EpochPlan]] = {}

    def get_plan(self, epoch: int) -> EpochPlan:
        """Also starts on the next epoch's plan, on a thread: numpy releases the GIL for it."""
        if self._data.train.epoch_pair_count < MIN_SHARED_PAIRS:
            return plan_epoch(self._data.train, self._config, epoch)
        future = self._prefetched.pop(epoch, None)
        plan = future.result() if future else self._load_or_compute_plan(epoch)
        if epoch != self._config.max_epochs:
            self._prefetched = {
                epoch + 1: self._executor.submit(self._load_or_compute_plan, epoch + 1)
            }
        return plan

    def _load_or_compute_plan(self, epoch: int) -> EpochPlan:
        def write_plan(directory: Path) -> dict[str, Any]:
            plan = plan_epoch(self._data.train, self._config, epoch)
            np.savez(directory / "plan.npz", order=plan.order, spans=plan.spans)
            return {"about": f"epoch {epoch} of {', '.join(self._data.config.train)}"}

        cache_directory = self._data.config.cache_directory
        try:
            discard_entry(cache_directory, "plan", self._get_cache_key(epoch - 2))
            key = self._get_cache_key(epoch)
            entry = get_or_create_entry(cache_directory, "plan", key, write_plan)
            # Read, not mapped: on NFS, another job's `discard_entry` would invalidate a mapping.
            with np.load(entry.directory / "plan.npz") as arrays:
                return EpochPlan(arrays["order"], arrays["spans"])
        except (OSError, StorageError):  # a read-only or full cache must not end the run
            return plan_epoch(self._data.train, self._config, epoch)

    def _get_cache_key(self, epoch: int) -> list[Any]:
        config, mixture = self._config, self._data.train.mixture
        settings = config.seed, config.batch_pairs, config.batch_tokens, config.batching
        return [self._data.digests["data.train"], mixture and mixture.epoch_sizes, settings, epoch]
