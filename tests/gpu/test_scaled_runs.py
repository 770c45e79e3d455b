"""A run scales to the GPUs that it starts on, and keeps those values when it resumes."""

from gpu_helpers import needs_two_gpus
from processes import train_on_ranks

from mt_dist.storage.run import Run
from mt_dist.training import batch_scaling


def allow_scaling_of_tiny_runs():
    batch_scaling.BATCH_KEYS, batch_scaling.MIN_UPDATE_COUNT = set(), 1


def train_and_read_schedule(run_directory, step_count, device, world_size):
    overrides = "train.kernels=plain", f"train.max_steps={step_count}"
    options = {"device": device, "world_size": world_size, "set_up": allow_scaling_of_tiny_runs}
    train_on_ranks(run_directory, *overrides, **options)
    config = Run.open(run_directory).config.train
    return config.learning_rate, config.warmup_steps


@needs_two_gpus
def test_scaled_values_are_stored_and_kept_on_any_number_of_ranks(tmp_path):
    for step_count, world_size in enumerate([2, 1], start=1):
        assert train_and_read_schedule(tmp_path, step_count, "cuda", world_size) == (0.0057, 21)


def test_cpu_ranks_do_not_scale(tmp_path):
    assert train_and_read_schedule(tmp_path, 1, "cpu", world_size=2) == (0.004, 30)
