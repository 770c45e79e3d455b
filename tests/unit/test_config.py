import pytest

from mt_dist.config import PRESETS, Config, load_config
from mt_dist.errors import InputError


@pytest.mark.parametrize("name", PRESETS)
def test_preset_round_trips_through_dict(name):
    config = load_config(name)
    assert Config.from_dict(config.to_dict()) == config


def test_overrides_take_precedence_over_file_and_preset(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "base: demo\ndata: {source: no, train: [a, b]}\ntrain:\n  learning_rate: 2e-4\n"
    )
    config = load_config(str(path), ["train.max_steps=1e3", "train.clip_norm=null"])
    assert (config.data.source, config.data.train, config.model.width) == ("no", ("a", "b"), 128)
    assert (config.train.learning_rate, config.train.max_steps) == (0.0002, 1000)
    assert config.train.clip_norm is None


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.max_step=5", "nearest known one is 'train.max_steps'"),
        ("train.batching=pools", "unknown key 'train.batching'"),
        ("model.dropout=0.1", "nearest known one is 'train.dropout'"),
        ("train.max_steps=many", "train.max_steps must be an integer"),
        ("train.max_steps=1.5", "train.max_steps must be an integer"),
        ("train.learning_rate=nan", "train.learning_rate must be a number"),
        ("model.width=1000000", "from 2 to 8,192"),
        ("model.heads=3", "multiple of model.heads"),
        ("model.tied=maybe", "true or false"),
        ("train.precision=fp8", "one of auto, fp32, bf16, fp16"),
        ("train.max_steps=null", "set train.max_epochs"),
        ("data.encoding=klingon", "not a text encoding"),
        ("data.target=fr", "both 'fr'"),
        ("data.weights=0", "data.weights must be a list in which each item is a number from"),
        ("steps", "expected key=value"),
    ],
)
def test_invalid_override_error_names_key(override, message):
    with pytest.raises(InputError, match=message):
        load_config("demo", [override])


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("train.dropout", ".5", 0.5),
        ("train.max_steps", "1_000", 1000),
        ("train.patience", "~", None),
        ("model.tied", "False", False),
        ("data.columns", "[2,1]", ("2", "1")),
        ("data.columns", [2, 1], ("2", "1")),
    ],
)
def test_override_spellings(key, value, expected):
    assert load_config("demo", {key: value}).to_dict()[key] == expected
