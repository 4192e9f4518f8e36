"""A graph on a batch of recordings under the `isolated` protocol, as the simulator runs it.

Messages are (samples, steps, neurons), with channels last.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.fixed_point import MAX_WEIGHT, MIN_WEIGHT, UNIT
from harness.graph import Connection, Graph, Layer, Network, Shape
from harness.neurons import Cuba
from harness.nn.activity import messages_sent
from harness.nn.arithmetic import MESSAGE_UNIT, weigh
from harness.nn.temporal.functions import (
    SUM_UNIT,
    CubaSteps,
    Delayed,
    SigmaDeltaSteps,
    WeighedSpikes,
)

# A score of 1 is this much input to a spiking output in each step. In a long recording it is
# less, so that the voltage saturates only at a score of 32.
_SCORE_PER_STEP, _LARGEST_SCORE_UNIT = 16, 4096


class Series(NamedTuple):
    values: Tensor
    """(samples, C, H, W, steps) as the data holds them, and zero after each one's length."""
    lengths: Tensor


class Integers(NamedTuple):
    """A layer as the chip holds it."""

    weights: Sequence[Tensor]
    delays: Sequence[Tensor | None]
    """Like the weights, by connection: one for each input."""
    constants: Tensor
    """By channel, rows of biases and thresholds, and for CUBA neurons the two decays."""
    limit: float = math.inf

    @classmethod
    def of(cls, layer: Layer) -> "Integers":
        """Of a layer that was trained here."""
        names = ("threshold", "current_decay", "voltage_decay")
        found = [getattr(layer.neuron, name) for name in names if hasattr(layer.neuron, name)]
        rows = [np.zeros(1) if layer.bias is None else layer.bias, *found]
        by_channel = [row.repeat(layer.shape[0])[:: len(row)] for row in rows]
        return cls(
            [torch.tensor(s.weight).float() for s in layer.synapses],
            [None if s.delay is None else torch.tensor(s.delay[0]).float() for s in layer.synapses],
            torch.tensor(np.array(by_channel)).float(),
        )


class Run:
    """The layers run one after another, each for all steps."""

    def __init__(self, graph: Graph, series: Series, input_gain: int, settling_steps: int) -> None:
        self.graph = graph
        # Biases move sigma-delta neurons before any input, so they first come to rest.
        rest = settling_steps + 1 if graph.settles else 0
        steps = torch.arange(rest + int(series.lengths.max()) + settling_steps)
        self._ends = rest + series.lengths + settling_steps
        self._is_charged = ((steps >= rest) & (steps < self._ends[:, None])).float()
        self._is_answer = self._is_charged * (steps >= rest + graph.depth)
        values = series.values.permute(0, 4, 2, 3, 1)[:, : len(steps) - rest - settling_steps]
        sent = values.new_zeros(len(values), len(steps), *values.shape[2:])
        sent[:, rest : rest + values.shape[1]] = values
        sent = sent.flatten(2)
        if graph.has_input_neurons:
            held = torch.minimum(steps, rest + series.lengths[:, None] - 1)
            sent = sent[torch.arange(len(sent))[:, None], held].mul_(UNIT // 2).round_().mul_(2)
            sent.clamp_(MIN_WEIGHT, MAX_WEIGHT).mul_(input_gain / UNIT).floor_()
        elif graph.graded_input:
            sent.mul_(input_gain / UNIT).round_()
        else:
            sent.ne_(0)
        self.messages = [sent]
        """Those of the input, and then of each layer: `source + 1` finds a source's."""

    def received(self, connection: Connection, delays: Tensor | None) -> Tensor:
        """(samples * steps, C, H, W)"""
        sent, shape = self.messages[connection.source + 1], self.graph.shape_of(connection.source)
        if delays is not None:
            sent = Delayed.apply(sent, delays.view(shape).permute(1, 2, 0).flatten())
        return _frames(sent, shape)

    def sums(self, position: int, own: Integers) -> Tensor:
        parts, forward = [], self.graph.forward_connections(position)
        for connection, weight, delays in zip(forward, own.weights, own.delays, strict=False):
            values = self.received(connection, delays)
            if weight.dim() == 2 and self.graph.sends(connection.source) == "spikes":
                sums = WeighedSpikes.apply(values.flatten(1), weight)
            else:
                sums = weigh(connection.synapse, values, weight).movedim(1, -1)
            parts.append(sums.reshape(*self._is_answer.shape, -1))
        return sum(parts[1:], parts[0])

    def advance(self, position: int, own: Integers) -> None:
        layer = self.graph.layers[position]
        sums = self.sums(position, own) if layer.connections else self.messages[0]
        pixels = layer.neurons // layer.shape[0]
        constants = own.constants.repeat(1, pixels) if pixels > 1 else own.constants
        if isinstance(layer.neuron, Cuba):
            feedback = own.weights[-1] if self.graph.is_recurrent(position) else torch.empty(0, 0)
            self.messages.append(CubaSteps.apply(sums, constants, feedback)[0])
        else:
            is_input = not layer.connections
            self.messages.append(SigmaDeltaSteps.apply(sums, constants, is_input, own.limit))

    def answers(self, own: Integers) -> Tensor:
        """The simulator's: the last voltage of spiking outputs, or a sigma output's sum in time."""
        sums = self.sums(len(self.graph.layers) - 1, own)
        if self.graph.settles:
            return (sums.double().cumsum(1)[:, :-1] * self._is_answer[:, 1:, None]).sum(1)
        answers = (UNIT * self._is_charged[:, None, 1:] @ sums[:, :-1])[:, 0]
        voltages = CubaSteps.apply(sums.detach(), own.constants, torch.empty(0, 0))[1]
        answers.data.copy_(voltages[torch.arange(len(sums)), self._ends - 1])  # It may saturate.
        return answers

    def scores(self, answers: Tensor) -> Tensor:
        """In the unit of logits, whatever a recording's length."""
        steps = self._is_answer.sum(1, keepdim=True)
        if self.graph.settles:
            return answers / (steps * SUM_UNIT)
        return answers / (UNIT * (steps * _SCORE_PER_STEP).clamp(max=_LARGEST_SCORE_UNIT))

    def charged(self, values: Tensor) -> Tensor:
        """Those rows of (samples * steps, ...) that are no padding."""
        return values[self._is_charged.flatten().bool()]

    def activity(self, position: int) -> Tensor:
        """The share of neurons that send in a step. A change counts by its size, for a slope."""
        sent = self.messages[position + 1]
        if self.graph.settles:
            size = sent.abs()
            sent = size * (size.detach().sign().sum() / size.detach().sum().clamp(min=1))
        return (sent.mean(2) * self._is_charged).sum() / self._is_charged.sum()

    def messages_of(self, source: int) -> Tensor:
        """Each neuron's, for one sample."""
        sent = self.messages[source + 1] * self._is_charged[:, :, None]
        frames = _frames(sent, self.graph.shape_of(source)).unflatten(0, sent.shape[:2])
        return messages_sent(frames.transpose(0, 1), self.graph.sends(source) == "spikes")

    @property
    def largest_message(self) -> float:
        """In real units, as far as it can overflow."""
        sizes = (self.charged(sent.flatten(0, 1)).abs().max() for sent in self.messages[1:])
        return float(max(sizes)) / MESSAGE_UNIT if self.graph.settles else 0.0


def _frames(messages: Tensor, shape: Shape) -> Tensor:
    channels, height, width = shape
    return messages.view(-1, height, width, channels).permute(0, 3, 1, 2)


class IntegerNetwork:
    """A trained network, which gives scores as `SettledNetwork` does for images."""

    def __init__(self, network: Network) -> None:
        self._network, self._layers = network, list(map(Integers.of, network.layers))
        self.largest_message = 0.0
        """So far."""

    def run(self, series: Series) -> tuple[Run, Tensor]:
        """With the answers."""
        run = Run(self._network, series, self._network.input_gain, self._network.settling_steps)
        for position, own in enumerate(self._layers[:-1]):
            run.advance(position, own)
        self.largest_message = max(self.largest_message, run.largest_message)
        return run, run.answers(self._layers[-1])

    def __call__(self, series: Series) -> Tensor:
        run, answers = self.run(series)
        return run.scores(answers.double())
