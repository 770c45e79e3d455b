"""Which models the Triton kernels cover, and that they compile. tests/gpu runs them."""

import sys

import pytest
from helpers import CPU_ONLY, ROOT, run_command

from mt_dist.config import load_config
from mt_dist.training.step import selection


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["model.decoder=textbook"], "model.decoder=textbook"),
        (["model.width=192", "model.heads=3"], "multiple of 128"),
        (["model.width=384"], "model.width / model.heads"),
    ],
)
def test_unsupported_model_is_named(arguments, reason):
    assert reason in selection.find_unsupported_feature(load_config("europarl", arguments).model)


@pytest.mark.parametrize("preset", ["europarl", "europarl-small", "demo"])
def test_presets_are_supported(preset):
    assert selection.find_unsupported_feature(load_config(preset).model) is None


def test_every_kernel_compiles_for_sm_86_and_sm_90_without_spills(tmp_path):
    pytest.importorskip("triton")  # only Linux has it
    env = CPU_ONLY | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    stdout, _ = run_command([sys.executable, ROOT / "tests" / "compile_kernels.py"], env=env)
    rows = [line.split() for line in stdout.splitlines()]
    for target in "86", "90":
        assert len({name for name, capability, *_ in rows if capability == target}) == 9
    for name, _, shared_bytes, spilled_bytes in rows:
        assert int(shared_bytes) <= 99 * 1024, name  # the limit of sm_86
        assert int(spilled_bytes) == 0, name
