"""Pareto search beside random search with the same CPU time, over three seeds.

    python -m benchmarks.pareto_against_random FOLDER [PROCESSES]

Every search gets the same 10,000 CIFAR-10 training images and one thread. Random search trains
one random network of the space after another, either briefly or for long. Fronts are chosen on each
search's own validation images, and judged on 5,000 other training images. Finished runs are kept
in FOLDER.
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import harness
from harness.datasets import load_samples
from harness.nn.trainer.device import keep_freed_memory
from harness.nn.trainer.recipe import RECIPES, Recipe
from harness.search.spaces.space import Space
from harness.search.strategies.pareto_fronts import fronts
from harness.training.data import load_training_data
from harness.training.job import TrainingJob, train
from harness.training.presets import PRESETS
from harness.training.spec_files import changed, read_toml

IMAGES, JUDGED_IMAGES, SEEDS, TIME_S = 10_000, 5000, (1, 2, 3), 360
RANDOM_RECIPES = {
    "random, 8 epochs": changed(RECIPES["cpu"], epochs=8),
    "random, 24 epochs": changed(RECIPES["cpu"], epochs=24, distortion=0.5),
}


class Trained(NamedTuple):
    validation_accuracy: float
    accuracy: float
    energy_j: float


def judged(network: harness.Network, folder: Path) -> Trained:
    workload = harness.WorkloadOptions(
        data=folder / "judged.npz", samples=JUDGED_IMAGES, mapping="balanced"
    )
    metrics = harness.profile(network, "loihi2-sim", workload)[0].metrics
    validation_accuracy = network.metadata["training"]["validation_accuracy"]
    return Trained(validation_accuracy, metrics["accuracy"].value, metrics["energy_j"].value)


def pareto_search(images: Path, out: Path, seed: int) -> list[harness.Network]:
    result = harness.search(images, pareto=True, time_s=TIME_S, seed=seed, device="cpu", out=out)
    return [harness.read_net(out / member.network) for member in result.front]


def random_search(images: Path, out: Path, seed: int, recipe: Recipe) -> Iterator[harness.Network]:
    """It may finish the network that it is on."""
    space = changed(read_toml(Space, "stages"), width=PRESETS["cpu"].width)
    end_s, data = time.process_time() + TIME_S, load_training_data(images, space.input_size)
    for number, cells in enumerate(space.sample(seed)):
        if time.process_time() > end_s:
            return
        job = TrainingJob(spec=space.spec(cells), preset="cpu", recipe=recipe, seed=seed)
        yield train(job, data, out / f"{number}.net")


def run(folder: Path, seed: int, name: str) -> tuple[float, list[Trained]]:
    """With its CPU time."""
    keep_freed_memory()
    torch.set_num_threads(1)
    out, kept = folder / f"{seed} {name}", folder / f"{seed} {name}.json"
    if not kept.exists():
        shutil.rmtree(out, ignore_errors=True)  # A resumed run would count too little time.
        started_s, given = time.process_time(), (folder / "images.npz", out, seed)
        recipe = RANDOM_RECIPES.get(name)
        networks = list(random_search(*given, recipe) if recipe else pareto_search(*given))
        cpu_s = time.process_time() - started_s
        kept.write_text(json.dumps([cpu_s, [judged(network, folder) for network in networks]]))
    cpu_s, trained = json.loads(kept.read_text())
    return cpu_s, [Trained(*each) for each in trained]


def offered(trained: list[Trained], energies_j: np.ndarray) -> np.ndarray:
    """The accuracy of the network that validated best within each energy."""
    front = next(fronts(trained, lambda each: (each.validation_accuracy, each.energy_j)))
    places = np.searchsorted([each.energy_j for each in front], energies_j, side="right")
    return np.array([np.nan, *(each.accuracy for each in front)])[places]


def main(name: str, processes: str = "1") -> None:
    folder, samples = Path(name), load_samples("cifar10", "train")
    folder.mkdir(parents=True, exist_ok=True)
    for part, chosen in {"images": slice(IMAGES), "judged": slice(-JUDGED_IMAGES, None)}.items():
        np.savez(folder / part, images=samples.values[chosen], labels=samples.labels[chosen])
    runs = list(product(SEEDS, ["pareto", *RANDOM_RECIPES]))
    with ProcessPoolExecutor(int(processes), get_context("spawn")) as pool:
        found = dict(
            zip(runs, pool.map(run, [folder] * len(runs), *zip(*runs, strict=True)), strict=True)
        )
    highest_j = max(each.energy_j for _, trained in found.values() for each in trained)
    print("Each pair is of Pareto search and of random search. The shared area is the mean")
    print("accuracy on offer, from the lowest energy that both reach to the highest of any run.")
    for rival in RANDOM_RECIPES:
        rows = []
        for seed in SEEDS:
            sides = found[seed, "pareto"], found[seed, rival]
            lowest_j = [min(each.energy_j for each in trained) for _, trained in sides]
            shared_j = np.geomspace(max(lowest_j), highest_j, 1000)
            offers = [100 * offered(trained, shared_j) for _, trained in sides]
            figures = [cpu_s for cpu_s, _ in sides], [len(trained) for _, trained in sides]
            figures += (
                [o.mean() for o in offers],
                [o[-1] for o in offers],
                np.multiply(lowest_j, 1e6),
            )
            rows.append(np.array(figures))
        print(f"Against {rival}: CPU s, networks, shared area %, best accuracy %, lowest uJ")
        for label, row in zip([*SEEDS, "Mean"], [*rows, np.mean(rows, axis=0)], strict=True):
            print(f"{label!s:5}", "   ".join(f"{ours:6.1f} {theirs:6.1f}" for ours, theirs in row))


if __name__ == "__main__":
    main(*sys.argv[1:])
