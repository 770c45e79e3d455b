"""Ensembles: the mean of the members' probabilities, and `RUN+RUN` as a model name."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import (
    BUNDLE,
    FIXTURES_V1,
    MODELS,
    ROOT,
    RUN,
    build_random_model,
    build_word_tokenizers,
    generate_pairs,
    generate_token_ids,
    pad_batch,
)

from mt_dist import InputError, Translator, evaluate_models, export_model
from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.inference.backends.torch_ensemble import EnsembleBackend
from mt_dist.inference.models import compute_model_digest
from mt_dist.inference.search.forced_decoding import compute_token_log_probs
from mt_dist.text.special_tokens import PAD

OTHER_RUN = ROOT / "tests" / "fixtures" / "v2" / "run"  # with the tokenizer of RUN
ENSEMBLE = f"{RUN}+{OTHER_RUN}"


def compute_target_probabilities(model, source_ids, target_ids):
    """[B, T], by teacher forcing. A token that is not a class of `model` has probability 0."""
    logits = torch.nn.functional.linear(model(source_ids, target_ids), *model.get_output_layer())
    probabilities = torch.zeros(*target_ids.shape, len(model.class_indices))
    probabilities[..., model.output_token_ids] = logits.softmax(-1)
    return probabilities.gather(-1, target_ids[..., None])[..., 0]


@pytest.mark.parametrize("first_classes", [np.arange(2, 20), np.arange(2, 30)])
@torch.no_grad()
def test_ensemble_averages_probabilities_of_different_architectures_and_classes(first_classes):
    models = [
        build_random_model(MODELS["default"], output_token_ids=first_classes).eval(),
        build_random_model(MODELS["tutorial"], output_token_ids=np.r_[2, 3, 12:30], seed=1).eval(),
    ]
    ensemble = EnsembleBackend([TorchBackend(x, build_word_tokenizers(), 20) for x in models])
    sources, targets = generate_token_ids(7, seed=1), generate_token_ids(7, seed=2)
    source_ids, target_ids = pad_batch(sources, targets)
    mean = sum(compute_target_probabilities(x, source_ids, target_ids) for x in models) / 2
    expected = mean.log().masked_fill(target_ids == PAD, 0).numpy()
    assert compute_token_log_probs(ensemble, sources, targets) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("beam", [1, 3])
def test_ensemble_of_one_run_twice_translates_like_that_run(beam):
    sources, _ = generate_pairs(12)
    expected = Translator(RUN, beam=beam, threads=1).translate(sources)
    translator = Translator(f"{RUN}+{RUN}", beam=beam, batch_size=5, threads=1)
    assert translator.translate(sources) == expected


def test_ensemble_scores_and_attends_with_every_member():
    sources, targets = generate_pairs(6)
    translators = [Translator(model, threads=1) for model in (RUN, OTHER_RUN, ENSEMBLE)]
    first, second, ensemble = (np.array(x.score(sources, targets))[:, 0] for x in translators)
    assert (ensemble > (first + second) / 2).all()  # by Jensen's inequality
    assert not np.allclose(ensemble, first) and not np.allclose(ensemble, second)
    first, second, ensemble = (x.attention(sources[0]).weights for x in translators)
    assert ensemble == pytest.approx((first + second) / 2, abs=1e-5)


def test_ensemble_digest_follows_the_weights_of_every_member(tmp_path):
    copy = shutil.copytree(OTHER_RUN, tmp_path / "copy")
    assert compute_model_digest(f"{RUN}+{copy}") == compute_model_digest(ENSEMBLE)
    shutil.copy(RUN / "best.safetensors", copy)
    models = RUN, OTHER_RUN, ENSEMBLE, f"{RUN}+{copy}", f"{copy}+{OTHER_RUN}"
    assert len(set(map(compute_model_digest, models))) == len(models)


def test_evaluation_takes_an_ensemble():
    result = evaluate_models(ENSEMBLE, ROOT / "examples" / "synthetic", {"threads": 1})
    assert [(x.model, x.bleu > 50) for x in result.scores] == [(ENSEMBLE, True)]


def test_existing_path_with_a_plus_sign_is_one_model(tmp_path):
    copy = shutil.copytree(BUNDLE, tmp_path / "news+talks")
    assert compute_model_digest(copy) == compute_model_digest(BUNDLE)


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (FIXTURES_V1 / "interrupted" / "ema" / "run", "their tokenizers differ"),
        (BUNDLE, "bundle is a bundle, and an ensemble takes only runs"),
        ("absent", "neither a path nor an ensemble: absent: no such model"),
        ("", r"run\+: no such model"),
    ],
)
def test_invalid_member_is_rejected(member, message):
    with pytest.raises(InputError, match=message):
        Translator(f"{RUN}+{member}")


def test_members_with_different_languages_are_rejected(tmp_path):
    copy = shutil.copytree(RUN, tmp_path / "copy")
    metadata = json.loads((copy / "run.json").read_text())
    metadata["settings"] |= {"data.source": "en", "data.target": "fr"}
    (copy / "run.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="their languages are fr-en and en-fr"):
        Translator(f"{RUN}+{copy}")


def test_export_rejects_an_ensemble(tmp_path):
    with pytest.raises(InputError, match="is an ensemble, which can only decode"):
        export_model(ENSEMBLE, tmp_path / "bundle")
