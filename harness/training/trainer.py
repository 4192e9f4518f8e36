"""Train a spec. Each epoch depends only on the seed and the state before it."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.compiler.input_checks import check_input
from harness.compiler.passes.balance_delays import balance_delays
from harness.compiler.workload import Workload
from harness.errors import InputError, RunError
from harness.graph import Graph, Network
from harness.graph.schedule import plan_schedule
from harness.nn.channel_means import centred
from harness.nn.cpu.threads import own_threads
from harness.nn.folded_batch_norm import FoldedNetwork, with_blank
from harness.nn.one_step import SettledNetwork
from harness.nn.temporal.steps import IntegerNetwork
from harness.nn.temporal.trainable import TemporalNetwork
from harness.nn.trainer.augmentation import distorted
from harness.nn.trainer.device import repeatable
from harness.nn.trainer.loop import Trainer
from harness.nn.trainer.recipe import Epoch, Recipe
from harness.nn.trainer.seeds import seeded
from harness.options import option
from harness.training.batches import Images
from harness.training.checkpoint import Checkpoint
from harness.training.data import TrainingData, check_augmentation
from harness.training.objective import Model, Objective
from harness.training.recordings import Recordings

CALIBRATION_BATCHES = 20
EVALUATION_BATCH = {"cpu": 64, "cuda": 512}
_MOST_UNSAVED_S = 10
_TIMED_S, _MOST_TIMED_UPDATES = 0.5, 12
_FORWARD_SHARE = 0.5  # Of an update's time, for an exact pass over a batch.


class DivergedError(RunError):
    """The loss stopped being a number."""


@dataclass(frozen=True)
class Trained:
    network: Network
    history: tuple[Epoch, ...]
    inheritance: dict[str, Tensor]


def scores_of(network: Network, samples: Images | Recordings) -> tuple[Tensor, float]:
    """Under the `isolated` protocol, with the largest message in real units."""
    device, is_still = samples.device, isinstance(samples, Images)
    run: Any = SettledNetwork(network, device) if is_still else IntegerNetwork(network)
    scores = [run(inputs) for inputs, _ in samples.in_order(EVALUATION_BATCH[device.type])]
    return torch.cat(scores), float(run.largest_message)


def evaluate(network: Network, samples: Images | Recordings) -> tuple[float, float]:
    """The accuracy, and the largest message."""
    scores, largest_message = scores_of(network, samples)
    return int((scores.argmax(1) == samples.labels).sum()) / len(samples), largest_message


class SpecTrainer(Trainer):
    """Of a graph that has no weights yet."""

    model: Model
    objective: Objective

    def __init__(
        self, graph: Graph, training: Images | Recordings, recipe: Recipe, seed: int
    ) -> None:
        model: Model
        check_augmentation(recipe, training)
        if recipe.per_channel_decays and graph.settles:
            raise InputError(
                f"Only CUBA neurons have decays. Leave out {option('per_channel_decays', True)}."
            )
        if isinstance(training, Images):
            model = FoldedNetwork(graph, seeded(seed)).to(training.device)
        elif graph.settles and recipe.thrift and recipe.thrift.learn_thresholds:
            raise InputError(
                "On recordings, only CUBA neurons learn their thresholds. Leave out "
                f"{option('learn_thresholds', True)}, and raise the spec's `threshold` for fewer "
                "messages."
            )
        else:
            first, _ = next(training.in_order(EVALUATION_BATCH["cpu"]))
            model = TemporalNetwork(
                graph, seeded(seed), first, per_channel_decays=recipe.per_channel_decays
            )
        super().__init__(model, self._objective(model, recipe), training, recipe, seed)

    def _objective(self, model: Model, recipe: Recipe) -> Objective:
        return Objective(model, recipe)

    def inheritance(self) -> dict[str, Tensor]:
        """What a later training can start from."""
        return dict(self.model.state_dict())

    def _narrowed(self, network: Network) -> Network:
        return network

    def batches(self, epoch: int) -> Iterator[tuple[Any, Tensor, Tensor]]:
        generator, classes = seeded(self.seed, epoch, 1), self.model.graph.layers[-1].neurons
        for inputs, labels, numbers in super().batches(epoch):
            if strength := self.recipe.distortion:
                answers = labels if labels.dim() > 1 else functional.one_hot(labels, classes)
                inputs, labels = distorted(inputs, answers.float(), strength, generator)
            yield inputs, labels, numbers

    def threads(self) -> AbstractContextManager[None]:
        is_tiled = isinstance(self.model, FoldedNetwork) and self.model.is_tiled(self.precision)
        return own_threads() if is_tiled else nullcontext()

    def export(self) -> Network:
        if isinstance(self.model, TemporalNetwork):  # Its synapses took their step in training.
            return self._narrowed(self.model.export())
        assert isinstance(self.training, Images)
        whole = islice(
            self.training.in_order(self.recipe.batch_size), self.training.batch_count(self.recipe)
        )
        batches = [inputs for inputs, _ in islice(cycle(whole), CALIBRATION_BATCHES)]
        rounded = [inputs.to(self.precision) for inputs in batches]
        with self.threads():
            network = self._narrowed(self.model.export(rounded, self.training.input_gain))
        return centred(balance_delays(network), list(map(with_blank, batches)))


NewTrainer = Callable[[Graph, Images | Recordings, Recipe, int], SpecTrainer]


def train_graph(
    graph: Graph,
    data: TrainingData,
    recipe: Recipe,
    seed: int,
    checkpoint: Checkpoint,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    new_trainer: NewTrainer = SpecTrainer,
) -> Trained:
    """Train to the last epoch, going on from `checkpoint` if it exists."""
    with repeatable():
        trainer = new_trainer(graph, data.training, recipe, seed)
        if data.is_temporal:  # What the closing profile would refuse is refused now.
            untrained, samples = trainer.export(), data.validation_samples
            schedule = plan_schedule(untrained, samples.series_steps)
            are_events = samples.encoding is not None and samples.encoding.kind == "events"
            if are_events and untrained.takes_spikes:  # Those of one step become one spike.
                counts = samples.read
                samples = replace(samples, read=lambda start, stop: np.sign(counts(start, stop)))
            check_input(Workload.of(replace(untrained, name="The spec"), samples, schedule), False)
        history = checkpoint.load(trainer.state())
        for done in history:
            on_epoch(done)
        network, saved_s = None, time.perf_counter()
        for epoch in range(len(history) + 1, recipe.epochs + 1):
            started_s = time.perf_counter()
            trainer.objective.limit_potentials([done.largest_message or 0 for done in history])
            loss = trainer.run_epoch(epoch - 1)
            # A compiled neuron takes a NaN for silence, so the loss alone may not show it.
            if not (
                np.isfinite(loss) and all(p.isfinite().all() for p in trainer.model.parameters())
            ):
                raise DivergedError(
                    f"Training diverged in epoch {epoch}. Try another {option('seed')}."
                )
            accuracy = largest_message = None
            if recipe.validates_after(epoch):
                network = trainer.export()
                accuracy, largest_message = evaluate(network, data.validation)
            history.append(
                Epoch(
                    epoch=epoch,
                    loss=loss,
                    validation_accuracy=accuracy,
                    largest_message=largest_message,
                    duration_s=time.perf_counter() - started_s,
                )
            )
            if accuracy is not None or time.perf_counter() - saved_s > _MOST_UNSAVED_S:
                checkpoint.save(trainer.state(), history)
                saved_s = time.perf_counter()
            on_epoch(history[-1])
        return Trained(network or trainer.export(), tuple(history), trainer.inheritance())


def time_update_s(
    graph: Graph, data: TrainingData, recipe: Recipe, new_trainer: NewTrainer = SpecTrainer
) -> float:
    """Of a throwaway model. The first updates are slower, and one may be disturbed."""
    steps = data.training.epoch_steps(recipe := recipe.model_copy(update={"updates": None}))
    with repeatable():
        trainer = new_trainer(graph, data.training, recipe, 0)

        def timed_s(count: int) -> float:
            started_s = time.perf_counter()
            trainer.run_epoch(0, batch_limit=count)
            return (time.perf_counter() - started_s) / min(count, steps)

        timed_s(2)
        count = min(max(round(_TIMED_S / timed_s(1)), 2), _MOST_TIMED_UPDATES)
        return min(timed_s(count) for _ in range(2))


def validation_updates(data: TrainingData, recipe: Recipe) -> float:
    """How many take as long as an export and its validation."""
    calibration = 2 * CALIBRATION_BATCHES * isinstance(data.training, Images)
    return (calibration + len(data.validation) / recipe.batch_size) * _FORWARD_SHARE


def estimate_epoch_s(graph: Graph, data: TrainingData, recipe: Recipe) -> float:
    validated = sum(map(recipe.validates_after, range(1, recipe.epochs + 1))) / recipe.epochs
    updates = data.training.epoch_steps(recipe) + validated * validation_updates(data, recipe)
    return updates * time_update_s(graph, data, recipe)
