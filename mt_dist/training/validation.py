"""Validation loss and BLEU. The ranks split the sentences, and each sentence counts once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from mt_dist.data.collation import collate
from mt_dist.data.prepare import PreparedData
from mt_dist.data.valid_sets import ValidSet
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.inference.translator import Translator
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.training.criterion import compute_loss
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.memory import report_out_of_memory
from mt_dist.training.transfer import copy_to_device

LOSS_BATCH_SIZE = 64  # the logits of a whole decoding batch would not fit in memory


class ValidationResult(NamedTuple):
    loss: float | None  # None if no pair is within data.max_length
    bleu: float
    translations: list[str]


def validate_all_sets(
    model: Seq2Seq,
    data: PreparedData,
    context: DistributedContext,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[ValidationResult]:
    """A result for each of `data.valid_sets`, or an empty list once `should_stop` is true."""
    results = []
    for valid_set in data.valid_sets:
        with report_out_of_memory("out of memory in validation: raise train.accumulation"):
            if (result := validate(model, data, valid_set, context, should_stop)) is None:
                return []
        results.append(result)
    return results


@torch.no_grad()
def validate(
    model: Seq2Seq,
    data: PreparedData,
    valid_set: ValidSet,
    context: DistributedContext,
    should_stop: Callable[[], bool],
) -> ValidationResult | None:
    """Returns None once `should_stop` is true. It must give the same answer on all ranks."""
    sources, references = valid_set.texts
    languages = data.config.source, data.config.target
    backend = TorchBackend(model, data.tokenizers, data.config.max_length, languages)
    translator = Translator(backend)
    line_order = np.argsort([len(source) for source in sources], kind="stable")
    pair_order = np.argsort(valid_set.dataset.target.lengths, kind="stable")

    nll = torch.zeros((), dtype=torch.float64, device=context.device)
    translations: dict[int, str] = {}
    # The ranks' GPUs may differ in memory, and all must call `should_stop` equally often.
    stride = min(context.all_gather_object(backend.batch_size)) * context.world_size
    for start in range(0, len(sources), stride):
        if should_stop():
            return None
        shard = slice(start + context.rank, start + stride, context.world_size)
        lines, pair_indices = line_order[shard].tolist(), pair_order[shard]
        translations.update(
            zip(lines, translator.translate(sources[i] for i in lines), strict=True)
        )
        for first in range(0, len(pair_indices), LOSS_BATCH_SIZE):
            batch = collate(valid_set.dataset, pair_indices[first : first + LOSS_BATCH_SIZE])
            source_ids, target_ids = (copy_to_device(ids, context.device) for ids in batch)
            nll += compute_loss(model, model(source_ids, target_ids), target_ids).nll

    for shard_translations in context.all_gather_object(translations):
        translations.update(shard_translations)
    hypotheses = [translations[line] for line in range(len(sources))]
    bleu = compute_corpus_bleu(hypotheses, references, data.config.target, data.config.lowercased)
    total_nll = sum(context.all_gather_object(nll.item()))
    token_count = int(valid_set.dataset.target.lengths.sum())
    return ValidationResult(
        total_nll / token_count if token_count else None, bleu.score, hypotheses
    )
