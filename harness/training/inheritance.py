"""Training that goes on from another network's weights, and may thin it for the chip's energy."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from harness.errors import InputError
from harness.graph import Graph, Network
from harness.nn.activity import Outcome
from harness.nn.one_step import weighted
from harness.nn.pruning import LayerPrice, Place, Pruner
from harness.nn.trainer.recipe import Descent, Recipe
from harness.training.batches import Images
from harness.training.checkpoint import Checkpoint
from harness.training.distillation import TEACHER_SHARE
from harness.training.objective import Model, Objective
from harness.training.recordings import Recordings
from harness.training.trainer import SpecTrainer

# Shares of the run. The worth of each weight is first watched, and the end is left to recover in.
_FIRST_CUT, _LAST_CUT = 0.03, 0.55
_FULL_PENALTY = 0.2
_MOST_SAVED_SHARE = 0.85  # Of what can be thinned. A goal beyond that would leave no network.
_MOST_LOSS_PER_SAVING = 3.0  # A part that would lose more stays, and the goal is then missed.
_PRUNER = "pruner."


class Ancestors(NamedTuple):
    """Their files of float weights."""

    parent: Path
    teacher: Path | None = None


def _inherit(state: Mapping[str, Tensor], path: Path) -> None:
    if not path.exists():
        raise InputError(
            f"{path} is missing, and the next network goes on from it. Restore it, or search in a "
            "new folder."
        )
    with Checkpoint(path).opened() as stored:
        for name, tensor in state.items():
            if name in stored or not name.startswith(_PRUNER):  # A first network had no pruner.
                tensor.copy_(torch.from_numpy(stored[name]))


class _Masked(NamedTuple):
    weight: Tensor
    kept: Tensor


def _masked_weights(model: Model) -> dict[Place, _Masked]:
    layers, found = model.graph.layers, {}
    for position, weights in enumerate(model.layer_weights, int(model.graph.has_input_neurons)):
        for connection, weight in zip(weighted(layers[position]), weights, strict=True):
            number = layers[position].connections.index(connection)
            found[position, number] = masked = _Masked(weight, torch.ones_like(weight))
            weight.register_hook(masked.kept.mul)
    return found


class _ThinningObjective(Objective):
    def __init__(
        self, model: Model, recipe: Recipe, descent: Descent, teacher: Model | None
    ) -> None:
        self._descent, self._teacher, self._masked = descent, teacher, _masked_weights(model)
        super().__init__(model, recipe)
        self.pruner = Pruner(
            model.graph, self._masked, [LayerPrice(*own) for own in descent.prices_j]
        )
        self.first_energy_j, self._penalty = model.output_weight.new_zeros(2)
        self.is_ramped = True

    @torch.no_grad()
    def clear_pruned(self) -> None:
        """Muon moves every weight, also one with no gradient."""
        for weight, kept in self._masked.values():
            weight.mul_(kept)

    def _error(self, inputs: Any, scores: Tensor, labels: Tensor) -> Tensor:
        error = super()._error(inputs, scores, labels)
        if self._teacher is None:
            return error
        with torch.no_grad():
            taught = self._teacher.outcome(inputs).scores.softmax(1)
        return error.lerp(functional.cross_entropy(scores, taught), TEACHER_SHARE)

    def _energy_penalty(self, outcome: Outcome) -> Tensor:
        energy_j = self.pruner.see(outcome.messages)
        return super()._energy_penalty(outcome) + self._penalty * energy_j

    def ramp_sparsity(self, share_done: float) -> None:
        """The goal falls fastest at first."""
        super().ramp_sparsity(share_done)
        descent, along = self._descent, (share_done - _FIRST_CUT) / (_LAST_CUT - _FIRST_CUT)
        if along <= 0:
            return
        if not self.first_energy_j:
            self.first_energy_j.fill_(self.pruner.energy_j)
        first_j, share = float(self.first_energy_j), 1 - (1 - min(along, 1)) ** 2
        whole_j = descent.parent_energy_j * descent.energy_share**share
        self._penalty.fill_(descent.loss_per_saving * min(share_done / _FULL_PENALTY, 1) / whole_j)
        if descent.energy_share < 1 and share_done < _LAST_CUT + _FIRST_CUT:
            saved_j = min(descent.parent_energy_j - whole_j, _MOST_SAVED_SHARE * first_j)
            most_loss_per_j = _MOST_LOSS_PER_SAVING / whole_j
            self.pruner.prune(
                self.pruner.energy_j - (first_j - saved_j), most_loss_per_j, self._recipe.batch_size
            )
            self.clear_pruned()

    def limit_potentials(self, largest_messages: Sequence[float]) -> None:
        super().limit_potentials([*self._descent.largest_messages, *largest_messages])


class HeirTrainer(SpecTrainer):
    objective: _ThinningObjective

    def __init__(
        self,
        graph: Graph,
        training: Images | Recordings,
        recipe: Recipe,
        seed: int,
        descent: Descent,
        ancestors: Ancestors,
    ) -> None:
        self._descent, self._ancestors = descent, ancestors
        super().__init__(graph, training, recipe, seed)
        _inherit(self.inheritance(), ancestors.parent)

    def _objective(self, model: Model, recipe: Recipe) -> Objective:
        teacher = None
        if self._ancestors.teacher:
            teacher = copy.deepcopy(model).eval()
            Objective(teacher, recipe)  # It adds what the recipe's sparsity stores.
            _inherit(teacher.state_dict(), self._ancestors.teacher)
        return _ThinningObjective(model, recipe, self._descent, teacher)

    def inheritance(self) -> dict[str, Tensor]:
        pruned = self.objective.pruner.state()
        return super().inheritance() | {_PRUNER + name: held for name, held in pruned.items()}

    def state(self) -> dict[str, Tensor]:
        first = {"first_energy_j": self.objective.first_energy_j}
        return super().state() | self.inheritance() | first

    def _step(self, *batch: Any) -> None:
        super()._step(*batch)
        self.objective.clear_pruned()

    def _narrowed(self, network: Network) -> Network:
        return self.objective.pruner.narrowed(network)
