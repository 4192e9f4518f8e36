"""A sigma-delta network on a still image, as one step in real units.

A held image makes each neuron send at most one message, so time drops out.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from harness.fixed_point import UNIT
from harness.graph import Connection, Conv, Graph, Layer, Network
from harness.nn.arithmetic import Rest, SigmaDeltaStep, channels_last, message, weigh


def threshold_of(layer: Layer) -> float | None:
    """In real units. Relays and outputs have none, and pass their sums on as they are."""
    threshold = getattr(layer.neuron, "threshold", None)
    return None if threshold is None else int(threshold[0]) / UNIT


def weighted(layer: Layer) -> list[Connection]:
    """Its connections but for identity skips, which have nothing to learn."""
    return [c for c in layer.connections if c.synapse.kind != "identity"]


def skipped(connection: Connection, values: Tensor) -> Tensor:
    assert isinstance(connection.synapse, Conv)
    down, across = connection.synapse.stride
    return values[:, :, ::down, ::across] if values.dim() == 4 else values


class Trace(NamedTuple):
    messages: list[Tensor]
    """Those of the input, and then of each layer but the last: `source + 1` finds a source's."""
    potentials: list[Tensor]
    """Of each layer. The last are the output."""


class Population(nn.Module):
    """One layer, with a weight tensor for each of its `weighted` connections."""

    def __init__(self, layer: Layer, weights: Iterable[Tensor], bias: Tensor | None = None) -> None:
        super().__init__()
        self.layer, self.weights, self.bias = layer, list(weights), bias
        self.threshold = threshold_of(layer)
        self.rest: Rest | None = None

    def forward(self, received: Sequence[Tensor]) -> Tensor:
        """The potentials, from what has arrived over each connection."""
        parts, others = self.skips_and_others(received)
        if others:
            parts.append(self.weighted_sums(others))
        return sum(parts[1:], parts[0])

    def skips_and_others(
        self, received: Sequence[Tensor]
    ) -> tuple[list[Tensor], list[tuple[Connection, Tensor]]]:
        """What identity skips add, and what is yet to be weighed."""
        pairs = list(zip(self.layer.connections, received, strict=True))
        skips = [skipped(c, values) for c, values in pairs if c.synapse.kind == "identity"]
        return skips, [(c, values) for c, values in pairs if c.synapse.kind != "identity"]

    def weighted_sums(
        self, received: Sequence[tuple[Connection, Tensor]], weights: Sequence[Tensor] = ()
    ) -> Tensor:
        first, *others = (
            weigh(connection.synapse, values.to(weight.dtype), weight, None if at else self.bias)
            for at, ((connection, values), weight) in enumerate(
                zip(received, weights or self.weights, strict=True)
            )
        )
        return sum(others, first)

    def send(self, potential: Tensor) -> Tensor:
        if self.threshold is None:
            return potential
        return SigmaDeltaStep.apply(potential, self.threshold, self.rest, None)

    def settle(self, histories: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Find its rest, given what each source has sent in all before each step of the start-up.

        Returns the same history of its own, and its largest message.
        """
        steps = torch.arange(len(histories[0]) - 1, device=histories[0].device)
        delays = (0 if s.delay is None else int(s.delay.max()) for s in self.layer.synapses)
        sources = (histories[connection.source + 1] for connection in self.layer.connections)
        potentials = self(
            [
                sent[(steps - delay).clamp(min=0)]
                for sent, delay in zip(sources, delays, strict=True)
            ]
        )
        sent = torch.zeros_like(potentials[0])
        totals = [sent]
        for activation in potentials if self.threshold is None else potentials.relu():
            step = message(activation - sent, self.threshold or 1 / UNIT**2)
            sent = torch.where(step != 0, activation, sent)
            totals.append(totals[-1] + step)
        self.rest, history = Rest(sent, totals[-1]), torch.stack(totals)
        return history, history.diff(dim=0).abs().max()


class OneStepNetwork(nn.Module):
    """The layers behind the input neurons. On a CPU, float32 gives the simulator's output."""

    def __init__(self, populations: Iterable[Population], input_threshold: float | None) -> None:
        super().__init__()
        self.populations, self.input_threshold = list(populations), input_threshold or 0.0

    @classmethod
    def untrained(cls, graph: Graph, weights: Iterable[Tensor]) -> "OneStepNetwork":
        """From zero state, with no biases. `graph` has no input neurons."""
        rest = iter(weights)
        layers = (Population(layer, islice(rest, len(weighted(layer)))) for layer in graph.layers)
        return cls(layers, threshold_of(graph.layers[0]))

    def trace(self, inputs: Tensor) -> Trace:
        trace = Trace([channels_last(message(inputs, self.input_threshold))], [])
        for population in self.populations:
            received = [trace.messages[c.source + 1] for c in population.layer.connections]
            trace.potentials.append(population(received))
            if population is not self.populations[-1]:
                trace.messages.append(population.send(trace.potentials[-1]))
        return trace


class SettledNetwork(OneStepNetwork):
    """A trained network under the `isolated` protocol, on any torch device."""

    def __init__(self, network: Network, device: torch.device) -> None:
        def real(integers: object) -> Tensor:
            return channels_last(torch.tensor(integers, device=device) / UNIT)

        layers = (
            Population(
                layer,
                [real(connection.synapse.weight) for connection in weighted(layer)],
                None if layer.bias is None else real(layer.bias),
            )
            for layer in network.without_input_neurons().layers
        )
        super().__init__(layers, threshold_of(network.layers[0]))
        self.largest_message = torch.zeros((), device=device)
        """So far, start-up included. 16 bits hold less than 8."""
        # Biases act at once, so a layer passes through as many states as it is deep.
        self.silence = torch.zeros(network.depth + 1, *network.input_shape, device=device)
        histories = [self.silence]
        for population in self.populations[:-1]:
            history, largest = population.settle(histories)
            histories.append(history)
            self.largest_message = torch.maximum(self.largest_message, largest)

    def forward(self, inputs: Tensor) -> Tensor:
        messages, potentials = self.trace(inputs)
        rests: list[Tensor | int] = [0, *(p.rest.received for p in self.populations if p.rest)]
        largest = ((sent - rest).abs_().max() for sent, rest in zip(messages, rests, strict=True))
        self.largest_message = torch.stack([self.largest_message, *largest]).max()
        return potentials[-1]
