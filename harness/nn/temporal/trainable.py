"""Float parameters that are rounded to the chip's integers in every step of training."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from harness.fixed_point import DECAY_UNIT, TRAINED_WEIGHT_LIMIT, UNIT, IntArray
from harness.graph import Connection, Graph, Layer, Network
from harness.graph.defaults import Defaults
from harness.neurons import Cuba, SigmaDelta
from harness.nn.activity import Outcome
from harness.nn.arithmetic import channels_last, weigh
from harness.nn.one_step import weighted
from harness.nn.temporal.functions import SUM_UNIT
from harness.nn.temporal.steps import Integers, Run, Series

# How a layer starts. Spreads are standard deviations: of integer weights, of a step's input in
# thresholds, and of a sigma-delta potential.
WEIGHT_SPREAD, INPUT_SPREAD, POTENTIAL_SPREAD = 20, 0.3, 0.6
FEEDBACK_SPREAD = 0.3
CURRENT_DECAYS, VOLTAGE_DECAYS = (0.4, 0.9), (0.1, 0.5)
# Leaves the chip's 13-bit bias four thresholds, and its voltage 128.
HIGHEST_THRESHOLD, LARGEST_BIAS = 1024, 4095
LEAST_CURRENT_DECAY = DECAY_UNIT // 16
GRADED_INPUT_SIZE = 12
_LOWEST = torch.tensor([[-LARGEST_BIAS], [1], [0], [1]]).float()
_HIGHEST = torch.tensor(
    [[LARGEST_BIAS], [2 * HIGHEST_THRESHOLD], [DECAY_UNIT], [DECAY_UNIT]]
).float()
_SLOPE = 4  # A share then moves about as fast as a weight.


def _rounded(values: Tensor, lowest: Any, highest: Any) -> Tensor:
    """In place and unseen by autograd, so that gradients pass straight through."""
    values.data.round_().clamp_(lowest, highest)
    return values


def _shares(count: int, between: tuple[float, float], generator: torch.Generator) -> Tensor:
    return torch.empty(count).uniform_(*between, generator=generator).logit(1e-3) / _SLOPE


def _share(parameter: Tensor, whole: int) -> Tensor:
    return (parameter * _SLOPE).sigmoid() * whole


def _array(values: Tensor) -> IntArray:
    return values.detach().int().numpy()


class TemporalLayer(nn.Module):
    """Its weights have a spread of 1 / sqrt(fan-in), and `scales` turns them into integers."""

    scales: Tensor
    threshold: Tensor
    cutoff: Tensor | None
    """Of pruning."""
    threshold_exponent: nn.Parameter | None

    def __init__(self, layer: Layer, generator: torch.Generator) -> None:
        super().__init__()
        self.layer, self.limit = layer, math.inf
        self._learned = weighted(layer)
        synapses = [connection.synapse for connection in self._learned]
        drawn = (torch.randn(s.weight.shape, generator=generator) / s.fan_in**0.5 for s in synapses)
        self.weights: list[Tensor] = [nn.Parameter(channels_last(weight)) for weight in drawn]
        self.matrices = nn.ParameterList(self.weights)
        self.delays = nn.ParameterDict(
            (str(at), nn.Parameter(_shares(synapse.fan_in, (0, 1), generator)))
            for at, synapse in enumerate(layer.synapses)
            if synapse.delay is not None
        )
        self._fixed = Integers.of(replace(layer, connections=(), bias=None)).constants
        self.register_buffer(
            "scales", torch.tensor([WEIGHT_SPREAD * s.fan_in**0.5 for s in synapses])
        )
        self.register_buffer("cutoff", None)
        self.register_parameter("threshold_exponent", None)

    def rounded_weights(self, gain: Tensor | None = None) -> list[Tensor]:
        """By connection. An identity skip has nothing to learn."""
        found = {}
        for connection, weight, scale in zip(self._learned, self.weights, self.scales, strict=True):
            if self.cutoff is not None:
                weight = weight - weight.detach().clamp(-self.cutoff, self.cutoff)
            scale = scale if gain is None else (gain * scale).view(-1, *[1] * (weight.dim() - 1))
            found[connection] = _rounded(
                weight * scale, -TRAINED_WEIGHT_LIMIT, TRAINED_WEIGHT_LIMIT
            )
        return [
            found[c] if c in found else torch.full(c.synapse.weight.shape, float(UNIT))
            for c in self.layer.connections
        ]

    def rounded_delays(self) -> list[Tensor | None]:
        """The graph holds the longest that each may become."""
        return [
            None
            if s.delay is None
            else _rounded(_share(self.delays[str(at)], int(s.delay.max())), 0, None)
            for at, s in enumerate(self.layer.synapses)
        ]

    def integers(self) -> Integers:
        return Integers(self.rounded_weights(), self.rounded_delays(), self._fixed)

    def exported(self) -> Layer:
        weights, delays, _, _ = self.integers()
        connections = []
        for connection, weight, delay in zip(self.layer.connections, weights, delays, strict=True):
            late: dict[str, Any] = {} if delay is None else {"delay": _array(delay)[None]}
            synapse = replace(connection.synapse, weight=_array(weight), **late)
            connections.append(Connection(synapse, connection.source))
        return replace(self.layer, connections=tuple(connections))


class HiddenLayer(TemporalLayer):
    """Its bias takes away what the inputs' first means add, so that those do not steer learning."""

    def __init__(self, layer: Layer, generator: torch.Generator, per_channel_decays: bool) -> None:
        super().__init__(layer, generator)
        self._per_channel_decays = per_channel_decays
        channels = layer.shape[0]
        self.register_buffer("threshold", self._fixed[1, 0].clone())
        self._means: list[Tensor] = []
        self.spikes = isinstance(layer.neuron, Cuba)
        decays = (CURRENT_DECAYS, VOLTAGE_DECAYS) if self.spikes else ()
        rows = [torch.ones(channels), torch.zeros(channels)]
        rows += [_shares(channels, between, generator) for between in decays]
        self.by_channel = nn.Parameter(torch.stack(rows))
        """Gains, shifts and decays, in one tensor since each costs the optimiser as much."""

    def calibrate(self, run: Run, position: int) -> None:
        """Choose scales and a threshold at which `run` makes some of its neurons send."""
        sums: list[Tensor] = []
        pairs = zip(self.rounded_weights(), self.rounded_delays(), strict=True)
        for connection, (weight, delays) in zip(
            run.graph.forward_connections(position), pairs, strict=False
        ):
            values = run.received(connection, delays)
            if not self.spikes:
                values = values.unflatten(0, run.messages[0].shape[:2]).cumsum(1).flatten(0, 1)
            values = run.charged(values)
            self._means.append(values.mean(0, keepdim=True))
            self.register_buffer(f"mean{len(sums)}", self._means[-1])
            sums.append(weigh(connection.synapse, values - self._means[-1], weight))
        spread = max(float(sum(sums[1:], sums[0]).std()), 1)
        if not self.spikes:
            self.scales *= min(POTENTIAL_SPREAD * SUM_UNIT / spread, 2)
            return
        self.threshold.fill_(min(spread / INPUT_SPREAD, HIGHEST_THRESHOLD))
        self.scales *= self.threshold * INPUT_SPREAD / spread
        if run.graph.is_recurrent(position):
            self.scales[-1] = FEEDBACK_SPREAD * self.threshold

    def integers(self) -> Integers:
        gain, shift, *decays = self.by_channel
        if not self._per_channel_decays:  # Lava's LIF holds one of each for its population.
            decays = [decay.mean().expand_as(decay) for decay in decays]
        weights, threshold = self.rounded_weights(gain), self.threshold
        if self.threshold_exponent is not None:
            threshold = threshold * self.threshold_exponent.exp()
        first, *others = (
            weigh(connection.synapse, mean, weight).view(len(gain), -1).mean(1)
            for connection, mean, weight in zip(
                self.layer.connections, self._means, weights, strict=False
            )
        )
        offset, decays = sum(others, first), [_share(decay, DECAY_UNIT) for decay in decays]
        if self.spikes:
            lost = _rounded(decays[0], LEAST_CURRENT_DECAY, None)
            bias = shift * self.threshold - offset * DECAY_UNIT / lost
        else:
            bias = shift * UNIT - offset / UNIT**2
        rows = torch.stack([bias, threshold.expand(len(gain)), *decays])
        constants = _rounded(rows, _LOWEST[: len(rows)], _HIGHEST[: len(rows)])
        return Integers(weights, self.rounded_delays(), constants, self.limit)

    def exported(self) -> Layer:
        bias, threshold, *decays = _array(self.integers().constants)
        pixels = self.layer.neurons // len(bias)
        decays = [d.repeat(pixels) if self._per_channel_decays else d[:1] for d in decays]
        neuron = Cuba(threshold[0], *decays) if self.spikes else SigmaDelta(threshold[0])
        return replace(super().exported(), neuron=neuron, bias=bias)


class TemporalNetwork(nn.Module):
    """`first` is a batch of the data, by which the layers are scaled."""

    def __init__(
        self,
        graph: Graph,
        generator: torch.Generator,
        first: Series,
        kaiming_weights: Iterable[Tensor] = (),
        per_channel_decays: bool = False,
    ) -> None:
        super().__init__()
        self.graph, self._first = graph, int(graph.has_input_neurons)
        self.hidden = [
            HiddenLayer(layer, generator, per_channel_decays)
            for layer in graph.layers[self._first : -1]
        ]
        self.body, self.output = (
            nn.ModuleList(self.hidden),
            TemporalLayer(graph.layers[-1], generator),
        )
        self.layer_weights = [layer.weights for layer in (*self.hidden, self.output)]
        self.output_weight = self.output.weights[0]
        self._input_neurons = [Integers.of(layer) for layer in graph.layers[: self._first]]
        self.input_gain = _input_gain(first.values) if graph.graded_input else UNIT
        with torch.no_grad():
            owners = ((a, w) for a in (*self.hidden, self.output) for w in a.weights)
            for (owner, weight), given in zip(owners, kaiming_weights, strict=False):
                weight.copy_(given * math.sqrt(owner.layer.fan_in / 2 / weight[0].numel()))
            run = self._started(first, graph.settling_steps)
            for position, layer in enumerate(self.hidden, self._first):
                layer.calibrate(run, position)
                run.advance(position, layer.integers())

    def _started(self, series: Series, settling_steps: int) -> Run:
        run = Run(self.graph, series, self.input_gain, settling_steps)
        for own in self._input_neurons:
            run.advance(0, own)
        return run

    def run(self, series: Series) -> tuple[Run, Tensor]:
        """With the answers."""
        *hidden, last = layers = [layer.integers() for layer in (*self.hidden, self.output)]
        done = {self._first - 1: 0}  # As `Graph.settling_steps`, with the delays as they stand.
        for position, own in enumerate(layers, self._first):
            done[position] = max(
                done[c.source] + 1 + (0 if delays is None else int(delays.max()))
                for c, delays in zip(
                    self.graph.forward_connections(position), own.delays, strict=False
                )
            )
        run = self._started(series, max(done.values()))
        for position, own in enumerate(hidden, self._first):
            run.advance(position, own)
        return run, run.answers(last)

    def outcome(self, series: Series) -> Outcome:
        run, answers = self.run(series)
        scores = run.scores(answers.float())
        return Outcome(scores, lambda number: run.activity(self._first + number), run.messages_of)

    def export(self) -> Network:
        layers = (layer.exported() for layer in (*self.hidden, self.output))
        return Network(
            "untrained",
            self.graph.input_shape,
            (*self.graph.layers[: self._first], *layers),
            graded_input=self.graph.graded_input,
            input_gain=self.input_gain,
            defaults=Defaults(readout="count" if self.graph.settles else None),
        )


def _input_gain(values: Tensor) -> int:
    """A power of two, which float32 applies exactly. Counts are whole already."""
    size = float(values[values != 0].square().mean().sqrt().nan_to_num(1))
    gain = 1 << min(max(round(math.log2(UNIT * GRADED_INPUT_SIZE / size)), 0), 24)
    return min(gain, UNIT) if values.equal(values.round()) else gain
