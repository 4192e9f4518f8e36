"""The loops over samples and steps around a program's machine code, forward and backward.

Series are (steps, samples, neurons). The tape has, for each step and sample, the sum that arrived
and then the states that it met.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.neurons.programs.machine_code import MachineCode, take_step
from harness.nn.cpu.threads import kernel

Integers = NDArray[np.int32]
Series = NDArray[np.float32]


@kernel
def _copy(source: NDArray[Any], destination: NDArray[Any]) -> None:
    for i in range(source.size):
        destination[i] = source[i]


@kernel
def forward(
    code: MachineCode,
    sums: Series,
    trained: Integers,
    states: Integers,
    voltage_row: int,
    tape: Integers,
    sent: Series,
    voltages: Series,
) -> None:
    """`trained` has the inputs after the first, made flat. An empty array is not filled."""
    size = sums.shape[2]
    inputs, messages = np.empty(size + trained.size, np.int32), np.empty(size, np.int32)
    _copy(trained, inputs[size:])
    for step in range(len(sums)):
        for sample in range(sums.shape[1]):
            state = states[sample]
            _copy(sums[step, sample], inputs)
            if tape.size:
                _copy(inputs[:size], tape[step, sample])
                _copy(state, tape[step, sample, size:])
            take_step(code, inputs, state, messages, messages)
            _copy(messages, sent[step, sample])
            if voltages.size:
                _copy(state[voltage_row * size : (voltage_row + 1) * size], voltages[step, sample])


@kernel
def backward(
    code: MachineCode,
    tape: Integers,
    trained: Integers,
    of_sent: Integers,
    of_voltages: Integers,
    states: Integers,
    of_sums: Integers,
) -> None:
    """Gradients come and go as the bits of their floats."""
    size = of_sums.shape[2]
    inputs = np.zeros(code.inputs * size, np.int32)
    _copy(trained, inputs[size:])
    for step in range(len(of_sums) - 1, -1, -1):
        for sample in range(of_sums.shape[1]):
            _copy(tape[step, sample, :size], inputs)
            _copy(tape[step, sample, size:], inputs[size + trained.size :])
            _copy(of_sent[step, sample], inputs[-2 * size :])
            if of_voltages.size:
                _copy(of_voltages[step, sample], inputs[-size:])
            take_step(code, inputs, states[sample], of_sums[step, sample], of_sums[step, sample])
