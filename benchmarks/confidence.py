"""Fit the weights of the confidence to sentence chrF, and write them into the package.

Use test sets that the model was not trained on, and measure with `benchmarks.text` on others.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sacrebleu import CHRF

from benchmarks.measure import create_parser
from mt_dist import Translator
from mt_dist.text.lines import read_lines
from mt_dist.text.pipeline.confidence import WEIGHTS_PATH, ScoredSegment, compute_features
from mt_dist.text.pipeline.reporting import build_details


def read_test_set(prefix: Path, translator: Translator) -> tuple[list[str], list[str]]:
    source, target = translator.backend.languages
    return [*read_lines(Path(f"{prefix}.{source}"))], [*read_lines(Path(f"{prefix}.{target}"))]


def compute_sentence_chrf(texts: Sequence[str], references: Sequence[str]) -> list[float]:
    metric, pairs = CHRF(), zip(texts, references, strict=True)
    return [metric.sentence_score(text, [reference]).score / 100 for text, reference in pairs]


def compute_spearman(first: Sequence[float], second: Sequence[float]) -> float:
    def rank_values(values: Sequence[float]) -> np.ndarray:
        _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (counts.cumsum() - (counts - 1) / 2)[indices]  # ties share their mean rank

    return float(np.corrcoef(rank_values(first), rank_values(second))[0, 1])


def collect_examples(translator: Translator, prefix: Path) -> tuple[list[dict], list[float]]:
    """The features and the chrF of each line that is not copied."""
    sources, references = read_test_set(prefix, translator)
    window_translator = translator._scheduler.threaded_translator
    pipeline = window_translator.pipeline
    features, texts, scored_references = [], [], []
    for parts, reference in zip(
        pipeline.score_lines(sources, window_translator.search), references, strict=True
    ):
        if segments := [part for part in parts if isinstance(part, ScoredSegment)]:
            features.append(compute_features(segments))
            texts.append(build_details(parts, pipeline.vocabulary).text)
            scored_references.append(reference)
    return features, compute_sentence_chrf(texts, scored_references)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("test_sets", nargs="+", type=Path, metavar="PREFIX")
    options = parser.parse_args()

    translator = Translator(options.model)
    examples = [collect_examples(translator, prefix) for prefix in options.test_sets]
    names = list(examples[0][0][0])
    inputs = [np.array([list(row.values()) for row in rows]) for rows, _ in examples]
    targets = [np.array(chrf) for _, chrf in examples]
    # Centered within each set, so that the weights explain sentences rather than domains.
    weights = np.linalg.lstsq(
        np.concatenate([x - x.mean(0) for x in inputs]),
        np.concatenate([y - y.mean() for y in targets]),
    )[0]
    residuals = np.concatenate(targets) - np.concatenate(inputs) @ weights
    weights[names.index("bias")] += residuals.mean()
    values = dict(zip(names, weights.round(4).tolist(), strict=True))
    WEIGHTS_PATH.write_text(json.dumps(values, indent=2) + "\n", "utf-8")
    for prefix, x, y in zip(options.test_sets, inputs, targets, strict=True):
        print(f"{prefix}: Spearman {compute_spearman(x @ weights, y):.3f} on the fitted data")


if __name__ == "__main__":
    main()
