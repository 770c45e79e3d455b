import itertools
import math
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import BUNDLE, INT8_BUNDLE, RUN, generate_pairs
from hypothesis import given
from hypothesis import strategies as st

from mt_dist import InputError, Translator
from mt_dist.text.normalize import normalize

SOURCES, TARGETS = generate_pairs(100)


@pytest.mark.parametrize("model", [RUN, BUNDLE, INT8_BUNDLE], ids=lambda path: path.name)
@pytest.mark.parametrize("beam", [1, 4])
def test_translations_are_independent_of_batch_size_and_threads(model, beam):
    lines = Translator(model, beam=beam, batch_size=64, threads=1).translate(SOURCES)
    assert sum(map(str.__eq__, lines, TARGETS)) >= 80
    assert Translator(model, beam=beam, batch_size=1, threads=1).translate(SOURCES) == lines
    assert Translator(model, beam=beam, batch_size=7, threads=3).translate(SOURCES) == lines


@given(st.lists(st.text(st.characters(exclude_categories=[])), max_size=5))
def test_translate_returns_one_line_per_input(translator, lines):
    outputs = translator.translate(lines)
    assert len(outputs) == len(lines)
    for line, output in zip(lines, outputs, strict=True):
        assert output.count("\n") == line.count("\n")
        for source, text in zip(*(re.split(r"\r?\n", x) for x in (line, output)), strict=True):
            assert bool(normalize(source)) == bool(normalize(text)) and len(text.splitlines()) <= 1
            assert text.split() == normalize(text).split()


def test_long_line_is_translated_completely(translator):
    assert translator.translate([" ".join(SOURCES)]) == [" ".join(translator.translate(SOURCES))]


def test_oversized_line_error_reports_line_number(translator):
    with pytest.raises(InputError, match="line 2: longer than"):
        translator.translate(["Oui", "a" * 1_000_001])


def test_translate_rejects_single_string(translator):
    with pytest.raises(TypeError):
        translator.translate("Bonjour")


def test_translator_is_thread_safe(translator):
    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(lambda line: translator.translate([line])[0], SOURCES))
    assert actual == translator.translate(SOURCES)


def test_stream_accepts_infinite_iterator(translator):
    stream = translator.stream(itertools.cycle(SOURCES), window=8)
    assert list(itertools.islice(stream, 20)) == translator.translate(SOURCES[:20])


def test_nbest_is_sorted_and_matches_pair_scores():
    translator = Translator(BUNDLE, beam=4)
    actual, empty = translator.nbest([SOURCES[0], ""])
    assert len(actual) == 4 and empty == [("", 0.0)]
    assert [translation.score for translation in actual] == sorted(
        (translation.score for translation in actual), reverse=True
    )
    assert actual[0].text == translator.translate(SOURCES[:1])[0]
    (pair,) = translator.score(SOURCES[:1], [actual[0].text])
    assert actual[0].score == pytest.approx(pair.log_probability / pair.tokens, abs=1e-4)


def test_score_detects_misaligned_pairs_on_every_backend():
    targets = [*TARGETS[:10], *TARGETS[11:21]]
    scores = [
        np.array(Translator(m).score(SOURCES[:20], targets)) for m in (RUN, BUNDLE, INT8_BUNDLE)
    ]
    means = [score[:, 0] / score[:, 1] for score in scores]
    assert all(mean[:10].min() > mean[10:].max() for mean in means)
    np.testing.assert_allclose(means[1], means[0], atol=1e-4)
    np.testing.assert_allclose(means[2], means[0], atol=0.2)  # scoring ignores the shortlist


def test_score_handles_empty_unknown_and_oversized_pairs(translator):
    scores = translator.score(["", "Oui", "a " * 3000], ["Yes", "你好", "Yes"])
    assert [math.isfinite(score.log_probability) for score in scores] == [True, True, False]


def test_attention_matches_between_run_and_bundle(translator):
    actual, expected = translator.attention(SOURCES[0]), Translator(RUN).attention(SOURCES[0])
    assert actual.weights.shape == (len(actual.target), len(actual.source))
    np.testing.assert_allclose(actual.weights.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "device"), [(BUNDLE, "NoSuchExecutionProvider"), (RUN, "cuda:99")]
)
def test_missing_device_is_rejected(model, device):
    with pytest.raises(InputError, match=device):
        Translator(model, device=device)
