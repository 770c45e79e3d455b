"""Target tokens per second of the training step alone: the upper bound for the whole command."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import add_config_arguments, create_parser
from mt_dist.config import Config, load_config
from mt_dist.data.batch_sampler import plan_epoch
from mt_dist.data.prepare import prepare
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.hardware import set_up_hardware
from mt_dist.training.initialization import create_model
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.optim.schedule import compute_dropout_rate, compute_learning_rate
from mt_dist.training.step.base import StepComponents
from mt_dist.training.step.selection import create_train_step

WARMUP_STEPS = 10

type Update = Callable[[np.ndarray], None]  # takes the pair indices of one update


class BareLoop:
    def __init__(self, config: Config, work_directory: Path) -> None:
        self.config, self.hardware = config.train, set_up_hardware(config.train)
        self.data = prepare(config.data)
        self.context = DistributedContext(config.train, work_directory, self.hardware)
        self.model = create_model(config, self.data).to(self.context.device)
        optimizer = Optimizer(self.model, config.train, self.hardware.dtype)
        components = StepComponents(
            self.model, optimizer, self.data.train, config.train, self.context, self.hardware.dtype
        )
        self.plan, self.step = plan_epoch(self.data.train, config.train, epoch=1), 0
        self.train_step = create_train_step(components, self.data, config, self.plan)

    def run_update(self, pair_indices: np.ndarray) -> None:
        learning_rate = compute_learning_rate(self.step + 1, 0.0, self.config)
        dropout_rate = compute_dropout_rate(1, self.config)
        self.train_step.compute_gradients(pair_indices, self.step, dropout_rate)
        self.train_step.apply_gradients(self.step, learning_rate)
        self.step += 1

    def measure_seconds(self, update: Update, steps: range) -> float:
        start = time.perf_counter()
        for step in steps:
            update(self.plan[step % len(self.plan)])
        if self.hardware.is_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def measure_tokens_per_second(self, update: Update, step_count: int) -> float:
        self.measure_seconds(update, range(WARMUP_STEPS))
        steps = range(WARMUP_STEPS, WARMUP_STEPS + step_count)
        lengths = self.data.train.target.lengths
        token_count = sum(int(lengths[self.plan[step % len(self.plan)]].sum()) for step in steps)
        return token_count / self.measure_seconds(update, steps)


def main() -> None:
    parser = create_parser(__doc__)
    add_config_arguments(parser, "europarl-small")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_intermixed_args()
    loop = BareLoop(load_config(options.config, options.overrides), options.work)
    speed = loop.measure_tokens_per_second(loop.run_update, options.steps)
    if loop.context.is_main:
        print(f"Target tokens per second: {speed:.0f}")


if __name__ == "__main__":
    main()
