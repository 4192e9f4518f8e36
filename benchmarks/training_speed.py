"""An update's time on the shipped specs, beside PyTorch's own kernels and the CPU's matrix rate.

python -m benchmarks.training_speed [SPEC]...
"""

import sys
import timeit
from unittest.mock import patch

import torch

from harness.nn.cpu import threads
from harness.nn.trainer.device import keep_freed_memory
from harness.nn.trainer.recipe import RECIPES
from harness.training.batches import Images
from harness.training.data import PIXEL_GAIN
from harness.training.spec import Spec
from harness.training.spec_files import changed, read_toml
from harness.training.trainer import SpecTrainer

RECIPE = changed(RECIPES["cpu"], batch_size=128)
UPDATES, REPEATS, SIDE = 5, 3, 2048


def update_s(trainer: SpecTrainer) -> float:
    times_s = timeit.repeat(lambda: trainer.run_epoch(0, UPDATES), number=1, repeat=1 + REPEATS)
    return min(times_s) / UPDATES


def main(*names: str) -> None:
    keep_freed_memory()
    matrix = torch.randn(SIDE, SIDE)
    rate = 2 * SIDE**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10))
    print(f"{torch.get_num_threads()} threads multiply matrices at {rate / 1e9:.0f} GFLOP/s")
    count = UPDATES * RECIPE.batch_size
    levels = torch.randint(33, (count, 3, 32, 32), dtype=torch.int8)
    images = Images(levels, torch.randint(10, (count,)), PIXEL_GAIN)
    for name in names or ("model-b-lean", "model-b", "model-a-best", "model-a"):
        graph = read_toml(Spec, name).graph(3, 10)
        trainer = SpecTrainer(graph, images, RECIPE, 0)
        ours_s = update_s(trainer)
        with patch.object(threads, "MOST_THREADS", 0):
            pytorchs_s = update_s(trainer)
        # A multiply-add is two operations, and an update does each three times.
        floor_s = 6 * graph.multiply_adds * RECIPE.batch_size / rate
        print(
            f"{name:<14}{graph.multiply_adds / 1e6:5.0f}M multiply-adds {ours_s * 1e3:6.0f} ms, "
            f"PyTorch's kernels {pytorchs_s * 1e3:5.0f} ms, plain products {floor_s * 1e3:5.0f} ms"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
