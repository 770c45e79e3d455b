"""The percentage of each kind of pair that `data.filter=auto` drops, and the filter's cost."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polib

from benchmarks.measure import create_parser, get_cpu_name, print_table
from benchmarks.noisy_corpus import (
    CLEAN,
    NOISE_KINDS,
    Pair,
    add_corpus_arguments,
    add_noise,
    read_pairs,
    write_pairs,
)
from mt_dist.config import DataConfig, read_config_layers
from mt_dist.data.cleaning import clean_corpus
from mt_dist.data.filtering import FilterStatus
from mt_dist.data.noise.corpus_filter import STATUSES_FILE, filter_noise, read_noise_summary
from mt_dist.data.prepare import prepare
from mt_dist.data.readers.dispatch import open_corpus
from mt_dist.text.lines import read_lines
from mt_dist.text.normalize import normalize

CATALOG_LANGUAGES = ("ru", "ja", "zh_CN", "ko")


def read_catalog_pairs(directory: Path) -> list[Pair]:
    """The distinct (translation, English) messages of a locale that have at least four words."""
    entries = [x for path in sorted(directory.rglob("*.mo")) for x in polib.mofile(str(path))]
    pairs = dict.fromkeys((normalize(x.msgstr), normalize(x.msgid)) for x in entries)
    return [pair for pair in pairs if pair[0] not in ("", pair[1]) and pair[1].count(" ") > 2]


def load_data_config(corpus: Path, work: Path) -> DataConfig:
    overrides = {"data.train": str(corpus), "data.cache_dir": str(work / "cache")}
    return read_config_layers("europarl-small", overrides).resolve().data


def measure_drop_rates(config: DataConfig, kinds: Sequence[str] = ()) -> list[str]:
    """The pair count, the estimated noise, and a percentage for each kind. Unlabelled is clean."""
    text_entry = clean_corpus(open_corpus(config.train[0], config), config)
    entry, pair_count = filter_noise(text_entry, config), text_entry.read_metadata()["pair_count"]
    summary, is_dropped = read_noise_summary(entry), np.zeros(pair_count, bool)
    if summary.is_filtered:
        is_dropped = np.load(entry.directory / STATUSES_FILE) >= FilterStatus.UNTRANSLATED
    labels = np.array(kinds or [CLEAN] * pair_count)
    groups = (is_dropped[labels == kind] for kind in [CLEAN, *NOISE_KINDS])
    estimate = "none" if summary.noise_rate is None else f"{100 * summary.noise_rate:.1f}"
    return [
        f"{pair_count:,}",
        estimate,
        *(f"{100 * x.mean():.1f}" if len(x) else "" for x in groups),
    ]


def measure_core_seconds(function: Callable[[], Any]) -> float:
    start = sum(os.times()[:4])
    function()
    return sum(os.times()[:4]) - start


def measure_cost(config: DataConfig) -> list[str]:
    """Each call finds the results of the earlier ones in the cache."""
    shutil.rmtree(config.cache_directory, ignore_errors=True)
    corpus = open_corpus(config.train[0], config)
    other_seconds = measure_core_seconds(lambda: clean_corpus(corpus, config))
    text_entry = clean_corpus(corpus, config)
    filter_seconds = measure_core_seconds(lambda: filter_noise(text_entry, config))
    other_seconds += measure_core_seconds(lambda: prepare(config))
    return [
        f"{filter_seconds:.1f}",
        f"{other_seconds:.1f}",
        f"{filter_seconds / other_seconds:.0%}",
    ]


def main() -> None:
    parser = create_parser(__doc__)
    add_corpus_arguments(parser)
    parser.add_argument("--clean", type=Path, nargs="*", default=[], help="corpora without noise")
    parser.add_argument("--catalogs", type=Path, help="gettext catalogs, as in /usr/share/locale")
    parser.add_argument("--cost", action="store_true", help="also time a whole preparation")
    options = parser.parse_args()
    shutil.rmtree(work := options.work.resolve() / "noise-filter", ignore_errors=True)
    german, rows, cost = list(read_lines(options.german)), [], None

    def add_row(name: str, config: DataConfig, kinds: Sequence[str] = ()) -> None:
        rows.append([name, *measure_drop_rates(config, kinds)])
        print(*rows[-1], flush=True)

    europarl = read_pairs(options.europarl)
    for rate in 0.3, 0.1:
        pairs = add_noise(europarl, german, rate, options.seed)
        config = load_data_config(write_pairs(work / "noisy", pairs), work)
        if options.cost and not cost:
            cost = measure_cost(config)
        add_row(f"Europarl, {rate:.0%} noise", config, [pair[2] for pair in pairs])
    del europarl
    for corpus in options.clean:
        add_row(str(corpus), load_data_config(corpus, work))
    for language in CATALOG_LANGUAGES if options.catalogs else ():
        messages = read_catalog_pairs(options.catalogs / language)
        config = load_data_config(write_pairs(work / "messages", messages), work)
        add_row(f"Messages, {language}", config)
        pairs = add_noise(messages, german, 0.3, options.seed)
        write_pairs(work / "messages", pairs)
        add_row(f"Messages, {language}, 30% noise", config, [pair[2] for pair in pairs])
    shutil.rmtree(work)
    print_table(["Corpus", "Pairs", "Estimated noise", CLEAN, *NOISE_KINDS], rows)
    if cost:
        print(f"\n{get_cpu_name()}")
        print_table(["Filter, core seconds", "Rest of the preparation", "Added"], [cost])


if __name__ == "__main__":
    main()
