"""Any network on a batch of samples, one layer after another and each for all steps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.fixed_point import DECAY_UNIT, UNIT, IntArray
from harness.graph import INPUT, Connection, Network
from harness.graph.schedule import Schedule
from harness.neurons.cuba import CURRENT_LIMIT, Cuba
from harness.nn.activity import messages_sent
from harness.nn.arithmetic import weigh
from harness.nn.neuron_steps import run_neurons
from harness.nn.temporal.steps import Series
from harness.nn.tunable.layers import TunableLayer

_USED_RANGE = 0.75  # The rest is for unseen samples.


class TimedRun:
    """Signals are (steps, samples, C, H, W), in the chip's integers.

    Gated layers all count their steps from their own window. Others share the chip's clock.
    """

    def __init__(
        self, network: Network, schedule: Schedule, layers: Sequence[TunableLayer], series: Series
    ) -> None:
        self._network, self._schedule = network, schedule
        self._frames, self._is_still = series.values.movedim(4, 0), not len(series.lengths)
        self._lengths = series.lengths
        if self._is_still:
            self._lengths = torch.full_like(
                self._frames[0, :, 0, 0, 0], schedule.shown_steps
            ).long()
        self.answer_steps = self._lengths + schedule.answer_steps - schedule.shown_steps
        # Biases move sigma-delta neurons before any input, so those first come to rest.
        has_rest = network.settles and not schedule.is_gated
        self._input_start = network.settling_steps + 1 if has_rest else 0
        self._answer_start = self._input_start + (0 if schedule.is_gated else network.depth)
        self._ends = self._answer_start + self.answer_steps
        self._steps = torch.arange(int(self._ends.max()), device=self._ends.device)
        self._sent: dict[int, Tensor] = {}
        self._sums: list[Tensor] = []
        self.range_penalty: Tensor | float = 0.0
        for position, layer in enumerate(layers):
            trace = self._advance(position, layer)
        self.answers = self._read(trace)

    def _advance(self, position: int, tunable: TunableLayer) -> Tensor:
        """Returns what a readout would see of it."""
        network, layer, weights = self._network, tunable.layer, tunable.integer_weights()
        forward = zip(network.forward_connections(position), weights, strict=False)
        parts = [self._delivered(position, connection, weight) for connection, weight in forward]
        sums = sum(parts[1:], parts[0]) if parts else self._in_time(self._frames)
        if network.receives_voltage(position):
            sums = sums / UNIT
            sums = sums + (sums.trunc() - sums).detach()
        self._sums.append(sums)
        self.range_penalty = self.range_penalty + self._wrap_penalty(position, sums)
        feedback = None
        if network.is_recurrent(position):
            feedback = weights[-1] * 2.0**layer.neuron.feedback_shift
        is_read = self._schedule.reads_voltage and position == len(network.layers) - 1
        bias = tunable.integer_bias()
        run = run_neurons(
            network, position, sums.flatten(2), bias, feedback, keeps_voltages=is_read
        )
        sent = run.sent.view(sums.shape)
        if self._schedule.is_gated and layer.idle_steps:
            sent = sent * self._between(0, self._ends - layer.idle_steps)
        if layer.axon_delay is not None:
            sent = _late(sent, layer.axon_delay.reshape(-1, 1, 1))
        self._sent[position] = sent
        return run.voltages.view(sums.shape) if is_read else sent

    def _wrap_penalty(self, position: int, sums: Tensor) -> Tensor | float:
        """Lava's current wraps around, and sums of graded messages can reach that far."""
        neuron = self._network.layers[position].neuron
        if not (isinstance(neuron, Cuba) and sums.requires_grad):
            return 0.0
        kept = 1 - int(neuron.current_decay.min()) / DECAY_UNIT
        gain = self._network.site(position).input_gain / CURRENT_LIMIT
        currents = sums.sum(0) if kept == 1 else sums
        gain *= 1 if kept == 1 else min(1 / (1 - kept), len(sums))
        lowest, highest = currents.detach().aminmax()
        if gain * max(-float(lowest), float(highest)) <= _USED_RANGE:
            return 0.0
        return functional.softshrink(gain * currents, _USED_RANGE).abs().sum() / sums.shape[1]

    def _delivered(self, position: int, connection: Connection, weight: Tensor) -> Tensor:
        network, synapse, source = self._network, connection.synapse, connection.source
        delay = np.zeros((1, 1), int) if synapse.delay is None else synapse.delay
        is_gated = self._schedule.is_gated
        delay = delay + (-network.early_steps(position, connection) if is_gated else 1)

        def weighed(values: Tensor, own: Tensor = weight) -> Tensor:
            sums = weigh(synapse, values.flatten(0, 1), own)
            return sums.reshape(*values.shape[:2], *network.shape_of(position))

        if source == INPUT and delay.shape[1] == 1:  # A still image is weighed only once.
            return _late(self._in_time(weighed(self._frames)), delay[:, :, None])
        sent = self._in_time(self._frames) if source == INPUT else self._sent[source]
        if delay.shape[1] == 1:
            return _late(weighed(sent), delay[:, :, None])
        if len(delay) == 1:
            return weighed(_late(sent, delay.reshape(sent.shape[2:])))
        first, *others = (
            _late(weighed(sent, weight * weight.new_tensor(delay == steps)), np.array(steps))
            for steps in np.unique(delay)
        )
        return sum(others, first)

    def _in_time(self, frames: Tensor) -> Tensor:
        """What follows from the input's frames in each step of the run."""
        network, steps, start = self._network, len(self._steps), self._input_start
        if network.has_input_neurons and network.layers[0].neuron.settles:
            held = torch.minimum(self._steps[: steps - start, None], self._lengths - 1)
            frames = frames[held.clamp(max=len(frames) - 1), torch.arange(frames.shape[1])]
        elif self._is_still and not network.defaults.is_sent_once:
            frames = frames.expand(self._schedule.shown_steps, *frames.shape[1:])
        after = steps - start - len(frames)
        return functional.pad(frames, [0, 0] * 4 + [start, after]) if start or after else frames

    def _between(self, start: int, ends: Tensor) -> Tensor:
        is_inside = (self._steps[:, None] >= start) & (self._steps[:, None] < ends)
        return is_inside[:, :, None, None, None]

    def _read(self, trace: Tensor) -> Tensor:
        readout, start = self._schedule.readout, self._answer_start
        sends_changes = self._network.layers[-1].neuron.sends == "changes"
        trace = trace.cumsum(0) if sends_changes else trace
        if self._schedule.reads_trace:
            return trace[start:].movedim(0, 1).flatten(1)
        if sends_changes or readout in ("last", "membrane"):
            return trace[self._ends - 1, torch.arange(trace.shape[1])].flatten(1)
        is_answer = self._between(start, self._ends)
        if readout == "peak":
            return trace.masked_fill(~is_answer, -torch.inf).amax(0).flatten(1)
        return (trace * is_answer).sum(0).flatten(1)

    def activity(self, source: int) -> Tensor:
        """The messages of each neuron, for one sample."""
        if source == INPUT:
            is_repeated = self._is_still and not self._network.defaults.is_sent_once
            repeats = self._schedule.shown_steps // len(self._frames) if is_repeated else 1
            return repeats * messages_sent(self._frames, is_binary=False)
        sent = self._sent[source]
        if self._input_start or not self._is_still:
            sent = sent * self._between(self._input_start, self._ends)
        return messages_sent(sent, self._network.sends(source) == "spikes")

    def bias_spreads(self) -> list[float]:
        spreads = []
        for layer, sums in zip(self._network.layers, self._sums, strict=True):
            if layer.neuron.settles:  # Its bias meets the total of its sums, in other units.
                sums = sums.cumsum(0) / (UNIT << self._network.spike_exp)
            spreads.append(float(sums.std(correction=0)))
        return spreads


def _late(signal: Tensor, delay: IntArray) -> Tensor:
    """Each neuron's values, later by its own steps."""
    if delay.min() == delay.max():
        steps = min(int(delay.max()), len(signal))
        return functional.pad(signal, [0, 0] * 4 + [steps, -steps]) if steps else signal
    then = torch.arange(len(signal)).view(-1, 1, 1, 1, 1) - torch.tensor(delay)
    then = then.to(signal.device)
    return signal.gather(0, then.clamp(min=0).expand_as(signal)) * (then >= 0)
