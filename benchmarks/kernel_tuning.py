"""Time the tile sizes of the Triton kernels on a GPU, at the shapes of one update.

Each figure is the forward and backward pass of one operation in microseconds, as a CUDA graph,
with one kernel's config replaced. The first row of a table is the config in use.
"""

import argparse
import multiprocessing
from collections.abc import Callable
from functools import partial
from importlib import import_module
from unittest import mock

import torch
from triton.runtime.errors import OutOfResources

from benchmarks.measure import print_table
from mt_dist.training.step.cuda_graphs import GraphCache

LENGTHS = (16, 28, 40, 60, 100)
REPLAY_COUNT = 5
# BLOCK_B, BLOCK_H, BLOCK_K, warps, stages
GRU_TILES = [
    *((64, 16, 64, 4, 4), (64, 16, 128, 4, 4), (64, 32, 64, 4, 3), (64, 32, 64, 4, 8)),
    *((64, 32, 128, 4, 3), (64, 32, 128, 4, 4), (64, 32, 128, 4, 6), (64, 32, 256, 4, 3)),
    *((64, 32, 128, 8, 4), (64, 64, 64, 4, 4), (64, 64, 128, 8, 3), (128, 32, 64, 8, 4)),
    *((32, 32, 128, 4, 4), (32, 32, 64, 4, 4), (32, 64, 128, 4, 3), (16, 32, 128, 4, 3)),
]
# BLOCK_T, BLOCK_S, warps, stages
ATTENTION_TILES = [
    *((64, 64, 8, 1), (64, 32, 4, 1), (32, 64, 4, 1), (32, 32, 4, 1), (32, 32, 2, 1)),
    *((16, 32, 2, 1), (16, 32, 1, 1), (16, 64, 4, 1), (16, 16, 1, 1), (32, 16, 2, 1)),
]


def create_operand(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return (torch.randn(shape, dtype=dtype, device="cuda") / 16).requires_grad_()


def build_pass(function: Callable, operands: list[torch.Tensor], *others) -> Callable[[], None]:
    def run_pass() -> None:
        outputs = function(*operands, *others)
        torch.autograd.grad(outputs, operands, outputs)

    return run_pass


def build_gru_pass(direction_count: int, width: int, row_count: int, length: int) -> Callable:
    size = width // direction_count
    operands = [
        create_operand(row_count, length, 3 * width),
        create_operand(direction_count, 3 * size, size),
        create_operand(3 * width, dtype=torch.float32),
    ]
    lengths = torch.full((row_count,), length, device="cuda")
    return build_pass(gru._Recurrence.apply, operands, lengths)


def build_attention_pass(width: int, row_count: int, length: int) -> Callable:
    operands = [create_operand(row_count, length, width) for _ in range(3)]
    operands.append(torch.ones(3, width // 64, device="cuda", requires_grad=True))
    lengths = torch.full((row_count,), length, device="cuda")
    return build_pass(attention._Attention.apply, operands, lengths)


gru, attention = (import_module(f"mt_dist.kernels.cuda.{name}") for name in ("gru", "attention"))
KERNELS = {
    f"{name}, {direction}": (build, getattr(module, f"{direction.upper()}_CONFIG"), tiles)
    for name, build, module, tiles in [
        ("encoder GRU", partial(build_gru_pass, 2), gru, GRU_TILES),
        ("decoder GRU", partial(build_gru_pass, 1), gru, GRU_TILES),
        ("attention", build_attention_pass, attention, ATTENTION_TILES),
    ]
    for direction in ("forward", "backward")
}


def measure_microseconds(function: Callable[[], None]) -> float:
    graphs = GraphCache()
    with graphs.warm_up():
        function()
    graphs.run(None, function)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(REPLAY_COUNT):
        graphs.run(None, function)
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end) / REPLAY_COUNT


def measure_tile(name: str, tile: tuple, width: int, batch_tokens: int, lengths=LENGTHS) -> list:
    build, config, _ = KERNELS[name]
    with mock.patch.dict(config, zip(config, tile, strict=True)):
        try:
            passes = (build(width, batch_tokens // length, length) for length in lengths)
            return [round(measure_microseconds(function)) for function in passes]
        except OutOfResources:
            return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--batch-tokens", type=int, default=16000)
    parser.add_argument("--compile-only", action="store_true", help="fill Triton's cache")
    options = parser.parse_args()
    tiles = {name: [tuple(config.values()), *x] for name, (_, config, x) in KERNELS.items()}
    if options.compile_only:
        tasks = [(name, tile, options.width, 64, [4]) for name in tiles for tile in tiles[name]]
        with multiprocessing.get_context("spawn").Pool(8) as pool:
            pool.starmap(measure_tile, tasks, chunksize=1)
        return
    for name, candidates in tiles.items():
        rows = [
            [x, *measure_tile(name, x, options.width, options.batch_tokens)] for x in candidates
        ]
        print_table([name, *(f"Length {length}" for length in LENGTHS)], rows)


if __name__ == "__main__":
    main()
