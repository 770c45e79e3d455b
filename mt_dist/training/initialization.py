"""The model that a run starts from: another run's, or a new one that is already a rough lexicon."""

import numpy as np
import torch
from torch import nn

from mt_dist.config import Config
from mt_dist.data.prepare import PreparedData
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.parallel_decoder import ParallelDecoder
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.model.weights import build_model
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.special_tokens import EOS

TRANSLATION_WEIGHTS = (1.0, 0.5, 0.25)  # of a source token's most likely translations
COSINE_SIMILARITY = 0.85  # between its embedding and their weighted sum


def create_model(
    config: Config, data: PreparedData, weights: NamedTensors | None = None
) -> Seq2Seq:
    torch.manual_seed(config.train.seed)
    output_token_ids = torch.from_numpy(np.flatnonzero(data.target_counts))
    if weights is None:
        model = Seq2Seq(config.model, data.tokenizers, output_token_ids)
        if config.model.tied:
            initialize_from_lexicon(model, data)
        return model

    output_token_ids = torch.cat([output_token_ids, weights["output_token_ids"]]).unique()
    weights = weights | {"output_token_ids": output_token_ids}
    return build_model(config.model, data.tokenizers, weights)


@torch.no_grad()
def initialize_from_lexicon(model: Seq2Seq, data: PreparedData) -> None:
    """For a model with tied embeddings."""
    frequencies = (data.target_counts + 1) / data.target_counts.sum()
    model.output_bias.copy_(torch.from_numpy(np.log(frequencies)))
    decoder = model.decoder
    if isinstance(decoder, ParallelDecoder) and decoder.final_norm.norm is not None:
        _align_source_embeddings(model, data)
        _initialize_attention_as_identity(decoder, decoder.final_norm.norm)


def _initialize_attention_as_identity(decoder: ParallelDecoder, final_norm: nn.LayerNorm) -> None:
    # With tied embeddings, the residual connection gives the previous token the largest logit.
    # Negating every second element of `final_norm.weight` makes that logit zero in expectation.
    final_norm.weight[::2] = -1
    # The attended source embeddings get the same signs twice, and so reach the output unchanged.
    decoder.value.weight.diagonal().add_(1)
    decoder.output_projection.weight[:, decoder.width :].diagonal().add_(final_norm.weight)


def _align_source_embeddings(model: Seq2Seq, data: PreparedData) -> None:
    """Move each source token's embedding toward those of its translations in the shortlist."""
    weights = torch.tensor(TRANSLATION_WEIGHTS)
    translations = torch.from_numpy(Shortlist.load(data.shortlist_path).table[:, : len(weights)])
    weights = weights / weights.norm() * (translations != EOS)
    translation_embeddings = (model.embedding.table.weight[translations] * weights[..., None]).sum(
        1
    )

    table = (model.source_embedding or model.embedding).table.weight
    source_counts = data.train.source.count_tokens(len(table))
    # In a joint vocabulary, a token moves by the fraction of its occurrences that are in sources.
    target_counts = data.target_counts if data.tokenizers.is_joint else 0
    source_fraction = source_counts / (source_counts + target_counts + 1)
    similarity = COSINE_SIMILARITY * torch.from_numpy(source_fraction).float()[:, None]
    table.copy_(similarity * translation_embeddings + (1 - similarity**2).sqrt() * table)
