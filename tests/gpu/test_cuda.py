"""Training, export and decoding on CUDA devices: the real ones, or else `simulated_cuda`."""

import os
from functools import partial

import pytest
import torch
from gpu_helpers import (
    FUSED_SUMMARY,
    GPU_COUNT,
    GPU_ENVIRONMENT,
    IS_SIMULATED,
    assert_runs_match,
    needs_gpu,
    needs_real_gpu,
    needs_simulation,
    needs_two_gpus,
)
from helpers import (
    LAUNCH,
    MODELS,
    ROOT,
    RUN,
    TINY,
    build_random_model,
    compute_batch_loss,
    generate_batch,
    generate_pairs,
    read_metrics,
    run_command,
    write_corpus,
)
from processes import call_in_process, train_on_ranks

from mt_dist import Translator, evaluate_models, export_model
from mt_dist.config import loader
from mt_dist.inference.models import list_default_gpus
from mt_dist.training.step import selection
from mt_dist.training.step.cuda_graphs import GraphCache

pytestmark = needs_gpu

TOLERANCES = {"bf16": 3e-2, "fp16": 1e-2}  # relative to fp32 on the CPU
WORLD_SIZES = [1, pytest.param(2, marks=needs_two_gpus)]
MAX_WORLD_SIZE = min(GPU_COUNT, 2)
LATE_DROPOUT = "train.dropout=0.2", "train.dropout_epochs=2", "train.accumulation=2"


def launch_training(config_name, world_size, *arguments, env=GPU_ENVIRONMENT):
    options = ["--config_file", ROOT / "launch" / config_name, "--num_processes", world_size]
    return run_command([*LAUNCH, *options, ROOT / "train.py", *arguments], env=env)[0]


def compute_loss_and_gradients(config, device):
    model = build_random_model(config).to(device)
    batch = [ids.to(device) for ids in generate_batch(8, seed=1)]
    loss = compute_batch_loss(model, *batch, 0.1).smoothed
    gradients = torch.autograd.grad(loss, list(model.parameters()))
    return [tensor.numpy(force=True) for tensor in (loss, *gradients)]


@pytest.mark.parametrize("config", MODELS.values(), ids=MODELS)
def test_reference_operations_on_gpu_match_cpu_kernels(config):
    actual = call_in_process(compute_loss_and_gradients, config, "cuda")
    expected = compute_loss_and_gradients(config, "cpu")
    torch.testing.assert_close(actual, expected, atol=2e-2, rtol=2e-2)  # cuDNN multiplies in TF32


@pytest.mark.parametrize("world_size", WORLD_SIZES)
def test_launcher_trains_fused_in_bf16_over_nccl(tmp_path, overrides, cpu_run, world_size):
    arguments = *TINY, *overrides, "train.precision=auto", "--run-dir", tmp_path
    output = launch_training("many-gpus.yaml", world_size, *arguments)
    assert f"processes: {world_size} over NCCL" in output and "precision: bf16 mixed" in output
    assert FUSED_SUMMARY in output
    assert_runs_match(tmp_path, cpu_run, TOLERANCES["bf16"])


@pytest.mark.parametrize("world_size", [None, WORLD_SIZES[1]], ids=["no-process-group", "2"])
@pytest.mark.parametrize(
    ("kernels", "precision"), [("fused", "fp16"), ("plain", "bf16"), ("plain", "fp16")]
)
def test_mixed_precision_matches_fp32_on_cpu(get_run, cpu_run, kernels, precision, world_size):
    arguments = f"train.kernels={kernels}", f"train.precision={precision}"
    run, output = get_run(*arguments, world_size=world_size)
    assert f"Kernels: {kernels}" in output and f"precision: {precision} mixed" in output
    assert "Device: CPU" not in output and ("over NCCL" in output) == bool(world_size)
    assert_runs_match(run, cpu_run, TOLERANCES[precision])


def allow_fp32_triton_kernels():
    selection._check_support = lambda *_: None


@needs_simulation  # a real GPU multiplies fp32 in TF32
@pytest.mark.parametrize("kernels", ["fused", "plain"])
def test_two_gpus_with_accumulation_match_one_process_in_fp32(get_run, cpu_run, kernels):
    arguments = f"train.kernels={kernels}", "train.precision=fp32", "train.accumulation=2"
    run, _ = get_run(*arguments, world_size=2, set_up=allow_fp32_triton_kernels)
    assert_runs_match(run, cpu_run, 1e-4)


@pytest.mark.parametrize("kernels", ["fused", "plain"])
def test_run_resumes_exactly_with_dropout_accumulation_and_ema(
    tmp_path, overrides, get_run, kernels
):
    arguments = *LATE_DROPOUT, f"train.kernels={kernels}"
    options = {"world_size": MAX_WORLD_SIZE}
    for step_count in 3, 4:
        steps = f"train.max_steps={step_count}"
        output = train_on_ranks(tmp_path, *overrides, *arguments, steps, device="cuda", **options)
    assert "Resuming from step 3" in output
    assert_runs_match(tmp_path, get_run(*arguments, **options)[0], tolerance=0)


def disable_capture():
    GraphCache.run = lambda self, key, function: function()


def test_replayed_graphs_match_eager_calls_with_changing_dropout(get_run):
    arguments = *LATE_DROPOUT, "train.kernels=fused"
    replayed, _ = get_run(*arguments, world_size=MAX_WORLD_SIZE)
    eager, _ = get_run(*arguments, world_size=MAX_WORLD_SIZE, set_up=disable_capture)
    assert read_metrics(eager)[-1]["epoch"] == 2  # in which dropout starts
    assert_runs_match(replayed, eager, 0 if IS_SIMULATED else 1e-3)


def accept_keys_of_stored_runs():
    loader.FIELDS_BY_KEY.update(loader.STORED_FIELDS_BY_KEY)


def test_stored_run_with_pool_batches_takes_triton_kernels_without_graphs(get_run):
    get_pool_run = partial(get_run, "train.batching=pools", set_up=accept_keys_of_stored_runs)
    run, output = get_pool_run()
    cpu_run, _ = get_pool_run("train.precision=fp32", device="cpu")
    assert "Kernels: fused (Triton, no CUDA graphs" in output
    assert_runs_match(run, cpu_run, TOLERANCES["bf16"])


def test_run_resumes_from_cpu_to_gpu_and_back(tmp_path, overrides, cpu_run):
    for device, precision, step_count in (
        ("cpu", "fp32", 2),
        ("cuda", "bf16", 3),
        ("cpu", "fp32", 4),
    ):
        arguments = f"train.precision={precision}", f"train.max_steps={step_count}"
        output = train_on_ranks(tmp_path, *overrides, *arguments, device=device)
        assert (FUSED_SUMMARY in output) == (device == "cuda")
    assert "Resuming from step 3" in output
    assert_runs_match(tmp_path, cpu_run, TOLERANCES["bf16"])


def test_textbook_decoder_takes_plain_step(get_run):
    run, output = get_run("model.decoder=textbook")
    assert "Kernels: plain, because the Triton kernels do not cover model.decoder" in output
    expected, _ = get_run("model.decoder=textbook", "train.precision=fp32", device="cpu")
    assert_runs_match(run, expected, TOLERANCES["bf16"])


def test_fine_tuning_validates_parent_as_on_cpu(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", *generate_pairs(40))
    arguments = f"train.init_from={RUN}", f"data.train={corpus}", "model.width=32"
    scores = []
    for device in "cuda", "cpu":
        train_on_ranks(tmp_path / device, *arguments, "train.max_steps=2", device=device)
        scores.append([x["valid_bleu"] for x in read_metrics(tmp_path / device, "valid_bleu")])
    assert scores[0] == pytest.approx(scores[1], abs=1) and scores[0][0] > 80


def test_gpu_run_exports(tmp_path, get_run):
    run, _ = get_run("train.kernels=fused", "train.precision=fp16", world_size=None)
    assert call_in_process(export_model, run, tmp_path / "bundle").check.exact_match_rate == 1


def translate_and_score(model, device, options):
    sources, targets = generate_pairs(12)
    translator = Translator(model, device=device, **options)
    scores = [score.log_probability for score in translator.score(sources, targets)]
    return translator.translate(sources), scores


@pytest.mark.parametrize(
    ("model", "options"),
    [(RUN, {}), (RUN, {"beam": 3}), (RUN, {"sample": True}), (f"{RUN}+{RUN}", {})],
    ids=["greedy", "beam", "sampling", "ensemble"],
)
def test_gpu_translations_and_scores_match_cpu(model, options):
    translations, scores = call_in_process(translate_and_score, model, "cuda", options)
    expected_translations, expected_scores = translate_and_score(model, "cpu", options)
    assert translations == expected_translations
    assert scores == pytest.approx(expected_scores, abs=0.02)


def evaluate_on_default_devices(test_sets, environment):
    """The devices that the workers get, and the BLEU scores."""
    os.environ.update(environment)
    result = evaluate_models(RUN, test_sets)
    assert not result.failures, result.failures
    return list_default_gpus(RUN), [scores.bleu for scores in result.scores]


@needs_two_gpus
def test_evaluation_of_a_run_uses_every_gpu(tmp_path):
    test_sets = [write_corpus(tmp_path / f"set{x}", *generate_pairs(8, seed=x)) for x in (1, 2)]
    devices, scores = call_in_process(evaluate_on_default_devices, test_sets, GPU_ENVIRONMENT)
    assert devices == [f"cuda:{index}" for index in range(GPU_COUNT)]
    assert len(scores) == 2 and min(scores) > 80


@needs_real_gpu  # 600 updates
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_demo_learns_its_task_and_exports(tmp_path, precision):
    arguments = "--config", "demo", f"train.precision={precision}", "--run-dir", tmp_path / "run"
    assert FUSED_SUMMARY in launch_training("one-gpu.yaml", 1, *arguments)
    assert export_model(tmp_path / "run", tmp_path / "bundle").check.onnx_bleu > 90
    output = launch_training("one-gpu.yaml", 1, *arguments, "train.max_steps=610")
    assert "Resuming from step 600" in output and FUSED_SUMMARY in output


@needs_real_gpu  # the interpreter compiles nothing
def test_missing_c_compiler_falls_back_to_plain_step(tmp_path, overrides, monkeypatch):
    monkeypatch.setenv("CC", "/nonexistent")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "empty"))
    output = train_on_ranks(tmp_path / "run", *overrides, device="cuda")
    assert "Kernels: plain, because the Triton kernels failed" in output and "Finished" in output
