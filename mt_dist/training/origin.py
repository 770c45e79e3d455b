"""Decide whether a job starts a new run, fine-tunes a parent or resumes, and resolve its config."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mt_dist.config import Config, ConfigLayers
from mt_dist.errors import InputError
from mt_dist.storage import run
from mt_dist.storage.checkpoint import list_checkpoints
from mt_dist.storage.run import Run
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.tokenizer import Tokenizers
from mt_dist.training import batch_scaling, fine_tuning

if TYPE_CHECKING:
    from mt_dist.training.parent import Parent

# These data keys only locate the data. Its content is compared by digest.
KEYS_CHANGEABLE_ON_RESUME = {
    *(f"data.{key}" for key in ("train", "valid", "encoding", "columns", "cache_dir")),
    *(f"train.{key}" for key in ("max_epochs", "max_steps", "max_minutes", "patience")),
    *(f"train.{key}" for key in ("precision", "kernels", "threads", "accumulation")),
    *(f"train.{key}" for key in ("log_every", "log_with", "valid_every", "output_samples")),
    *(f"train.{key}" for key in ("save_every", "save_minutes", "keep_checkpoints")),
    "train.timeout_minutes",
}


@dataclass(frozen=True)
class RunOrigin:
    """At most one of `stored_run` and `parent` is set: a resumed run never reads its parent."""

    layers: ConfigLayers
    config: Config  # without the defaults that `complete_config` derives
    stored_run: Run | None = None
    parent: "Parent | None" = None

    @property
    def preset(self) -> str | None:
        return self.layers.preset or (self.stored_run.preset if self.stored_run else None)

    @property
    def tokenizers(self) -> Tokenizers | None:
        """None if the run trains its own."""
        model = self.stored_run or self.parent
        return model.tokenizers if model else None

    @property
    def parent_shortlist(self) -> Shortlist | None:
        return self.parent.shortlist if self.parent else None

    def complete_config(self, epoch_token_count: int, gpu_count: int) -> Config:
        """`config` with the defaults that depend on the corpus and on the number of GPUs."""
        if self.stored_run:
            return self.config
        if self.parent:
            train = fine_tuning.derive_train_config(self.config, self.layers, epoch_token_count)
        else:
            train = batch_scaling.derive_train_config(
                self.config.train, self.layers, epoch_token_count, gpu_count
            )
        return replace(self.config, train=train)


def resolve_origin(layers: ConfigLayers, directory: Path) -> RunOrigin:
    """The job resumes if `directory` has a checkpoint."""
    if list_checkpoints(directory):
        return _resolve_stored_run(layers, Run.open(directory))
    if (directory / run.BEST).exists() or (directory / run.LAST).exists():
        raise InputError(
            f"{directory} contains weights but no checkpoint to resume from. Set another "
            f"--run-dir, with train.init_from={directory} to start from those weights"
        )
    return resolve_new_run(layers)


def resolve_new_run(layers: ConfigLayers) -> RunOrigin:
    if layers.init_from is None:
        return RunOrigin(layers, layers.resolve())
    from mt_dist.training.parent import open_parent  # imports torch, which `prepare` does not need

    parent = open_parent(layers.init_from)
    return RunOrigin(layers, fine_tuning.resolve_config(layers, parent), parent=parent)


def _resolve_stored_run(layers: ConfigLayers, stored_run: Run) -> RunOrigin:
    config = stored_run.resolve_config(layers)
    old, new = stored_run.config.to_dict(), config.to_dict()
    changes = [
        f"{key} was {old[key]} and is now {new[key]}"
        for key in new
        if key not in KEYS_CHANGEABLE_ON_RESUME and old[key] != new[key]
    ]
    if changes:
        raise InputError(
            f"cannot resume {stored_run.directory}: {'; '.join(changes)}. Undo that, or set "
            "another --run-dir"
        )
    return RunOrigin(layers, config, stored_run=stored_run)
