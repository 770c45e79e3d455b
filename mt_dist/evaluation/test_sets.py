"""Test sets: any corpus, a source with its references, a sacreBLEU name, or a run's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import sacrebleu.utils

from mt_dist.config.encoding import UTF8, Encoding
from mt_dist.config.evaluation import EvaluationJob, TestSetFiles
from mt_dist.config.validation import expand_path, validate_keys
from mt_dist.data.readers.corpus import ReadOptions
from mt_dist.data.readers.dispatch import ARCHIVE_READERS, resolve_corpus, split_file_pair
from mt_dist.data.readers.segments import align_segments, read_segments
from mt_dist.data.readers.wmt import IdentifiedLine, Role
from mt_dist.errors import InputError
from mt_dist.storage import run
from mt_dist.text.languages import find_language
from mt_dist.text.lines import get_format_suffix, strip_compression_suffix
from mt_dist.text.tables import Row

SACREBLEU_PREFIX = "sacrebleu:"


@dataclass(frozen=True)
class TestSet:
    name: str
    sources: list[str]
    references: list[list[str]]  # [references, lines]
    files: list[Path]
    identifiers: list[str]  # of the segments of an SGML or XML source file, or else empty strings


def load_test_sets(job: EvaluationJob, languages: list[str]) -> list[TestSet]:
    if not job.test_sets:
        raise InputError("name a test set, with --source and --reference or with --test-set")
    test_sets = [_load_test_set(spec, languages, job) for spec in job.test_sets]
    names = [test_set.name for test_set in test_sets]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"two test sets are called {duplicates[0]}: give each a `name` in a job file"
        )
    return test_sets


def read_hypotheses(path: Path, encoding: Encoding, test_set: TestSet) -> list[str]:
    sources = list(map(IdentifiedLine, test_set.identifiers, test_set.sources))
    return _read_aligned(path, encoding, "hyp", sources, f"the test set {test_set.name}")


def _load_test_set(spec: str | TestSetFiles, languages: list[str], job: EvaluationJob) -> TestSet:
    encoding = Encoding(job.encoding)
    if isinstance(spec, TestSetFiles):
        if not spec.source or not spec.references:
            raise InputError("a test set needs both a source and a reference")
        files = [expand_path(name) for name in (spec.source, *spec.references)]
        return _read_files(files, encoding, spec.name)
    if files := split_file_pair(spec):
        return _read_files(files, encoding)
    path = expand_path(spec)
    directory = path.parent if path.name == run.VALID else path
    if (directory / run.METADATA).is_file():
        return _read_validation_pairs(run.Run.open(directory), languages)
    if not languages:
        raise InputError(f"set --languages, as in fr-en, to find the two sides of {spec}")
    if spec.startswith(SACREBLEU_PREFIX):
        name = spec.removeprefix(SACREBLEU_PREFIX)
        return _read_files(_download_test_set(name, "-".join(languages)), UTF8, name)
    source, target = languages
    options = ReadOptions(source, target, encoding, job.columns, "--columns", "test", "--languages")
    return _read_corpus(spec, options)


def _read_validation_pairs(stored_run: run.Run, languages: list[str]) -> TestSet:
    """The first validation set of a run, which is often held out of its corpus."""
    directory, config = stored_run.directory, stored_run.config.data
    run_languages = config.source, config.target
    for requested, stored in zip(languages, run_languages, strict=False):
        if not find_language(requested, [stored], str(directory)):
            raise InputError(
                f"the validation pairs of {directory} are {'-'.join(run_languages)}, not "
                f"{'-'.join(languages)}"
            )
    sources, references = stored_run.read_valid_texts()
    name = f"{directory.resolve().name}-valid"
    return TestSet(name, sources, [references], [directory / run.VALID], [""] * len(sources))


def _read_corpus(spec: str, options: ReadOptions) -> TestSet:
    corpus, path = resolve_corpus(spec, options), expand_path(spec)
    rows = list(corpus.read_rows())
    if not any(source for _, source, _ in rows):
        raise InputError(f"{spec} is empty")
    is_one_file = corpus.files == [path]
    name = strip_compression_suffix(path).stem if is_one_file else path.name
    # Parallel files keep their blank lines, as in sacreBLEU.
    if is_one_file and get_format_suffix(path) not in ARCHIVE_READERS:
        rows = _remove_blank_rows(rows, spec)
    sources, references = [row[1] for row in rows], [row[2] for row in rows]
    return TestSet(name, sources, [references], corpus.files, [""] * len(rows))


def _remove_blank_rows(rows: list[Row], name: str) -> list[Row]:
    for number, source, reference in rows:
        if bool(source.strip()) != bool(reference.strip()):
            raise InputError(f"{name}, row {number}: one side is empty, so it cannot be scored")
    return [row for row in rows if row[1].strip()]


def _read_files(files: list[Path], encoding: Encoding, name: str | None = None) -> TestSet:
    """`files` are the source, then the references."""
    segments = list(read_segments(files[0], encoding, "src"))
    if not any(segment.text for segment in segments):
        raise InputError(f"{files[0]} is empty")
    return TestSet(
        name or strip_compression_suffix(files[0]).stem,
        [segment.text for segment in segments],
        [_read_aligned(path, encoding, "ref", segments, str(files[0])) for path in files[1:]],
        files,
        [segment.identifier for segment in segments],
    )


def _read_aligned(
    path: Path, encoding: Encoding, role: Role, sources: Sequence[IdentifiedLine], source_name: str
) -> list[str]:
    """One line for each source. sacreBLEU would silently truncate the longer file."""
    streams = [iter(sources), read_segments(path, encoding, role)]
    return [text for _, _, text in align_segments(streams, [source_name, str(path)])]


def _download_test_set(name: str, pair: str) -> list[Path]:
    validate_keys([name], sacrebleu.DATASETS, "sacreBLEU test set")
    validate_keys([pair], sacrebleu.DATASETS[name].langpairs, f"language pair of {name}")
    try:
        source = sacrebleu.utils.get_source_file(name, pair)
        return [Path(file) for file in [source, *sacrebleu.utils.get_reference_files(name, pair)]]
    except (OSError, SystemExit) as error:
        raise InputError(f"sacreBLEU could not download {name}: {error}") from error
