"""A sigma-delta network on still images. Each neuron sends at most once, so time drops out."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from harness.fixed_point import UNIT
from harness.graph import INPUT, Network
from harness.graph.schedule import Schedule
from harness.neurons import Relay, Sigma, SigmaDelta
from harness.nn.activity import messages_sent
from harness.nn.arithmetic import (
    MESSAGE_UNIT,
    RANGE_PENALTY,
    channels_last,
    limits_of,
    message,
    sent_in_training,
    weigh,
)
from harness.nn.folded_batch_norm import with_blank
from harness.nn.temporal.steps import Series
from harness.nn.tunable.layers import TunableLayer

# A message holds less than 8 and a sum less than 32. The gap is for unseen images.
_POTENTIAL_LIMIT, _SUM_LIMIT = 6.5, 24.0
_COUNTED_SAMPLES = 16


def is_held(network: Network, schedule: Schedule, series: Series) -> bool:
    def is_plain(neuron: object) -> bool:
        if isinstance(neuron, SigmaDelta):
            return neuron.threshold.size == 1
        if isinstance(neuron, Relay):
            return neuron.sends == "changes" and not neuron.shift
        return isinstance(neuron, Sigma)

    is_one_step = schedule.answer_steps == 1 and network.settling_steps == network.depth
    has_usual_units = network.has_input_neurons and network.spike_exp == Network.spike_exp
    are_plain = all(is_plain(layer.neuron) for layer in network.layers)
    return not len(series.lengths) and is_one_step and has_usual_units and are_plain


class HeldRun:
    """Values are in real units. The first sample is a blank one, which stands for the rest."""

    def __init__(
        self,
        network: Network,
        schedule: Schedule,
        layers: Sequence[TunableLayer],
        series: Series,
        precision: torch.dtype,
    ) -> None:
        self._network, self._is_gated = network, schedule.is_gated
        inputs = with_blank(series.values[..., 0] / UNIT)
        self._sent = [channels_last(message(inputs, self._threshold(0))).to(precision)]
        self._potentials = [inputs]
        for position, layer in enumerate(layers[1:], 1):
            is_last = position == len(layers) - 1
            potentials = self._summed(layer, torch.float32 if is_last else precision)
            self._potentials.append(potentials)
            if isinstance(layer.layer.neuron, SigmaDelta):
                threshold = self._threshold(position)
                limits = limits_of(potentials, -_SUM_LIMIT, _POTENTIAL_LIMIT)
                potentials = sent_in_training(potentials, threshold, limits)
            self._sent.append(potentials)
        outputs = self._sent[-1][1:].flatten(1)
        self.answers = (
            outputs * MESSAGE_UNIT * (UNIT if layers[-1].layer.neuron.sends == "sums" else 1)
        )
        self.answer_steps = torch.ones_like(outputs[:, 0])
        excess = functional.softshrink(outputs, _SUM_LIMIT)
        self.range_penalty = RANGE_PENALTY / 2 * excess.square().sum(1).mean()

    def _threshold(self, position: int) -> float:
        neuron = self._network.layers[position].neuron
        assert isinstance(neuron, SigmaDelta)
        return max(int(neuron.threshold[0]), 1) / UNIT

    def _summed(self, layer: TunableLayer, precision: torch.dtype) -> Tensor:
        unit = 1 if isinstance(layer.layer.neuron, Relay) else UNIT
        bias: Tensor | None = (layer.integer_bias() / UNIT).to(precision)
        parts = []
        for connection, weight in zip(
            layer.layer.connections, layer.integer_weights(), strict=True
        ):
            values = self._sent[connection.source].to(precision)
            parts.append(weigh(connection.synapse, values, (weight / unit).to(precision), bias))
            bias = None
        shape = -1, *layer.layer.shape
        potentials = sum((part.reshape(shape) for part in parts[1:]), parts[0].reshape(shape))
        if self._is_gated:  # Such a layer starts from zero, whatever its bias.
            potentials[0] = 0
        return potentials

    def activity(self, source: int) -> Tensor:
        """The messages of each neuron, for one sample."""
        sent = self._sent[max(source, INPUT + 1)][: 1 + _COUNTED_SAMPLES]
        return messages_sent((sent[1:] - sent[:1])[None], is_binary=False)

    def bias_spreads(self) -> list[float]:
        return [UNIT * float(potentials[1:].std(correction=0)) for potentials in self._potentials]
