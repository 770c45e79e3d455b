"""Greedy search and top-k sampling: both follow a single hypothesis."""

import numpy as np

from mt_dist.config.decoding import SamplingConfig
from mt_dist.inference.backends.base import Backend, Logits
from mt_dist.inference.search.attention_recorder import AttentionRecorder
from mt_dist.inference.search.constraints import MAX_RETRIES, is_degenerate
from mt_dist.text.special_tokens import BOS, EOS


def get_max_output_length(source: list[int]) -> int:
    """Ends a repetition loop. It depends on this sentence alone, not on its batch."""
    return 2 * len(source) + 12


def greedy_search(
    backend: Backend,
    sources: list[list[int]],
    is_constrained: bool = False,
    sampling: SamplingConfig | None = None,
    recorder: AttentionRecorder | None = None,
) -> list[list[int]]:
    """The output ids for each source, without EOS."""
    state = backend.encode(sources)
    outputs: list[list[int]] = [[] for _ in sources]
    rows = list(zip(sources, outputs, map(get_max_output_length, sources), strict=True))
    # Seeded by the sentence, so that its sample depends on neither its batch nor its line number.
    rngs = [np.random.default_rng([sampling.seed, *x]) for x in sources] if sampling else []
    token_ids = np.full((len(sources), 1), BOS)

    while True:
        state.records_attention = recorder is not None and recorder.is_active
        logits = backend.step(state, token_ids)
        if recorder:
            recorder.record_step(state)
        if sampling:
            ranked_ids = state.candidates[_sample_candidates(logits, sampling, rngs)]
            token_ids = ranked_ids[..., 0]
        else:
            ranked_ids, token_ids = None, state.candidates.take(logits.argmax())

        finished_rows = []
        for row, (source, output, max_length) in enumerate(rows):
            output.append(token_ids.item(row))
            if is_constrained and is_degenerate(output, source):
                if ranked_ids is None:
                    ranked_ids = state.candidates[logits.topk(MAX_RETRIES + 1)[1]]
                for token_id in ranked_ids[row, 0, 1 : MAX_RETRIES + 1].tolist():
                    token_ids[row] = output[-1] = token_id
                    if not is_degenerate(output, source):
                        break
            if output[-1] == EOS or len(output) == max_length:
                finished_rows.append(row)

        if len(finished_rows) == len(rows):
            return [output[:-1] if output[-1] == EOS else output for output in outputs]
        if finished_rows:
            active_mask = np.ones(len(rows), bool)
            active_mask[finished_rows] = False
            active_rows = state.select_rows(active_mask)
            if recorder:
                recorder.select_rows(active_rows)
            active = active_rows.tolist()
            token_ids, rows = token_ids[active], [rows[row] for row in active]
            rngs = rngs and [rngs[row] for row in active]


def _sample_candidates(
    logits: Logits, sampling: SamplingConfig, rngs: list[np.random.Generator]
) -> np.ndarray:
    """Candidate indices [B, 1, N]: the top k, drawn without replacement, then the next best."""
    log_probs, indices = logits.topk(max(sampling.top_k, MAX_RETRIES + 1))
    noise = np.stack([rng.gumbel(size=(1, sampling.top_k)) for rng in rngs])
    order = np.argsort(-(log_probs[..., : sampling.top_k] + sampling.temperature * noise), -1)
    indices[..., : sampling.top_k] = np.take_along_axis(indices, order, -1)
    return indices
