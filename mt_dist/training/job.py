"""A training job from start to end: it builds each component and hands it to the trainer."""

import logging
from contextlib import closing, nullcontext
from pathlib import Path

import torch

from mt_dist.config import Config, ConfigLayers
from mt_dist.data.planner import EpochPlanner
from mt_dist.data.prepare import PreparedData, prepare
from mt_dist.environment import read_rank_environment
from mt_dist.evaluation.metrics import check_bleu_available
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.weights import build_model, compute_checksum
from mt_dist.storage.checkpoint import TrainState
from mt_dist.training import run_directory
from mt_dist.training.checkpointer import Checkpointer
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.hardware import set_up_hardware
from mt_dist.training.initialization import create_model
from mt_dist.training.memory import check_model_fits, convert_model_oom_error
from mt_dist.training.metrics_logger import MetricsLogger
from mt_dist.training.optim import schedule
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.origin import RunOrigin, resolve_origin
from mt_dist.training.signals import StopRequest
from mt_dist.training.start_state import load_start_state
from mt_dist.training.step.base import StepComponents
from mt_dist.training.step.selection import create_train_step
from mt_dist.training.trackers import check_trackers_installed
from mt_dist.training.trainer import Trainer
from mt_dist.training.validation import ValidationResult, validate_all_sets

logger = logging.getLogger(__name__)


def train(layers: ConfigLayers, directory: Path) -> tuple[Config, TrainState]:
    """Train in the run directory `directory`, or resume its run. Returns the final state."""
    is_main = read_rank_environment().is_main
    with run_directory.lock_run_directory(directory) if is_main else nullcontext():
        origin = resolve_origin(layers, directory)
        check_trackers_installed(origin.config.train.log_with)
        check_bleu_available(origin.config.data.target)  # now, not at the first validation
        hardware = set_up_hardware(origin.config.train)
        logger.info("%s", hardware.format_summary())
        check_model_fits(origin.config.model, hardware.is_gpu)  # before minutes of preparation

        # Before the process group exists, so that no rank times out while another prepares.
        data = prepare(origin.config.data, origin.tokenizers, origin.parent_shortlist)
        if origin.stored_run:
            run_directory.check_data_unchanged(origin.stored_run, data)
        logger.info("%s", data.report)
        check_model_fits(origin.config.model, hardware.is_gpu, len(data.tokenizers.target))
        config = origin.complete_config(data.train.count_epoch_tokens(), hardware.gpu_count)

        context = DistributedContext(config.train, directory, hardware)
        digests = dict(data.digests)
        if origin.parent:
            digests["train.init_from"] = compute_checksum(origin.parent.weights)
        run_directory.check_shared_storage(directory, digests, context)
        context.run_on_main(
            lambda: run_directory.write_run_metadata(directory, config, data, origin)
        )
        state = _train_model(config, directory, data, origin, context, hardware.dtype)
    context.close()
    return config, state


def _train_model(
    config: Config,
    directory: Path,
    data: PreparedData,
    origin: RunOrigin,
    context: DistributedContext,
    dtype: torch.dtype,
) -> TrainState:
    with convert_model_oom_error(config.model, len(data.tokenizers.target)):
        start = load_start_state(origin, context)
        model = create_model(config, data, start.weights).to(context.device)
        optimizer = Optimizer(model, config.train, dtype)
    if start.optimizer_state:
        optimizer.load_state_dict(start.optimizer_state)
    state, parent_weights = start.train_state, start.unvalidated_parent_weights
    del start  # frees a second copy of the weights and of the optimizer's state
    logger.info("Model: %s parameters", f"{sum(p.numel() for p in model.parameters()):,}")

    planner = EpochPlanner(data, config.train)
    plan = planner.get_plan(state.epoch)
    if schedule.is_finished(state, config.train, len(plan)) and state.is_validated:
        logger.info("This run is finished: %s", _format_summary(state, config, directory))
        return state

    components = StepComponents(model, optimizer, data.train, config.train, context, dtype)
    train_step = create_train_step(components, data, config, plan)
    metrics_logger = MetricsLogger(directory, context.accelerator, state.metrics_bytes)
    checkpointer = Checkpointer(directory, optimizer, metrics_logger, config.train.keep_checkpoints)
    with closing(metrics_logger):
        if parent_weights:
            results = _validate_parent(config, data, parent_weights, context)
            metrics_logger.log_validation(data.valid_sets, results, state)
            state.record_validation(results[0].bleu)
            state.parent_bleu = state.bleu
            context.run_on_main(lambda: checkpointer.save(parent_weights, state))
        with StopRequest() as stop_request:
            Trainer(
                config=config.train,
                data=data,
                optimizer=optimizer,
                train_step=train_step,
                checkpointer=checkpointer,
                metrics_logger=metrics_logger,
                context=context,
                stop_request=stop_request,
                state=state,
                planner=planner,
                plan=plan,
            ).train()
    logger.info("Finished: %s", _format_summary(state, config, directory))
    return state


def _validate_parent(
    config: Config, data: PreparedData, weights: NamedTensors, context: DistributedContext
) -> list[ValidationResult]:
    """With its own output classes: those that the new corpus adds can change its translations."""
    parent = build_model(config.model, data.tokenizers, weights).to(context.device)
    return validate_all_sets(parent, data, context)


def _format_summary(state: TrainState, config: Config, directory: Path) -> str:
    is_early = schedule.has_stopped_early(state, config.train)
    return (
        f"{state.step:,} steps in {state.elapsed_seconds / 60:.1f} minutes"
        f"{', stopped early by train.patience' if is_early else ''}. "
        f"Best validation BLEU {state.best_bleu:.2f}"
        f"{_compare_with_parent(state.best_bleu, state.parent_bleu)}. "
        f"The model is in {directory}"
    )


def _compare_with_parent(best_bleu: float, parent_bleu: float | None) -> str:
    if parent_bleu is None:
        return ""
    if best_bleu == parent_bleu:
        return ", the same as the parent's: fine-tuning did not improve on it"
    return f", against the parent's {parent_bleu:.2f} ({best_bleu - parent_bleu:+.2f})"
