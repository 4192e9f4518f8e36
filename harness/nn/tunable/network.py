"""Any integer network with gradients, under the `isolated` protocol."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from harness.graph import Network
from harness.graph.schedule import Schedule
from harness.nn.pruning import LayerPrice, Pruner
from harness.nn.temporal.steps import Series
from harness.nn.tunable.held_run import HeldRun, is_held
from harness.nn.tunable.layers import TunableLayer, TunableSynapse, WeightRules
from harness.nn.tunable.timed_run import TimedRun


class TunableNetwork(nn.Module):
    def __init__(
        self,
        network: Network,
        schedule: Schedule,
        first: Series,
        rules: WeightRules,
        generator: torch.Generator,
    ) -> None:
        """`first` is a batch as the chip gets it. One of still images has no `lengths`."""
        super().__init__()
        self.network, self.schedule = network, schedule
        self.layers = [TunableLayer(layer, rules, generator) for layer in network.layers]
        self.body, self.hidden = nn.ModuleList(self.layers), self.layers
        self.output_exponent = nn.Parameter(torch.zeros(1))
        """Of a gain on the answers, which the host's decoder takes over."""
        self.to(first.values.device)
        with torch.no_grad():
            spreads = self(first).bias_spreads()
        for layer, spread in zip(self.layers, spreads, strict=True):
            layer.bias_unit = max(spread, 1.0)

    def forward(self, series: Series, precision: torch.dtype = torch.float32) -> HeldRun | TimedRun:
        """`precision` is that of the hidden layers, where rounding does not add up over steps."""
        if is_held(self.network, self.schedule, series):
            return HeldRun(self.network, self.schedule, self.layers, series, precision)
        return TimedRun(self.network, self.schedule, self.layers, series)

    def pruner(self, prices: Sequence[LayerPrice]) -> Pruner:
        tuned = {
            (position, number): synapse
            for position, layer in enumerate(self.layers)
            for number in range(len(layer.layer.connections))
            if (synapse := layer.synapse(number))
        }
        return Pruner(self.network, tuned, prices)

    def limit_lengths(self) -> None:
        for part in self.modules():
            if isinstance(part, TunableSynapse):
                part.limit_length()

    def answers(self, run: HeldRun | TimedRun) -> Tensor:
        """As the simulator gives them, times the output's gain."""
        answers = run.answers
        group = self.network.layers[-1].neurons // math.prod(self.network.output_shape)
        return answers.reshape(len(answers), -1, group).sum(2) * self.output_exponent.exp()

    def export(self) -> Network:
        return replace(self.network, layers=tuple(layer.exported() for layer in self.layers))
