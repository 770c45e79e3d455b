"""`prepare --output` and `--rejected`: write the retained and the dropped pairs as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mt_dist.config import DataConfig
from mt_dist.config.data import HELD_OUT
from mt_dist.config.validation import expand_path
from mt_dist.data.arrow import load_shards
from mt_dist.data.filtering import FilterStatus, get_retained_texts
from mt_dist.data.prepare import PreparedData
from mt_dist.data.readers.dispatch import open_corpus
from mt_dist.errors import InputError
from mt_dist.storage.outputs import check_output_path, open_output
from mt_dist.text.lines import strip_compression_suffix

# A spreadsheet would evaluate such a cell, or merge rows into it. Readers strip a leading space.
_UNSAFE_CELL_PREFIXES = tuple('=+-@"')


@dataclass(frozen=True)
class PairWriter:
    """Create it before the preparation, so that an invalid path is rejected at once."""

    config: DataConfig
    output_prefix: Path | None
    rejected_path: Path | None

    @property
    def _retained_paths(self) -> list[Path]:
        languages = (self.config.source, self.config.target) if self.output_prefix else ()
        return [Path(f"{self.output_prefix}.{language}") for language in languages]

    def check_paths(self, *other_inputs: Path | None) -> None:
        outputs = [*self._retained_paths, *filter(None, [self.rejected_path])]
        if not outputs:
            return
        if self.output_prefix and expand_path(self.output_prefix).is_dir():
            raise InputError(
                f"--output {self.output_prefix} is a directory: give a prefix for the file names, "
                f"such as {self.output_prefix / 'clean'}"
            )
        resolved = [expand_path(path).resolve() for path in outputs]
        if len(set(resolved)) < len(resolved):
            raise InputError(f"--rejected and --output both name {self.rejected_path}")
        names = [(name, "train") for name in self.config.train]
        names += [(name, "validation") for name in self.config.valid_names if name != HELD_OUT]
        inputs = [x for name, split in names for x in open_corpus(name, self.config, split).files]
        for output, resolved_output in zip(outputs, resolved, strict=True):
            check_output_path(output, *inputs, *other_inputs)
            for path in inputs:
                if strip_compression_suffix(path).resolve() == resolved_output:
                    raise InputError(
                        f"{output} would be read instead of the input {path} from now on: write "
                        "to another file"
                    )

    def write_pairs(self, data: PreparedData) -> None:
        if self.output_prefix:
            source_path, target_path = self._retained_paths
            with open_output(source_path) as sources, open_output(target_path) as targets:
                for _, batch, statuses in _iterate_batches(data):
                    sides = get_retained_texts(batch, statuses)
                    for file, texts in zip((sources, targets), sides, strict=True):
                        file.write("\n".join([*texts, ""]))
        if self.rejected_path:
            with open_output(self.rejected_path) as file:
                header = "corpus", "line", "reason", self.config.source, self.config.target
                file.write(_format_row(*header))
                file.writelines(_format_rejected_rows(data))


def _iterate_batches(data: PreparedData) -> Iterator[tuple[str, Any, np.ndarray]]:
    """The corpus name, the Arrow batch and the statuses of all rows that were read."""
    statuses, start = data.load_statuses(), 0
    for name, directory in zip(data.config.train, data.text_directories, strict=True):
        for batch in load_shards([directory]).data.table.to_batches():
            yield name, batch, statuses[start : start + len(batch)]
            start += len(batch)


def _format_rejected_rows(data: PreparedData) -> Iterator[str]:
    reasons = {status.value: status.name.lower() for status in FilterStatus}
    for name, batch, statuses in _iterate_batches(data):
        is_rejected = statuses != FilterStatus.RETAINED
        rows = batch.filter(is_rejected).to_pylist()
        for row, status in zip(rows, statuses[is_rejected].tolist(), strict=True):
            yield _format_row(name, str(row["line"]), reasons[status], row["source"], row["target"])


def _format_row(*cells: str) -> str:
    return "\t".join(f" {x}" if x.startswith(_UNSAFE_CELL_PREFIXES) else x for x in cells) + "\n"
