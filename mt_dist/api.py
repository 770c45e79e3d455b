"""The public Python API, of which the CLI is a client. See docs/python-api.md.

Each function imports its implementation when it is called, so that evaluation needs no torch and
an invalid setting is rejected before torch loads.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_dist.config import Config, read_config_layers
from mt_dist.config.evaluation import load_job
from mt_dist.config.validation import expand_path
from mt_dist.environment import set_torch_environment
from mt_dist.errors import require_extra
from mt_dist.storage.bundle import CheckResult

if TYPE_CHECKING:
    from mt_dist.evaluation.results import EvaluationResult

type StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class PreparationResult:
    train_pair_count: int
    valid_pair_count: int
    source_vocab_size: int
    target_vocab_size: int
    report: str


@dataclass(frozen=True)
class TrainingResult:
    run_directory: Path
    config: Config
    step_count: int
    elapsed_seconds: float
    best_bleu: float  # on the first validation set
    parent_bleu: float | None  # on the same set, if the run has `train.init_from`


@dataclass(frozen=True)
class ExportResult:
    bundle_directory: Path
    size_bytes: int
    check: CheckResult


def prepare_data(
    config: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    output_prefix: StrPath | None = None,
    rejected_path: StrPath | None = None,
) -> PreparationResult:
    """Read, filter and tokenize the corpora into the cache. `config` is a preset or a YAML file.

    The retained pairs are written to `output_prefix`, plus a suffix for each language, and the
    others to the TSV file `rejected_path`.
    """
    layers = read_config_layers(config, overrides or {})
    set_torch_environment()
    with require_extra("train", "preparing data"):
        from mt_dist.data.pair_writer import PairWriter
        from mt_dist.data.prepare import prepare
        from mt_dist.training.origin import resolve_new_run

        origin = resolve_new_run(layers)
    paths = (expand_path(path) if path else None for path in (output_prefix, rejected_path))
    writer = PairWriter(origin.config.data, *paths)
    writer.check_paths(Path(config) if config else None)
    data = prepare(origin.config.data, origin.tokenizers, origin.parent_shortlist)
    writer.write_pairs(data)
    return PreparationResult(
        train_pair_count=len(data.train),
        valid_pair_count=len(data.valid_texts[0]),
        source_vocab_size=len(data.tokenizers.source),
        target_vocab_size=len(data.tokenizers.target),
        report=data.report,
    )


def train_model(
    config: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    run_directory: StrPath | None = None,
) -> TrainingResult:
    """Train a model, or resume the run in `run_directory`, by default `runs/<config name>`.

    Without `config`, that name is `europarl`, or `fine-tuned` if `train.init_from` is set.
    """
    layers = read_config_layers(config, overrides or {})
    name = Path(config or layers.preset or "fine-tuned").stem
    directory = expand_path(run_directory or Path("runs") / name)
    set_torch_environment()
    with require_extra("train", "training"):
        from mt_dist.training.job import train

    resolved, state = train(layers, directory)
    return TrainingResult(
        run_directory=directory,
        config=resolved,
        step_count=state.step,
        elapsed_seconds=state.elapsed_seconds,
        best_bleu=state.best_bleu,
        parent_bleu=state.parent_bleu,
    )


def export_model(
    run: StrPath, bundle_directory: StrPath, *, int8: bool = False, threads: int | None = None
) -> ExportResult:
    """Export a run or a checkpoint. A failed check raises CheckFailedError and writes nothing."""
    with require_extra("train", "exporting"):
        from mt_dist.export.pipeline import export_run

    directory = expand_path(bundle_directory)
    check = export_run(Path(run), directory, int8, threads)
    return ExportResult(directory, sum(path.stat().st_size for path in directory.iterdir()), check)


def check_bundle(
    run: StrPath, bundle_directory: StrPath, *, threads: int | None = None
) -> CheckResult:
    """Repeat the export check of a bundle against its run. Raise CheckFailedError if it fails."""
    with require_extra("train", "the export check"):
        from mt_dist.export.pipeline import load_reference
        from mt_dist.export.verification import verify_bundle
        from mt_dist.inference.models import find_bundle

    directory = find_bundle(os.fspath(bundle_directory))
    return verify_bundle(directory, *load_reference(Path(run), threads))


def evaluate_models(
    models: StrPath | Sequence[StrPath] = (),
    test_sets: StrPath | Sequence[StrPath | Mapping[str, Any]] = (),
    overrides: Mapping[str, Any] | None = None,
    *,
    job_file: StrPath | None = None,
    part: str | None = None,
) -> "EvaluationResult":
    """Score each model on each test set, and write the reports that the job names.

    `overrides` takes the keys of a job file, and the arguments take precedence over `job_file`.
    With `part="I/N"`, only that shard is computed and cached, with no comparison and no reports.
    Failed models and failed gates are listed in the result, not raised.
    """
    from mt_dist.evaluation.reports.writer import check_report_paths, write_reports
    from mt_dist.evaluation.runner import compare_systems, create_tasks, run_tasks, select_shard

    arguments = {"models": models, "test_sets": test_sets}
    job_path = expand_path(job_file) if job_file else None
    job = load_job(job_path, {**(overrides or {}), **{k: v for k, v in arguments.items() if v}})
    tasks = create_tasks(job)
    if part:
        return run_tasks(job, select_shard(tasks, part))
    check_report_paths(job, [job_path, *(path for task in tasks for path in task.input_paths)])
    result = compare_systems(job, run_tasks(job, tasks))
    write_reports(job, result)
    return result
