"""One run of the trainer on a compiled network, which may also thin it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.compiler.tuning.examples import Examples
from harness.compiler.tuning.lessons import Lesson
from harness.compiler.workload import Workload
from harness.errors import InputError
from harness.graph import Network
from harness.graph.schedule import answer_unit
from harness.nn.pruning import LayerPrice
from harness.nn.temporal.steps import Series
from harness.nn.trainer.device import repeatable, training_precision
from harness.nn.trainer.loop import Trainer
from harness.nn.trainer.recipe import Recipe
from harness.nn.trainer.seeds import seeded
from harness.nn.tunable.grids import FULL_BITS, is_trained
from harness.nn.tunable.layers import WeightRules
from harness.nn.tunable.network import TunableNetwork

# Shares of the run. The worth of each weight is first watched, and the end is left to recover in.
_FIRST_CUT, _LAST_CUT, _CUTS = 0.05, 0.55, 25


@dataclass(frozen=True)
class Thinning:
    prices: Sequence[LayerPrice]
    saving_j: float
    """To be reached by pruning, as far as less activity does not."""
    loss_per_j: float
    """The weight of the energy in the loss."""
    most_loss_per_j: float = math.inf
    """A part that would lose more stays, even if the saving is then not reached."""


@dataclass(frozen=True)
class Tuning:
    recipe: Recipe
    share_done: Callable[[int], float]
    """It gets the number of steps taken, and may also look at a clock."""
    device: torch.device
    seeds: Sequence[int] = (0,)
    thinning: Thinning | None = None
    weight_bits: int = FULL_BITS
    keeps_zeros: bool = False
    keeps_decoder: bool = False
    """Otherwise its gain is learned too."""


class Tuned(NamedTuple):
    network: Network
    by_weights_j: float = 0
    by_channels_j: float = 0
    """What pruning each saved, at the prices of the thinning."""


class _Objective:
    limit, is_ramped = 0.0, True

    def __init__(
        self, model: TunableNetwork, workload: Workload, lesson: Lesson, thinning: Thinning | None
    ) -> None:
        self._model, self._lesson, self._thinning = model, lesson, thinning
        device, decoder = lesson.wanted.device, workload.deployment.decoder
        self._precision, schedule = training_precision(device), workload.schedule
        unit, self._steps_power = answer_unit(workload.network, schedule), int(decoder.steps_power)
        if schedule.readout == "count":  # Each sample's own steps make its count a rate.
            unit, self._steps_power = unit * schedule.answer_steps, decoder.steps_power - 1
        self._gain = unit * torch.tensor(decoder.gain, device=device)
        self._offset = torch.tensor(decoder.offset, device=device)
        self.pruner = model.pruner(thinning.prices) if thinning else None
        self._cuts, self._first_energy_j = 0, 0.0

    def __call__(self, series: Series, rows: Tensor) -> tuple[Tensor, Tensor]:
        self._model.limit_lengths()
        self._batch_size = len(rows)
        run = self._model(series, self._precision)
        by_steps = run.answer_steps[:, None].float() ** self._steps_power
        outputs = self._model.answers(run) * by_steps * self._gain + self._offset
        errors = self._lesson.errors(outputs, rows)
        loss = errors.mean() + run.range_penalty
        if self.pruner and self._thinning:
            loss = loss + self._thinning.loss_per_j * self.pruner.see(run.activity)
            self._first_energy_j = self._first_energy_j or self.pruner.energy_j
        return loss, errors.detach()

    def ramp_sparsity(self, share_done: float) -> None:
        """Fastest at first (Zhu and Gupta 2017, arXiv 1710.01878)."""
        along = min((share_done - _FIRST_CUT) / (_LAST_CUT - _FIRST_CUT), 1)
        is_due = along * _CUTS >= self._cuts + 1 and self._first_energy_j > 0
        if not (self.pruner and self._thinning and self._thinning.saving_j and is_due):
            return
        self._cuts = int(along * _CUTS)
        goal_j = self._first_energy_j - self._thinning.saving_j * (1 - (1 - along) ** 3)
        saving_j = self.pruner.energy_j - goal_j
        self.pruner.prune(saving_j, self._thinning.most_loss_per_j, self._batch_size)


def check_tunable(workload: Workload) -> None:
    network = workload.network
    if any(layer.neuron.is_complex for layer in network.layers):
        raise InputError(f"{network.name} has resonators, which the harness cannot train.")
    if network.looped_sources:
        raise InputError(
            f"{network.name} feeds back from a later layer, which the harness cannot train."
        )
    if not any(is_trained(layer, s) for layer in network.layers for s in layer.synapses):
        raise InputError(f"{network.name} has no weights to train.")
    if workload.schedule.reads_trace and workload.samples.lengths is not None:
        raise InputError(
            f"{network.name} answers at every step. To train it, give recordings of one length."
        )


def tuned(workload: Workload, lesson: Lesson, tuning: Tuning) -> Tuned:
    """`workload` is isolated, and holds the training samples."""
    examples, recipe = Examples(workload, len(lesson.wanted), tuning.device), tuning.recipe
    with repeatable(), torch.enable_grad():
        generator = seeded(*tuning.seeds)
        first = examples.series(np.arange(min(len(examples), recipe.batch_size)), recipe, generator)
        rules = WeightRules(tuning.weight_bits, tuning.keeps_zeros)
        model = TunableNetwork(workload.network, workload.schedule, first, rules, generator)
        model.output_exponent.requires_grad_(not tuning.keeps_decoder)
        objective = _Objective(model, workload, lesson.to(tuning.device), tuning.thinning)
        trainer = Trainer(model, objective, examples, recipe, generator.initial_seed())
        trainer.run_until(tuning.share_done)
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        return Tuned(workload.network)  # Training diverged, and so gained nothing.
    network = model.export()
    if not tuning.keeps_decoder:
        decoder = workload.deployment.decoder.times(float(model.output_exponent.detach().exp()))
        network = replace(network, defaults=network.defaults.but(decoder=decoder))
    if not (pruner := objective.pruner):
        return Tuned(network)
    return Tuned(pruner.narrowed(network), pruner.by_weights_j, pruner.by_channels_j)
