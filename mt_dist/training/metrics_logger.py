"""Report progress to the console, `metrics.jsonl` and accelerate's trackers, from rank 0."""

import logging
import sys
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from tqdm import tqdm

from mt_dist.data.valid_sets import ValidSet
from mt_dist.storage.checkpoint import TrainState
from mt_dist.storage.metrics import MetricsWriter, get_valid_key
from mt_dist.training.trackers import start_trackers
from mt_dist.training.validation import ValidationResult

logger = logging.getLogger(__name__)

SAMPLE_TRANSLATION_COUNT = 3


class MetricsLogger:
    def __init__(self, run_directory: Path, accelerator: Accelerator, metrics_bytes: int) -> None:
        self._accelerator, is_main = accelerator, accelerator.is_main_process
        if is_main:
            start_trackers(accelerator, run_directory)
        self._writer = MetricsWriter(run_directory, metrics_bytes) if is_main else None
        self._progress_bar = tqdm(
            total=1.0,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
            disable=not (is_main and sys.stderr.isatty()),
            leave=False,
        )
        self._latest_metrics = "starting"

    def update_progress_bar(self, state: TrainState, progress_fraction: float) -> None:
        if not (bar := self._progress_bar).disable:
            bar.set_description_str(self._format_status(state, progress_fraction), refresh=False)
            bar.update(min(progress_fraction, 1.0) - bar.n)

    def log_training(
        self, record: dict[str, Any], state: TrainState, progress_fraction: float
    ) -> None:
        self._write_record(record)
        speed = f"{record['tokens_per_second']:,.0f} tokens/s"
        self._latest_metrics = f"epoch {state.epoch}, loss {record['loss']:.3f}, {speed}"
        if self._progress_bar.disable:
            logger.info("%s", self._format_status(state, progress_fraction))

    def log_validation(
        self, valid_sets: list[ValidSet], results: list[ValidationResult], state: TrainState
    ) -> None:
        scores = {}
        for index, (valid_set, result) in enumerate(zip(valid_sets, results, strict=True)):
            scores[get_valid_key("loss", index)] = result.loss
            scores[get_valid_key("bleu", index)] = result.bleu
            loss = "" if result.loss is None else f"loss {result.loss:.3f}, "
            name = f" on {valid_set.name}" if len(valid_sets) > 1 else ""
            logger.info("step %d: validation %sBLEU %.2f%s", state.step, loss, result.bleu, name)
        self._write_record({"step": state.step, **scores, "seconds": state.elapsed_seconds})
        sources, translations = valid_sets[0].texts[0], results[0].translations
        # Indented as a code block, because trackers render text as Markdown.
        samples = zip(sources, translations[:SAMPLE_TRANSLATION_COUNT], strict=False)
        text = "\n\n".join(
            f"    {' '.join(source.split())}\n    {translation}" for source, translation in samples
        )
        self._accelerator.log({"samples": text}, state.step)

    def sync_metrics(self) -> int:
        """Flush `metrics.jsonl` to disk, and return its size in bytes. Other ranks return 0."""
        return self._writer.sync() if self._writer else 0

    def close(self) -> None:
        self._progress_bar.close()
        if self._writer:
            self._writer.close()
            for tracker in self._accelerator.trackers:
                tracker.finish()

    def _format_status(self, state: TrainState, progress_fraction: float) -> str:
        remaining = "?"
        if progress_fraction:
            remaining_ratio = max(0, 1 - progress_fraction) / progress_fraction
            remaining = tqdm.format_interval(state.elapsed_seconds * remaining_ratio)
        return f"step {state.step}: {self._latest_metrics}, {remaining} left"

    def _write_record(self, record: dict[str, Any]) -> None:
        if self._writer:
            self._writer.write(record)
            scalars = {key: value for key, value in record.items() if value is not None}
            self._accelerator.log(scalars, scalars.pop("step"))
