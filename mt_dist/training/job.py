"""A training job from start to end: it builds each component and hands it to the trainer."""

import logging
import secrets
from contextlib import closing, nullcontext
from pathlib import Path

import torch

from mt_dist.config import Config
from mt_dist.data.batch_sampler import plan_epoch
from mt_dist.data.prepare import PreparedData, prepare
from mt_dist.environment import read_rank_environment
from mt_dist.errors import StorageError
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.model.weights import build_model, compute_checksum, load_model
from mt_dist.storage import checkpoint
from mt_dist.storage.checkpoint import TrainState
from mt_dist.storage.metrics import read_parent_bleu
from mt_dist.training import run_directory
from mt_dist.training.best_weights import repair_best_weights
from mt_dist.training.checkpointer import Checkpointer
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.fine_tuning import FineTuning, format_settings
from mt_dist.training.hardware import set_up_hardware
from mt_dist.training.initialization import create_model
from mt_dist.training.memory import guard_model_memory
from mt_dist.training.monitor import Monitor
from mt_dist.training.optim import schedule
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.parent import Parent
from mt_dist.training.signals import StopRequest
from mt_dist.training.step.base import StepComponents
from mt_dist.training.step.selection import create_train_step
from mt_dist.training.trackers import check_trackers_installed
from mt_dist.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(
    config: Config,
    directory: Path,
    preset: str | None = None,
    fine_tuning: FineTuning | None = None,
) -> None:
    """Train in the run directory `directory`, or resume the run that it contains.

    A new run with `train.init_from` needs `fine_tuning`. A resumed run never reads its parent.
    """
    check_trackers_installed(config.train.log_with)
    is_main = read_rank_environment().is_main
    with run_directory.lock_run_directory(directory) if is_main else nullcontext():
        stored_run = run_directory.open_run_to_resume(directory, config)
        parent = fine_tuning.parent if fine_tuning else None
        hardware = set_up_hardware(config.train)
        logger.info("%s", hardware.format_summary())

        # Before the process group exists, so that no rank times out while another prepares.
        origin = stored_run or parent
        data = prepare(config.data, origin.tokenizers if origin else None)
        if stored_run:
            run_directory.check_data_unchanged(stored_run, data)
        logger.info("%s", data.report)
        if fine_tuning and not stored_run:
            config = fine_tuning.resolve_config(data.train)
            logger.info("%s", format_settings(config.train))

        context = DistributedContext(config.train, directory, hardware)
        parent_digests = {"train.init_from": compute_checksum(parent.weights)} if parent else {}
        _check_shared_storage(directory, data.digests | parent_digests, context)
        context.run_on_main(
            lambda: run_directory.write_run_metadata(
                directory, config, preset, data, stored_run, parent
            )
        )
        _train_model(config, directory, data, parent, context, hardware.dtype)
    context.close()


def _train_model(
    config: Config,
    directory: Path,
    data: PreparedData,
    parent: Parent | None,
    context: DistributedContext,
    dtype: torch.dtype,
) -> None:
    checkpoint_path = context.run_on_main(
        lambda: checkpoint.find_latest_valid_checkpoint(directory)
    )
    if checkpoint_path:  # by name, because the nodes may mount the run directory at different paths
        checkpoint_path = directory / checkpoint.CHECKPOINTS / checkpoint_path.name
    with guard_model_memory(config.model, len(data.tokenizers.target), context.device):
        weights = parent.weights if parent else None
        if checkpoint_path:
            weights_path = checkpoint_path / checkpoint.WEIGHTS
            weights = load_model(config.model, data.tokenizers, weights_path).state_dict()
        model = create_model(config, data, weights).to(context.device)
        optimizer = Optimizer(model, config.train, dtype)
    logger.info("Model: %s parameters", f"{sum(p.numel() for p in model.parameters()):,}")

    def get_evaluation_model(step: int) -> Seq2Seq:
        """At step 0, the parent itself: the new corpus's classes can change its translations."""
        if step == 0 and weights:
            return build_model(config.model, data.tokenizers, weights).to(context.device)
        return optimizer.evaluation_model

    checkpointer = Checkpointer(
        directory, get_evaluation_model, optimizer, config.train.keep_checkpoints
    )
    state = TrainState(validated_step=-1 if parent else 0)  # a parent is validated at step 0
    if checkpoint_path:
        context.run_on_main(lambda: repair_best_weights(directory, checkpoint_path))
        state = checkpointer.restore(checkpoint_path)
        logger.info("Resuming from step %d", state.step)
        context.run_on_main(lambda: checkpointer.save_best_and_last_weights(state))
    plan = plan_epoch(data.train, config.train, state.epoch)
    if schedule.is_finished(state, config.train, len(plan)) and state.is_validated:
        logger.info("This run is finished: %s", _format_summary(state, config, directory))
        return

    components = StepComponents(model, optimizer, data.train, config.train, context, dtype)
    train_step = create_train_step(components, data, config, plan)
    monitor = Monitor(directory, context.accelerator, state.metrics_bytes)
    with closing(monitor), StopRequest() as stop_request:
        Trainer(
            config=config.train,
            data=data,
            get_evaluation_model=get_evaluation_model,
            optimizer=optimizer,
            train_step=train_step,
            checkpointer=checkpointer,
            monitor=monitor,
            context=context,
            stop_request=stop_request,
            state=state,
            plan=plan,
        ).train()
    logger.info("Finished: %s", _format_summary(state, config, directory))


def _format_summary(state: TrainState, config: Config, directory: Path) -> str:
    is_early = schedule.has_stopped_early(state, config.train)
    return (
        f"{state.step:,} steps in {state.elapsed_seconds / 60:.1f} minutes"
        f"{', stopped early by train.patience' if is_early else ''}. "
        f"Best validation BLEU {state.best_bleu:.2f}"
        f"{_compare_with_parent(state.best_bleu, read_parent_bleu(directory))}. "
        f"The model is in {directory}"
    )


def _compare_with_parent(best_bleu: float, parent_bleu: float | None) -> str:
    if parent_bleu is None:
        return ""
    if best_bleu == parent_bleu:
        return ", the same as the parent's: fine-tuning did not improve on it"
    return f", against the parent's {parent_bleu:.2f} ({best_bleu - parent_bleu:+.2f})"


def _check_shared_storage(
    directory: Path, digests: dict[str, str], context: DistributedContext
) -> None:
    probe_path = directory / f".probe.{context.run_on_main(lambda: secrets.token_hex(4))}.partial"
    context.run_on_main(probe_path.touch)
    observations = context.all_gather_object((probe_path.exists(), digests))
    context.run_on_main(probe_path.unlink)
    for rank, (is_probe_visible, rank_digests) in enumerate(observations):
        if not is_probe_visible:
            raise StorageError(
                f"rank {rank} does not see {directory}: --run-dir must be shared storage"
            )
        for key, expected in observations[0][1].items():
            if rank_digests.get(key, expected) != expected:
                raise StorageError(
                    f"{key} has digest {expected} on rank 0 and {rank_digests[key]} on rank "
                    f"{rank}. It and data.cache_dir must be on shared storage"
                )
