"""A corpus with labelled synthetic noise: 200,000 Europarl pairs, with six kinds in equal parts."""

import random
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from mt_dist.text.lines import read_lines

PAIR_COUNT = 200_000
CLEAN = "clean"
NOISE_KINDS = ["misaligned", "copy_source", "copy_target", "swapped", "truncated", "third_language"]

type Pair = tuple[str, str]
type LabelledPair = tuple[str, str, str]  # source, target, kind


def add_corpus_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("europarl", type=Path, help="the prefix of plain .fr and .en files")
    parser.add_argument("german", type=Path, help="German sentences, plain or compressed")
    parser.add_argument("--seed", type=int, default=1)


def read_pairs(prefix: Path) -> list[Pair]:
    """Those with 4 to 49 words on each side."""
    pairs = zip(*(read_lines(Path(f"{prefix}.{side}")) for side in ("fr", "en")), strict=True)
    return [(fr, en) for fr, en in pairs if 2 < fr.count(" ") < 49 and 2 < en.count(" ") < 49]


def add_noise(
    pairs: Sequence[Pair], third_language: Sequence[str], noise_rate: float, seed: int
) -> list[LabelledPair]:
    """Half of `pairs`, up to PAIR_COUNT. The other half supplies the misaligned targets."""
    rng, shuffled = random.Random(seed), list(pairs)
    rng.shuffle(shuffled)
    count = min(PAIR_COUNT, len(shuffled) // 2)
    other_targets = [target for _, target in shuffled[count : 2 * count]]
    kinds = [CLEAN] * round(len(NOISE_KINDS) * (1 / noise_rate - 1)) + NOISE_KINDS
    rows = []
    for index, (source, target) in enumerate(shuffled[:count]):
        match kind := kinds[index % len(kinds)]:
            case "misaligned":
                target = _draw_similar_length(other_targets, target, rng)
            case "third_language":
                target = _draw_similar_length(third_language, target, rng)
            case "copy_source":
                target = source
            case "copy_target":
                source = target
            case "swapped":
                source, target = target, source
            case "truncated":
                words = target.split()
                target = " ".join(words[: len(words) // 2])
        rows.append((source, target, kind))
    return rows


def write_pairs(prefix: Path, rows: Sequence[Sequence[str]]) -> Path:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for column, language in enumerate(["fr", "en"]):
        text = "".join(f"{row[column]}\n" for row in rows)
        Path(f"{prefix}.{language}").write_text(text, encoding="utf-8")
    return prefix


def _draw_similar_length(lines: Sequence[str], reference: str, rng: random.Random) -> str:
    candidates = (rng.choice(lines) for _ in range(200))
    return next((x for x in candidates if 0.7 < len(x) / len(reference) < 1.4), rng.choice(lines))
