"""Training in one process."""

import resource
import shutil
import signal
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers import (
    CPU_ONLY,
    INPUTS,
    MT_DIST,
    RUN,
    TINY,
    generate_pairs,
    read_metrics,
    run_command,
    train_in_process,
    write_corpus,
)
from in_process import run_main_expecting_error
from processes import train_on_ranks
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mt_dist import InputError, Translator
from mt_dist.errors import DivergenceError, OutOfMemoryError, TrainingInterrupted
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.storage.run import Run
from mt_dist.training import initialization, trainer
from mt_dist.training.precision import choose_precision
from mt_dist.training.run_directory import lock_run_directory
from mt_dist.training.signals import StopRequest
from mt_dist.training.step.base import TrainStep

CONSTANT_RATES = ["train.decay_share=0", "train.dropout_epochs=0", "train.save_every=4"]


def load_weights(run_directory, name="last"):
    return load_file(run_directory / f"{name}.safetensors")


def assert_same_weights(first, second):
    torch.testing.assert_close(load_weights(first), load_weights(second), atol=0, rtol=0)


def read_metrics_without_timing(run_directory):
    ignored = "seconds", "tokens_per_second", "tflops_per_second", "peak_memory_mb"
    return [
        {k: v for k, v in line.items() if k not in ignored}
        for line in read_metrics(run_directory, "step")
    ]


def test_run_learns_and_best_weights_give_best_bleu(tmp_path, capsys):
    run = train_in_process(
        tmp_path, "train.max_steps=90", "train.valid_every=30", "train.log_every=10"
    )
    assert "processes: 1; threads each: 1; precision: fp32" in capsys.readouterr().out
    lines, validations = read_metrics(run), read_metrics(run, "valid_bleu")
    assert lines[-1]["loss"] < 0.8 * lines[0]["loss"] and lines[-1]["tokens_per_second"] > 0
    assert isinstance(lines[-1]["epoch"], int) and [c["step"] for c in validations] == [30, 60, 90]
    sources, references = Run.open(run).read_valid_texts()
    bleu = compute_corpus_bleu(Translator(run).translate(sources), references, "en", False).score
    assert bleu == max(check["valid_bleu"] for check in validations)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_losses_match_fp32(get_shared_run, precision):
    runs = [
        get_shared_run("train.max_steps=15", f"train.precision={p}") for p in ("fp32", precision)
    ]
    full, mixed = ([line["loss"] for line in read_metrics(run)] for run in runs)
    assert mixed != full and mixed == pytest.approx(full, rel=0.01)


@pytest.mark.parametrize("tokenizer", ["subwords", "words"])
def test_lexicon_initialization_lowers_early_loss(tmp_path, monkeypatch, tokenizer):
    overrides = ["train.max_steps=40", "model.width=64", "data.max_pairs=2000"]
    overrides += [f"data.tokenizer={tokenizer}"]
    lexicon = read_metrics(train_in_process(tmp_path / "lexicon", *overrides), "valid_loss")
    for name in "_align_source_embeddings", "_initialize_attention_as_identity":
        monkeypatch.setattr(initialization, name, lambda *_: None)
    random = read_metrics(train_in_process(tmp_path / "random", *overrides), "valid_loss")
    assert lexicon[-1]["valid_loss"] < 0.9 * random[-1]["valid_loss"]


def test_launcher_precision_applies_unless_it_is_no_or_overridden(monkeypatch):
    best = choose_precision("auto", is_gpu=False)
    for launcher, requested, expected in (
        ("no", "auto", best),
        ("fp16", "auto", "fp16"),
        ("bf16", "fp32", "fp32"),
    ):
        monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launcher)
        assert choose_precision(requested, is_gpu=False) == expected


def test_sampled_softmax_losses_match_exact_softmax(tmp_path):
    overrides = "train.max_steps=40", "train.log_every=10"
    runs = [
        train_in_process(tmp_path / n, *overrides, f"train.output_samples={n}")
        for n in ("null", "25")
    ]
    for key in "loss", "valid_loss":
        exact, sampled = ([line[key] for line in read_metrics(run, key)] for run in runs)
        assert sampled != exact and sampled == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("samples", ["null", "25"])
def test_accumulation_changes_only_rounding(tmp_path, samples):
    overrides = "train.max_steps=5", f"train.output_samples={samples}"
    runs = [
        train_in_process(tmp_path / str(n), *overrides, f"train.accumulation={n}") for n in (1, 40)
    ]
    torch.testing.assert_close(load_weights(runs[0]), load_weights(runs[1]), atol=2e-5, rtol=0)


def test_first_exhausted_budget_ends_run_and_schedule(tmp_path):
    by_epochs = read_metrics(
        train_in_process(tmp_path / "epochs", "train.max_epochs=2", "train.warmup_steps=2")
    )
    first, second = ([line for line in by_epochs if line["epoch"] == n] for n in (1, 2))
    assert first + second == by_epochs and "epoch_loss" in second[-1]
    assert sum(line["tokens"] for line in first) == sum(line["tokens"] for line in second)
    assert by_epochs[-1]["learning_rate"] < 0.1 * by_epochs[1]["learning_rate"]
    by_time = read_metrics(train_in_process(tmp_path / "time", "train.max_minutes=0.01"))
    assert (
        by_time[-1]["seconds"] >= 0.6 > max((line["seconds"] for line in by_time[:-1]), default=0)
    )


@pytest.mark.parametrize("extra", [[], ["train.average_steps=5", "train.precision=fp16"]], ids=str)
@pytest.mark.parametrize("stop_index", [7, 11], ids=["mid-epoch", "during-validation"])
def test_interrupted_run_resumes_exactly(
    tmp_path, get_shared_run, monkeypatch, capsys, extra, stop_index
):
    overrides = ["train.max_steps=20", "train.valid_every=10", "train.log_every=3", *extra]
    overrides += ["train.dropout_epochs=0"]
    uninterrupted = get_shared_run(*overrides)
    with monkeypatch.context() as patch, pytest.raises(TrainingInterrupted):
        signals = iter([0] * (stop_index - 1) + [15] * 9)
        patch.setattr(StopRequest, "signal_number", property(lambda _: next(signals)))
        train_in_process(tmp_path / "stopped", *overrides)
    resumed = train_in_process(tmp_path / "stopped", *overrides)
    assert f"Resuming from step {min(stop_index, 10)}" in capsys.readouterr().out
    assert_same_weights(uninterrupted, resumed)
    assert read_metrics_without_timing(resumed) == read_metrics_without_timing(uninterrupted)
    train_in_process(resumed, *overrides)
    assert "This run is finished" in capsys.readouterr().out


def test_resume_rejects_changed_config_and_data_by_key(tmp_path):
    sources, targets = generate_pairs(100)
    run, data = tmp_path / "run", f"data.train={write_corpus(tmp_path / 'a', sources, targets)}"
    before = load_weights(train_in_process(run, data, "train.max_steps=2"))
    with pytest.raises(InputError, match=r"train\.seed was 1 and is now 2"):
        train_in_process(run, data, "train.seed=2")
    write_corpus(tmp_path / "a", sources[::-1], targets[::-1])
    with pytest.raises(InputError, match=r"pairs of data\.train have changed"):
        train_in_process(run, data)
    torch.testing.assert_close(load_weights(run), before, atol=0, rtol=0)

    moved = f"data.train={write_corpus(tmp_path / 'moved', sources, targets)}"
    assert read_metrics(train_in_process(run, moved, "train.max_steps=4"))[-1]["step"] == 4


@pytest.mark.parametrize(
    "name", ["weights.safetensors", "optimizer.safetensors", "checkpoint.json"]
)
def test_truncated_checkpoint_falls_back_and_old_checkpoints_are_pruned(
    tmp_path, get_shared_run, capsys, name
):
    uninterrupted = get_shared_run(*CONSTANT_RATES, "train.max_steps=20")
    run = shutil.copytree(get_shared_run(*CONSTANT_RATES, "train.max_steps=16"), tmp_path / "run")
    checkpoints = sorted((run / "checkpoints").iterdir())
    assert [int(path.name[5:]) for path in checkpoints] == [8, 12, 16]
    (checkpoints[-1] / name).write_bytes((checkpoints[-1] / name).read_bytes()[:200])
    train_in_process(run, *CONSTANT_RATES, "train.max_steps=20")
    assert "Falling back from step-000000016 to step-000000012" in capsys.readouterr().out
    assert_same_weights(run, uninterrupted)
    assert read_metrics_without_timing(run) == read_metrics_without_timing(uninterrupted)


def test_failed_write_preserves_last_checkpoint(tmp_path, capsys):
    run = train_in_process(tmp_path, *CONSTANT_RATES, "train.max_steps=4")
    before = (run / "last.safetensors").read_bytes()
    arguments = "train", *TINY, *CONSTANT_RATES, "train.max_steps=8", "--run-dir", run
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        message = run_main_expecting_error(capsys, *arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot save step 8" in message and "intact" in message
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["step-000000004"]
    assert (run / "last.safetensors").read_bytes() == before
    train_in_process(run, *CONSTANT_RATES, "train.max_steps=8")
    assert [line["step"] for line in read_metrics(run)] == list(range(1, 9))


def test_non_finite_weights_are_never_saved(tmp_path, monkeypatch):
    def run_faulty_step(self, step, learning_rate, apply=TrainStep.apply_gradients):
        apply(self, step, learning_rate)
        if step == 7:
            self._model.output_bias.data[0] = torch.inf

    monkeypatch.setattr(TrainStep, "apply_gradients", run_faulty_step)
    with pytest.raises(DivergenceError, match="the weights were not finite"):
        train_in_process(tmp_path, *CONSTANT_RATES)
    assert all(value.isfinite().all() for value in load_weights(tmp_path).values())


def limit_memory(free_bytes):
    limit = psutil.Process().memory_info().data + free_bytes
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def test_out_of_memory_is_raised_before_step_1(tmp_path):
    overrides = ["data.max_pairs=null", "train.batch_tokens=10000000"]
    overrides += ["model.width=2048", "model.decoder_layers=1"]
    with pytest.raises(OutOfMemoryError, match=r"out of memory.*train\.accumulation"):
        train_on_ranks(tmp_path, *overrides, set_up=partial(limit_memory, 2 << 30))
    assert not read_metrics(tmp_path)


def test_train_rejects_directory_with_unrelated_weights(tmp_path):
    (tmp_path / "best.safetensors").write_text("someone's weights")
    with pytest.raises(InputError, match=r"not a run, and contains best\.safetensors"):
        train_in_process(tmp_path)


def test_train_rejects_run_without_checkpoint(tmp_path):
    run = shutil.copytree(RUN, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))
    with pytest.raises(InputError, match="weights but no checkpoint"):
        train_in_process(run)


def test_train_rejects_locked_run_directory(tmp_path, capsys):
    with lock_run_directory(tmp_path):
        message = run_main_expecting_error(capsys, "train", *TINY, "--run-dir", tmp_path)
    assert "another job" in message


def test_early_stopping(tmp_path):
    run = train_in_process(
        tmp_path, "train.learning_rate=0", "train.valid_every=2", "train.patience=2"
    )
    assert [line["step"] for line in read_metrics(run, "valid_bleu")] == [2, 4, 6]


def test_ema_weights_are_saved_and_do_not_affect_training(tmp_path, get_shared_run):
    plain = get_shared_run(*CONSTANT_RATES, "train.max_steps=20")
    averaged = train_in_process(
        tmp_path / "mean", *CONSTANT_RATES, "train.max_steps=20", "train.average_steps=9"
    )
    assert [line["loss"] for line in read_metrics(plain)] == [
        line["loss"] for line in read_metrics(averaged)
    ]
    earlier = load_file(plain / "checkpoints/step-000000012/weights.safetensors")["output_bias"]
    last, mean = load_weights(plain)["output_bias"], load_weights(averaged)["output_bias"]
    assert 0 < (mean - last).norm() < (earlier - last).norm() > (mean - earlier).norm()


def test_fine_tuning_starts_from_parent_and_learns_new_pieces(tmp_path):
    sources, targets = generate_pairs(200)
    corpus = write_corpus(tmp_path / "new", sources, [line.replace(".", "!") for line in targets])
    overrides = [f"data.train={corpus}", f"train.init_from={RUN}", "train.max_steps=150"]
    with pytest.raises(InputError, match=r"model\.width was 32 and is now 16"):
        train_in_process(tmp_path / "run", *overrides)
    run = train_in_process(
        tmp_path / "run", *overrides, "model.width=32", "train.learning_rate=0.01"
    )
    assert Run.open(run).tokenizers.digest == Run.open(RUN).tokenizers.digest
    assert read_metrics(run)[0]["loss"] < 2 and Translator(run).translate(sources[:1])[0].endswith(
        "!"
    )


@pytest.fixture(scope="module")
def six_pair_command(tmp_path_factory):
    """The working directory, stdout and stderr of a real process that trains on six pairs."""
    directory, data = tmp_path_factory.mktemp("cwd"), f"data.train={INPUTS / 'clean'}"
    command = [*MT_DIST, "train", data, "--config", "europarl-small", "train.max_steps=2"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GOMP_SPINCOUNT", raising=False)
        env = CPU_ONLY | {"OMP_DISPLAY_ENV": "verbose"}
        return directory, *run_command(command, env=env, cwd=directory)


def test_six_pairs_train_with_options_between_overrides(six_pair_command):
    directory, stdout, _ = six_pair_command
    assert "6 read, 5 kept" in stdout
    assert (directory / "runs/europarl-small/best.safetensors").exists()


def test_openmp_spin_count_is_set_before_torch_loads(six_pair_command):
    assert "GOMP_SPINCOUNT = '1000'" in six_pair_command[2]


def test_trackers_get_scalars_and_samples(tmp_path):
    train_in_process(tmp_path, "train.max_steps=3", "train.log_with=tensorboard")
    events = EventAccumulator(str(tmp_path / "trackers" / tmp_path.name)).Reload()
    assert [event.step for event in events.Scalars("loss")] == [1, 2, 3]
    (hparams_path,) = tmp_path.glob("trackers/*/*/hparams.yml")
    assert "model.width: 16" in hparams_path.read_text()
    (samples,) = events.Tensors("samples/text_summary")
    assert (
        Run.open(tmp_path).read_valid_texts()[0][0].encode() in samples.tensor_proto.string_val[0]
    )
    with pytest.raises(InputError, match="not among the installed trackers"):
        train_in_process(tmp_path, "train.log_with=nothing")


def test_plain_kernels_give_the_losses_of_the_cpu_kernels(tmp_path, capsys):
    runs = [
        train_in_process(tmp_path / name, "train.max_steps=5", f"train.kernels={name}")
        for name in ("plain", "auto")
    ]
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Kernels")]
    assert lines == ["Kernels: plain", "Kernels: fused (CPU)"]
    plain, fused = ([record["loss"] for record in read_metrics(run)] for run in runs)
    assert plain == pytest.approx(fused, rel=1e-5)


def test_training_metrics_report_gradient_norm_padding_memory_and_flops(tmp_path):
    sources, targets = ["a b c", "d"] * 20, ["e", "f g h i j"] * 20  # 4 + 2 and 2 + 6 with EOS
    corpus = write_corpus(tmp_path / "corpus", sources, targets)
    overrides = [f"data.train={corpus}", f"data.valid={corpus}", "data.tokenizer=words"]
    overrides += ["train.batch_pairs=40", "train.max_steps=1", "train.optimizer=adam"]
    run = train_in_process(tmp_path / "run", *overrides, "train.clip_norm=null")
    (record,) = read_metrics(run)
    assert record["padding_fraction"] == pytest.approx(1 - 14 / 20)
    assert 100 < record["peak_memory_mb"] < 10_000

    state = load_file(run / "checkpoints/step-000000001/optimizer.safetensors")
    gradient = torch.cat([x.flatten() / 0.1 for k, x in state.items() if k.startswith("exp_avg/")])
    assert record["grad_norm"] == pytest.approx(gradient.norm().item(), rel=1e-4)

    # Encoder GRU, keys and values; two decoder GRUs, two queries, the projection and 8 classes.
    source_weights = 2 * 3 * 8 * (16 + 8) + 2 * 16 * 16
    target_weights = 3 * 16 * (32 + 48) + 2 * 16 * 16 + 32 * 16 + 8 * 16
    flops = 6 * (120 * source_weights + 160 * target_weights)
    assert record["tflops_per_second"] * record["seconds"] * 1e12 == pytest.approx(flops)


@pytest.mark.parametrize("plugin", ["DeepSpeed", "FSDP"])
def test_accelerate_plugin_that_replaces_ddp_is_rejected(tmp_path, monkeypatch, plugin):
    monkeypatch.setenv(f"ACCELERATE_USE_{plugin.upper()}", "true")
    with pytest.raises(InputError, match=f"enables {plugin}, but mt-dist supports only DDP"):
        train_in_process(tmp_path)


def test_exploding_loss_is_reported_as_divergence(tmp_path):
    overrides = (
        "model.width=128",
        "train.learning_rate=1",
        "train.max_steps=60",
        "train.log_every=50",
    )
    with pytest.raises(DivergenceError, match=r"the loss rose from \d\.\d to \d\d+\.\d by step"):
        train_in_process(tmp_path, *overrides)
    assert not (tmp_path / "best.safetensors").exists()


def test_model_larger_than_memory_is_rejected_before_allocation(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=100 << 20))
    with pytest.raises(OutOfMemoryError, match=r"out of memory.*model\.width"):
        train_in_process(tmp_path, "model.width=1024", "train.max_steps=1")


def test_model_over_resource_limit_is_rejected_before_data_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (2 << 30, 2 << 30))
    with pytest.raises(OutOfMemoryError, match=r"out of memory.*model\.width"):
        train_in_process(tmp_path, "model.width=8192", "data.train=missing")


def test_failed_allocation_of_model_names_its_keys(tmp_path):
    with pytest.raises(OutOfMemoryError, match=r"out of memory.*model\.width"):
        train_on_ranks(tmp_path, "model.width=2560", set_up=partial(limit_memory, 768 << 20))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot initialize CUDA")
def test_gpu_that_torch_cannot_use_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: 1)
    with pytest.raises(
        InputError, match=r"(?s)GPU that torch .* cannot use: .*CUDA_VISIBLE_DEVICES"
    ):
        train_in_process(tmp_path)


def test_signal_during_slow_update_saves_the_completed_ones_at_once(tmp_path, monkeypatch):
    class Killed(Exception):
        pass

    def compute_until_killed(self, pair_indices, step, rate, compute=TrainStep.compute_gradients):
        compute(self, pair_indices, step, rate)
        if step == 5:
            signal.raise_signal(signal.SIGTERM)
            raise Killed

    overrides = ["train.max_steps=9", "train.log_every=3", "train.dropout_epochs=0"]
    uninterrupted = train_in_process(tmp_path / "uninterrupted", *overrides)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(trainer, "SLOW_UPDATE_SECONDS", 0)
        patch.setattr(TrainStep, "compute_gradients", compute_until_killed)
        train_in_process(tmp_path / "run", *overrides)
    assert (tmp_path / "run/checkpoints/step-000000005").exists()
    resumed = train_in_process(tmp_path / "run", *overrides)
    assert_same_weights(resumed, uninterrupted)
    assert read_metrics_without_timing(resumed) == read_metrics_without_timing(uninterrupted)
