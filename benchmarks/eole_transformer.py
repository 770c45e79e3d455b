"""The settings and the corpus of Eole's Transformer.

With a small budget, a Transformer spends most of its updates on learning to align. So one of its
attention heads is supervised with word alignments, as the diagonal bias guides our model's heads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mt_dist.data.prepare import PreparedData
from mt_dist.data.word_alignment import estimate_translation_probabilities
from mt_dist.text.special_tokens import EOS

ALIGNMENT_SAMPLE_PAIRS = 100_000  # from which the translation probabilities are estimated
DIAGONAL_DECAY = 0.85  # of a link's prior, for each source position away from the diagonal


@dataclass(frozen=True)
class TransformerConfig:
    """A deep encoder and one decoder layer, which is CTranslate2's fastest shape."""

    batch_size: int = 1500
    learning_rate: float = 0.005
    # Without it, the embeddings grow to several times the size of the position encodings.
    weight_decay: float = 0.1
    warmup_steps: int = 150
    width: int = 128
    encoder_layers: int = 3
    heads: int = 4
    alignment_weight: float = 0.5  # of the supervised head's loss
    init_scale: float = 0.6  # the weights' standard deviation, times the root of `width`

    def build_sections(self) -> dict[str, dict]:
        return {
            "training": {
                "optim": "adamw",
                "weight_decay": self.weight_decay,
                "warmup_steps": self.warmup_steps,
                "param_init_method": "normal",
                "param_init": self.init_scale * self.width**-0.5,
            },
            "model": {
                "architecture": "transformer",
                "heads": self.heads,
                "transformer_ff": 4 * self.width,
                "embeddings": {"word_vec_size": self.width},
                "encoder": {"layers": self.encoder_layers},
                "decoder": {
                    "layers": 1,
                    "lambda_align": self.alignment_weight,
                    "alignment_layer": 0,
                    "alignment_heads": 1,
                },
            },
        }


def write_aligned_corpus(
    data: PreparedData,
    order: np.ndarray,
    token_count: int,
    format_line: Callable[[np.ndarray], str],
    directory: Path,
) -> dict[str, Path]:
    """Write the pairs of `order`, up to `token_count` target tokens. Returns the paths by key."""
    train, vocab_size = data.train, len(data.tokenizers.target)
    entries = estimate_translation_probabilities(train, order[:ALIGNMENT_SAMPLE_PAIRS], vocab_size)
    probabilities = np.full((vocab_size, vocab_size), 1e-9, np.float32)
    probabilities[entries.source_ids, entries.target_ids] = entries.probabilities

    order = order[: train.target.lengths[order].cumsum().searchsorted(token_count) + 1]
    # Without an EOS, the encoder cannot tell where the source ends.
    sources = [np.array([*ids, EOS]) for ids in train.source.get_sentences(order)]
    targets = train.target.get_sentences(order)
    lines = {
        "path_src": map(format_line, sources),
        "path_tgt": map(format_line, targets),
        "path_align": (
            _format_alignment(probabilities[np.ix_(source, [*target, EOS])])
            for source, target in zip(sources, targets, strict=True)
        ),
    }
    directory.mkdir(parents=True, exist_ok=True)
    for key, file_lines in lines.items():
        (directory / key).write_text("".join(file_lines), "utf-8")
    return {key: directory / key for key in lines}


def _format_alignment(probabilities: np.ndarray) -> str:
    """probabilities [S, T] -> each target position's best source position, in Pharaoh format."""
    source_length, target_length = probabilities.shape
    diagonal = (np.arange(target_length) + 0.5) * source_length / target_length - 0.5
    priors = DIAGONAL_DECAY ** abs(np.arange(source_length)[:, None] - diagonal)
    links = enumerate((probabilities * priors).argmax(0).tolist())
    return " ".join(f"{source}-{target}" for target, source in links) + "\n"
