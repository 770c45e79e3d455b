import random
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_corpus

from mt_dist import InputError
from mt_dist.config import DataConfig, load_config
from mt_dist.data import arrow
from mt_dist.data.augmentation import (
    add_case_noise,
    enclose_word,
    insert_placeholders,
    remove_final_punctuation,
    replace_names,
    sample_segmentation,
    space_opening_marks,
)
from mt_dist.data.prepare import prepare
from mt_dist.text.special_tokens import PLACEHOLDERS

SOURCE = "Le président Prodi a reçu 12 lettres, et Prodi en a lu 7."
TARGET = "President Prodi received 12 letters, and he read 7."


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    directory = tmp_path_factory.mktemp("augmentation")
    sources = [f"Le Conseil vote {number} fois." for number in range(400)]
    targets = [f"The Council votes {number} times." for number in range(400)]
    corpus = write_corpus(directory / "corpus", sources, targets)
    return DataConfig(
        train=(corpus,),
        vocab_size=320,
        placeholder_rate=0.2,
        case_noise_rate=0.2,
        enclosure_rate=0.1,
        phrase_rate=0.1,
        segmentation_noise_rate=0.1,
        cache_dir=str(directory / "cache"),
    )


def test_placeholders_replace_only_unambiguously_aligned_words():
    aligned = set()
    for seed in range(30):
        source, target = insert_placeholders(SOURCE, TARGET, random.Random(seed))
        replaced = [
            {new[0]: old for old, new in zip(a.split(), b.split(), strict=True) if old != new}
            for a, b in ((SOURCE, source), (TARGET, target))
        ]
        assert replaced[0] and replaced[0].keys() == replaced[1].keys() <= set(PLACEHOLDERS)
        aligned |= {(replaced[0][key], replaced[1][key]) for key in replaced[0]}
    assert aligned == {("président", "President"), ("12", "12"), ("7.", "7.")}


def test_case_noise_changes_only_case():
    outputs = {add_case_noise(SOURCE, TARGET, random.Random(seed))[0] for seed in range(20)}
    assert len(outputs) > 5 and {output.lower() for output in outputs} == {SOURCE.lower()}


def test_only_names_are_replaced_and_identically_on_both_sides():
    pair = "Paris accueille Mme Lalumière en Europe.", "Paris welcomes Mrs Lalumière to Europa."
    names = set()
    for seed in range(20):
        source, target = replace_names(*pair, random.Random(seed))
        names.add(name := source.split()[3])
        assert [source, target] == [side.replace("Lalumière", name) for side in pair]
    assert len(names) == 20 and all(name.istitle() for name in names)


def test_enclosure_marks_a_word_and_its_translation():
    pair = "Le président parle.", "The president speaks."
    outputs = {enclose_word(*pair, random.Random(seed)) for seed in range(40)}
    assert ("Le « président » parle.", 'The "president" speaks.') in outputs
    assert ("Le (président) parle.", "The (president) speaks.") in outputs
    assert enclose_word("Oui.", "Yes.", random.Random(0)) == ("Oui.", "Yes.")


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        (
            ('L\'"avis" (clair).', "The 'view' (clear)."),
            ('L\'" avis" ( clair).', "The ' view' ( clear)."),
        ),
        (("Le «mot» (12).", 'The "word" (12).'), ("Le « mot» (12).", 'The " word" (12).')),
        (("C'est l'avis.", "It's the 'view'."), ("C'est l'avis.", "It's the 'view'.")),
    ],
)
def test_target_marks_are_spaced_only_with_source_marks(pair, expected):
    assert space_opening_marks(*pair, random.Random(0)) == expected


def test_only_short_pairs_lose_final_punctuation():
    rng = random.Random(0)
    assert remove_final_punctuation("Annule !", "Cancel!", rng) == ("Annule", "Cancel")
    assert remove_final_punctuation(SOURCE, TARGET, rng) == (SOURCE, TARGET)


def test_sampled_segmentations_decode_to_the_source(config):
    tokenizer = prepare(config).tokenizers.source
    samples = {tuple(sample_segmentation(SOURCE, tokenizer, random.Random(x))) for x in range(20)}
    assert len(samples) > 1 and {tokenizer.decode(ids) for ids in samples} == {SOURCE}


def test_augmentation_rewrites_requested_fraction_of_training_pairs_only(config):
    plain = prepare(replace(config, placeholder_rate=0, case_noise_rate=0))
    data = prepare(config)
    placeholder_ids = [ids[-1] for ids in data.tokenizers.source.encode(list(PLACEHOLDERS))]
    source_counts = data.train.source.count_tokens(len(data.tokenizers.source))
    np.testing.assert_equal(source_counts[placeholder_ids], data.target_counts[placeholder_ids])
    assert data.target_counts[placeholder_ids].all()  # so they are output classes
    assert 0.12 < source_counts[placeholder_ids].sum() / len(data.train) < 0.28
    assert not plain.target_counts[placeholder_ids].any()
    assert len(data.train) == len(plain.train)
    assert len({x.valid_sets[0].dataset.source.compute_digest() for x in (data, plain)}) == 1


def test_augmentation_is_independent_of_batching(config, tmp_path, monkeypatch):
    expected = prepare(config)
    monkeypatch.setattr(arrow, "BATCH_ROWS", 32)
    other_cache = replace(config, cache_dir=str(tmp_path))
    assert prepare(other_cache, expected.tokenizers).digests == expected.digests


def test_mark_spacing_rate_does_not_count_toward_total_rate(config):
    assert replace(config, mark_spacing_rate=0.5).mark_spacing_rate == 0.5
    with pytest.raises(InputError, match=r"add up to at most 1, not 1\.2"):
        replace(config, name_noise_rate=0.5, mark_spacing_rate=0.5)


def test_presets_enable_augmentation_for_europarl_only():
    presets = {
        name: load_config(name, {}).data for name in ("europarl", "europarl-small", "tutorial")
    }
    assert [data.placeholder_rate > 0 for data in presets.values()] == [True, True, False]
    assert [data.case_noise_rate > 0 for data in presets.values()] == [True, True, False]
