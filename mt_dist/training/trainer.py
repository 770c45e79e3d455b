"""The training loop. Every rank runs all of it, and makes the same decisions."""

import logging
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

from mt_dist.config import TrainConfig
from mt_dist.config.train import DEFAULT_INTERVAL
from mt_dist.data.batch_sampler import EpochPlan
from mt_dist.data.planner import EpochPlanner
from mt_dist.data.prepare import PreparedData
from mt_dist.errors import TrainingInterrupted
from mt_dist.storage.checkpoint import TrainState
from mt_dist.training import statistics
from mt_dist.training.checkpointer import Checkpointer
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.divergence import DivergenceDetector
from mt_dist.training.memory import get_peak_memory_mb
from mt_dist.training.metrics_logger import MetricsLogger
from mt_dist.training.optim import schedule
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.signals import StopRequest
from mt_dist.training.step.base import TrainStep
from mt_dist.training.validation import validate_all_sets

logger = logging.getLogger(__name__)

SLOW_UPDATE_SECONDS = 1


@dataclass
class Trainer:
    config: TrainConfig
    data: PreparedData
    optimizer: Optimizer
    train_step: TrainStep
    checkpointer: Checkpointer
    metrics_logger: MetricsLogger
    context: DistributedContext
    stop_request: StopRequest
    state: TrainState
    planner: EpochPlanner
    plan: EpochPlan  # of `state.epoch`

    def __post_init__(self) -> None:
        default_interval = DEFAULT_INTERVAL[self.context.device.type]
        self._valid_every = self.config.valid_every or default_interval
        self._save_every = self.config.save_every or default_interval
        self._model = self.optimizer.evaluation_model
        self._flops_per_token = statistics.count_flops_per_token(self._model)
        self._divergence_detector = DivergenceDetector(self._model, self.optimizer)
        self._signal_number, self._has_slow_updates = 0, False
        self._totals_step = self.state.step  # `state` includes the totals up to this step
        self._saved_at_seconds = self.state.elapsed_seconds
        self._start_time = time.monotonic() - self.state.elapsed_seconds

    def train(self) -> None:
        """Run until the budget ends. On a signal, save and raise TrainingInterrupted."""
        while not self._signal_number:
            if self._is_validation_due():
                self._save_checkpoint(validate_first=True)
            elif self._is_finished():
                return
            else:
                self._run_update()
                if self._signal_number or (self._is_save_due() and not self._is_validation_due()):
                    self._save_checkpoint(validate_first=False)
        logger.info("Stopped at step %d, and saved. The same command resumes.", self.state.step)
        self.stop_request.prevent_restart(self._signal_number)
        raise TrainingInterrupted(self._signal_number)

    def _run_update(self) -> None:
        config, state = self.config, self.state
        if state.batch_index == len(self.plan):
            state.epoch, state.batch_index = state.epoch + 1, 0
            state.epoch_loss, state.epoch_tokens = 0.0, 0
            self.plan = self.planner.get_plan(state.epoch)

        learning_rate = schedule.compute_learning_rate(state.step + 1, self._get_progress(), config)
        dropout_rate = schedule.compute_dropout_rate(state.epoch, config)
        with self._save_on_signal_if_slow():
            self.train_step.compute_gradients(
                self.plan[state.batch_index], state.step, dropout_rate
            )
        self.train_step.apply_gradients(state.step, learning_rate)
        state.step += 1
        state.batch_index += 1

        is_epoch_end = state.batch_index == len(self.plan)
        is_log_due = state.step % config.log_every == 0 or is_epoch_end or self._is_finished()
        if is_log_due or self._divergence_detector.needs_first_loss:
            self._read_totals()  # waits for the device, so that the clock includes its queue
        start_seconds = state.elapsed_seconds
        self._sync_clock_and_stop_signal()
        self._has_slow_updates = state.elapsed_seconds - start_seconds > SLOW_UPDATE_SECONDS
        if self._has_slow_updates:
            self._read_totals()  # so that rank 0 alone can save this step
        self.metrics_logger.update_progress_bar(state, self._get_progress())
        if is_log_due or self._is_finished():  # the new time may have ended the budget
            self._log_training(learning_rate)

    def _save_on_signal_if_slow(self) -> AbstractContextManager[None]:
        """A launcher kills its ranks seconds after a signal, which a slow update may outlast."""
        saves_on_signal = self._has_slow_updates and self.context.is_main
        return self.stop_request.call_on_signal(self._write_checkpoint if saves_on_signal else None)

    def _sync_clock_and_stop_signal(self) -> bool:
        """Share rank 0's clock and any rank's signal. Returns whether to stop."""
        seconds = time.monotonic() - self._start_time if self.context.is_main else 0.0
        seconds, number = self.context.all_reduce_max(seconds, self.stop_request.signal_number)
        self.state.elapsed_seconds, self._signal_number = seconds, int(number)
        return self._signal_number != 0

    def _get_progress(self) -> float:
        return schedule.compute_progress_fraction(self.state, self.config, len(self.plan))

    def _is_finished(self) -> bool:
        return schedule.is_finished(self.state, self.config, len(self.plan))

    def _is_validation_due(self) -> bool:
        is_scheduled = self.state.step % self._valid_every == 0 or self._is_finished()
        return is_scheduled and not self.state.is_validated

    def _is_save_due(self) -> bool:
        minutes_since_save = (self.state.elapsed_seconds - self._saved_at_seconds) / 60
        return (
            self.state.step % self._save_every == 0
            or minutes_since_save >= self.config.save_minutes
        )

    def _read_totals(self) -> None:
        if self._totals_step == self.state.step:
            return
        totals, self._totals_step = self.train_step.read_totals(), self.state.step
        statistics.add_totals(self.state, totals)
        self._divergence_detector.check_totals(totals, self.state.step)

    def _log_training(self, learning_rate: float) -> None:
        state = self.state
        self._read_totals()
        if state.window_tokens == 0:  # every update since the last line was skipped
            return
        (peak_memory_mb,) = self.context.all_reduce_max(get_peak_memory_mb(self.context.device))
        record = {
            "step": state.step,
            "epoch": state.epoch,
            **statistics.compute_and_reset_metrics(state, self._flops_per_token),
            "peak_memory_mb": round(peak_memory_mb),
            "learning_rate": learning_rate,
            "skipped": int(self.optimizer.skipped_steps.item()),
            "seconds": state.elapsed_seconds,
        }
        if state.batch_index == len(self.plan):
            record["epoch_loss"] = state.epoch_loss / state.epoch_tokens
        self.metrics_logger.log_training(record, state, self._get_progress())

    def _save_checkpoint(self, validate_first: bool) -> None:
        self._read_totals()
        if validate_first:
            self._divergence_detector.check_weights(self.state.step)
            self._validate()
        self.context.run_on_main(self._write_checkpoint)
        self._saved_at_seconds = self.state.elapsed_seconds

    def _write_checkpoint(self) -> None:
        self._divergence_detector.check_weights(self.state.step)
        self.checkpointer.save(self._model.state_dict(), self.state)

    def _validate(self) -> None:
        """If a signal interrupts it, the state remains unvalidated, for the resumed run."""
        should_stop = self._sync_clock_and_stop_signal
        if results := validate_all_sets(self._model, self.data, self.context, should_stop):
            self.metrics_logger.log_validation(self.data.valid_sets, results, self.state)
            self.state.record_validation(results[0].bleu)
