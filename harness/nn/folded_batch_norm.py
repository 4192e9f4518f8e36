"""The trainable network: batch norm folded into weights that are rounded in every step."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from harness.fixed_point import TRAINED_WEIGHT_LIMIT, UNIT, IntArray
from harness.graph import Connection, Graph, Layer, Network
from harness.neurons import SigmaDelta
from harness.nn.activity import Outcome
from harness.nn.arithmetic import (
    SigmaDeltaStep,
    channels_last,
    limits_of,
    message,
    quantise,
    weigh_roughly,
)
from harness.nn.cpu.convolution import can_tile
from harness.nn.cpu.neurons import CompiledNeurons, Statistics
from harness.nn.cpu.threads import suit
from harness.nn.one_step import OneStepNetwork, Population, Trace, threshold_of, weighted

EPSILON = 1e-5
INITIAL_GAIN = 0.6
SMALLEST_GAIN = 0.05
SPREAD_MOMENTUM = 0.1
_COUNTED_SAMPLES = 16


def _integers(values: Tensor) -> IntArray:
    return (values.detach() * UNIT).round().int().cpu().numpy()


def with_blank(inputs: Tensor) -> Tensor:
    """The batch behind a blank image, which stands for the state at rest."""
    return torch.cat([torch.zeros_like(inputs[:1]), inputs])


class RoundedLayer(Population):
    """Learns float weights, and runs them as the chip's integers."""

    def __init__(self, layer: Layer, generator: torch.Generator, gain: float = 1.0) -> None:
        shapes = [connection.synapse.weight.shape for connection in weighted(layer)]
        fan_in = sum(math.prod(shape[1:]) for shape in shapes)
        drawn = (torch.randn(s, generator=generator) * gain / math.sqrt(fan_in) for s in shapes)
        super().__init__(layer, (nn.Parameter(channels_last(weight)) for weight in drawn))
        for at, weight in enumerate(self.weights):
            setattr(self, f"weight{at or ''}", weight)

    def rounded_weights(self) -> list[Tensor]:
        return list(map(quantise, self.weights))

    def weighted_sums(
        self, received: Sequence[tuple[Connection, Tensor]], weights: Sequence[Tensor] = ()
    ) -> Tensor:
        return super().weighted_sums(received, weights or self.rounded_weights())

    def exported_connections(self) -> tuple[Connection, ...]:
        """For a graph with input neurons, in which every source is one place later."""
        learned = dict(zip(weighted(self.layer), self.rounded_weights(), strict=True))
        return tuple(
            Connection(replace(c.synapse, weight=_integers(learned.get(c, _ones(c)))), c.source + 1)
            for c in self.layer.connections
        )


def _ones(skip: Connection) -> Tensor:
    return torch.ones(skip.synapse.weight.shape[0], 1, 1, 1)


class Response(NamedTuple):
    sent: Tensor
    means: Callable[[], Tensor]
    """A way to find each channel's."""


class FoldedLayer(RoundedLayer):
    """Convolves with the very integers that are exported, then normalises by the batch.

    The weights are scaled so that the sums already have the spread that batch norm would give
    them. What is left of batch norm is a shift, which becomes the bias.
    """

    spread: Tensor
    """Running standard deviation of the sums under the unscaled weights."""
    batch_mean: Tensor
    batch_variance: Tensor
    cutoff: Tensor | None
    """Of pruning."""
    threshold_exponent: nn.Parameter | None

    def __init__(self, layer: Layer, generator: torch.Generator) -> None:
        super().__init__(layer, generator, math.sqrt(2))
        channels, self.limit = layer.shape[0], math.inf
        self.gain = nn.Parameter(torch.full((channels,), INITIAL_GAIN))
        self.shift = nn.Parameter(torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.register_buffer("batch_mean", torch.zeros(channels), persistent=False)
        self.register_buffer("batch_variance", torch.ones(channels), persistent=False)
        self.register_buffer("cutoff", None)
        self.register_parameter("threshold_exponent", None)

    def level(self) -> Tensor | float:
        assert self.threshold is not None
        if self.threshold_exponent is None:
            return self.threshold
        wanted = (self.threshold * self.threshold_exponent.exp()).clamp(min=1 / UNIT)
        return (wanted.detach() * UNIT).round() / UNIT + (wanted - wanted.detach())

    def wanted_spread(self) -> Tensor:
        return self.gain.abs().clamp(min=SMALLEST_GAIN)

    def activity(self, means: Tensor) -> Tensor:
        """A smooth stand-in for each channel's share of senders: their mean value, in spreads.

        Without the division, a layer would lower it by shrinking, and send as often as before.
        """
        return means / self.wanted_spread()

    def _reachable_spread(self) -> Tensor:
        """The wanted spread, or less where the largest weight would not fit."""
        first, *others = (w.detach().abs().amax(tuple(range(1, w.dim()))) for w in self.weights)
        largest = torch.stack([first, *others]).amax(0) if others else first
        most = self.spread / largest.clamp_(min=EPSILON) * (TRAINED_WEIGHT_LIMIT / UNIT)
        return self.wanted_spread().clamp(max=most)

    def rounded_weights(self, scale: Tensor | None = None) -> list[Tensor]:
        scale = self._reachable_spread().detach() / self.spread if scale is None else scale
        kept = self.weights
        if self.cutoff is not None:
            # All weights move towards zero, so that none jumps as it crosses the cutoff.
            # Gradients pass straight through, and so a pruned weight can return.
            kept = [weight - weight.detach().clamp(-self.cutoff, self.cutoff) for weight in kept]
        return [quantise(weight * scale.view(-1, *[1] * (weight.dim() - 1))) for weight in kept]

    def weighted_sums(
        self, received: Sequence[tuple[Connection, Tensor]], weights: Sequence[Tensor] = ()
    ) -> Tensor:
        spread = self._reachable_spread()
        sums = super().weighted_sums(received, self._weights_for(spread, received[0][1].dtype))
        return self._normalised(sums, spread)

    def respond(self, received: Sequence[Tensor]) -> Response:
        """As `forward` and `send`, but faster, and from the rest that the first image gives."""
        spread, (skips, others) = self._reachable_spread(), self.skips_and_others(received)
        weights = self._weights_for(spread, others[0][1].dtype)
        first, *parts = (
            weigh_roughly(connection.synapse, values, weight)
            for (connection, values), weight in zip(others, weights, strict=True)
        )
        sums, limits = sum(parts, first), limits_of(first, -self.limit, self.limit)
        if not suit(sums):
            potential = sum(skips, self._normalised(sums, spread))
            sent = SigmaDeltaStep.apply(potential, self.level(), None, limits)
            return Response(sent, partial(_channel_means, sent))
        skip = sum(skips[1:], skips[0]) if skips else None
        statistics = Statistics(self.batch_mean, self.batch_variance, EPSILON)
        sent, means = CompiledNeurons.apply(
            sums, self.level(), limits, skip, spread, self.shift, statistics
        )
        self._follow_spread(spread)
        return Response(sent, lambda: means)

    def _weights_for(self, spread: Tensor, precision: torch.dtype) -> list[Tensor]:
        return [w.to(precision) for w in self.rounded_weights(spread.detach() / self.spread)]

    def _normalised(self, sums: Tensor, spread: Tensor) -> Tensor:
        statistics = self.batch_mean, self.batch_variance
        potential = functional.batch_norm(sums, *statistics, spread, self.shift, True, 1.0, EPSILON)
        self._follow_spread(spread)
        return potential

    def _follow_spread(self, wanted: Tensor) -> None:
        if self.training:
            seen = (self.batch_variance + EPSILON).sqrt_().div_(wanted.detach() / self.spread)
            self.spread.lerp_(seen, SPREAD_MOMENTUM).clamp_(min=EPSILON)


def _channel_means(sent: Tensor) -> Tensor:
    # In the order of memory, channels last, the sum and its gradient are several times faster.
    by_neuron = sent.movedim(1, -1).flatten(1).sum(0).float() / len(sent)
    return by_neuron.view(-1, sent.shape[1]).mean(0)


class FoldedNetwork(OneStepNetwork):
    """The inputs' type sets the precision of the hidden layers' sums."""

    def __init__(self, graph: Graph, generator: torch.Generator) -> None:
        *layers, last = graph.without_input_neurons().layers
        hidden = [FoldedLayer(layer, generator) for layer in layers]
        output = RoundedLayer(last, generator)
        super().__init__([*hidden, output], threshold_of(graph.layers[0]))
        self.graph, self.hidden = graph, hidden
        self.layer_weights = [layer.weights for layer in self.populations]
        # Checkpoints store the tensors under these two names.
        self.body, self.output_weight = nn.ModuleList(hidden), output.weights[0]

    def is_tiled(self, precision: torch.dtype) -> bool:
        """Whether the compiled convolutions do most of its work."""
        tiled = (
            layer.layer.neurons * connection.synapse.fan_in
            for layer in self.hidden
            for connection, weight in zip(weighted(layer.layer), layer.weights, strict=True)
            if can_tile(connection.synapse, weight.to(precision))
        )
        return 2 * sum(tiled) > self.graph.multiply_adds

    def trace(self, inputs: Tensor) -> Trace:
        return super().trace(with_blank(inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outcome(inputs).scores

    def outcome(self, inputs: Tensor) -> Outcome:
        sent, means = [channels_last(message(with_blank(inputs), self.input_threshold))], []
        for layer in self.hidden:
            response = layer.respond([sent[c.source + 1] for c in layer.layer.connections])
            sent.append(response.sent)
            means.append(response.means)

        def by_channel(number: int) -> Tensor:
            return self.hidden[number].activity(means[number]())

        def messages(source: int) -> Tensor:
            few = sent[source].detach()[: 1 + _COUNTED_SAMPLES]
            counts = (few[1:] != few[:1]).float().mean(0).reshape(self.graph.shape_of(source))
            if not source:
                return counts
            # A count has no gradient, so it is taken to move in proportion to the activity.
            level = by_channel(source - 1).view(-1, 1, 1)
            return counts * (1 + (level - level.detach()) / level.detach().clamp(min=1e-3))

        last = self.populations[-1]
        scores = last([sent[c.source + 1] for c in last.layer.connections])[1:]
        return Outcome(scores, lambda number: by_channel(number).mean(), messages)

    def export(self, batches: Sequence[Tensor], input_gain: int) -> Network:
        """The integer network, scaled on `batches`. Its biases are yet to be `centred`.

        Training goes on as if never asked.
        """
        return copy.deepcopy(self)._fold(batches, input_gain)

    @torch.no_grad()
    def _fold(self, batches: Sequence[Tensor], input_gain: int) -> Network:
        for batch in batches:  # The scales catch up with the weights.
            self(batch)
        hidden = (
            Layer(
                each.layer.shape,
                each.exported_connections(),
                SigmaDelta(round(float(each.level()) * UNIT)),
                _integers(each.shift),
            )
            for each in self.hidden
        )
        last = self.populations[-1]
        assert isinstance(last, RoundedLayer)
        output = replace(last.layer, connections=last.exported_connections())
        layers = (self.graph.layers[0], *hidden, output)
        return Network("untrained", self.graph.input_shape, layers, input_gain=input_gain)
