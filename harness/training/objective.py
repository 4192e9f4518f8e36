"""What training minimises: errors, values beyond the chip's ranges, and on request energy."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.nn.activity import Outcome
from harness.nn.arithmetic import RANGE_PENALTY
from harness.nn.folded_batch_norm import FoldedNetwork
from harness.nn.temporal.trainable import TemporalNetwork
from harness.nn.trainer.recipe import Recipe, Sparsity

Model = FoldedNetwork | TemporalNetwork
# A message holds less than 8 and the output's state less than 32. The gap is for unseen images.
POTENTIAL_LIMIT = 4.0
OUTPUT_LIMIT = 20.0
CLOSE_CALL = 6.5
# Shares of the run. The network first learns freely, and has the end to recover.
RAMP_START, RAMP_END = 0.05, 0.5


class Objective:
    """It gives `model` the cutoffs and learned thresholds that the recipe asks for."""

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self._model, self._recipe = model, recipe
        self._sparsity = sparsity = recipe.thrift or Sparsity()
        self._strength = model.output_weight.new_zeros(())
        # A layer pays for its share of all neurons, and of all the synapses that they feed.
        graph, hidden = model.graph.without_input_neurons(), range(len(model.hidden))
        neurons = _shares([graph.layers[position].neurons for position in hidden])
        synapses = _shares(
            [
                sum(c.synapse.fan_in * graph.layers[reader].neurons for reader, c in readers)
                for readers in map(graph.readers.__getitem__, hidden)
            ]
        )
        self._prices = [
            sparsity.spike_penalty * of_neurons + sparsity.synop_penalty * of_synapses
            for of_neurons, of_synapses in zip(neurons, synapses, strict=True)
        ]
        # The first layer has few weights, and each is the only path from its pixel.
        self._pruned = model.hidden[1:] if sparsity.prune else []
        for layer in self._pruned:
            layer.cutoff = self._strength.clone()
        for layer in model.hidden if sparsity.learn_thresholds else ():
            layer.threshold_exponent = nn.Parameter(self._strength.clone())
        self.is_ramped = bool(recipe.thrift)
        self.limit_potentials([])

    def __call__(self, inputs: Any, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and each sample's cross-entropy.

        The penalty on hidden potentials is in the neurons' own backward pass.
        """
        outcome = self._model.outcome(inputs)
        scores = outcome.scores
        excess = functional.softshrink(scores, OUTPUT_LIMIT).square().sum(1).mean()
        error = self._error(inputs, scores, labels)
        loss = error + RANGE_PENALTY / 2 * excess + self._energy_penalty(outcome)
        return loss, functional.cross_entropy(scores.detach(), labels, reduction="none")

    def _error(self, inputs: Any, scores: Tensor, labels: Tensor) -> Tensor:
        smoothing = self._recipe.label_smoothing
        return functional.cross_entropy(scores, labels, label_smoothing=smoothing)

    def _energy_penalty(self, outcome: Outcome) -> Tensor:
        priced = (price * outcome.activity(n) for n, price in enumerate(self._prices) if price)
        return self._strength * sum(priced)

    def ramp_sparsity(self, share_done: float) -> None:
        """From none to all of it, fastest at first (Zhu and Gupta 2017, arXiv 1710.01878)."""
        along = min(max((share_done - RAMP_START) / (RAMP_END - RAMP_START), 0), 1)
        strength = 1 - (1 - along) ** 3
        self._strength.fill_(strength)
        for layer in self._pruned:
            assert layer.cutoff is not None
            magnitudes = torch.cat([weight.detach().abs().flatten() for weight in layer.weights])
            count = int(strength * self._sparsity.prune * len(magnitudes))
            # Sorting is repeatable on a GPU, where kthvalue is not.
            layer.cutoff.fill_(magnitudes.sort().values[count - 1] if count else 0)

    def limit_potentials(self, largest_messages: Sequence[float]) -> None:
        """Lower the limit for each past epoch in which a message came close to overflowing."""
        close_calls = sum(largest > CLOSE_CALL for largest in largest_messages)
        self.limit = POTENTIAL_LIMIT * max(0.8**close_calls, 0.5)
        for layer in self._model.hidden:
            layer.limit = self.limit


def _shares(counts: Sequence[int]) -> list[float]:
    return [count / sum(counts) for count in counts]
