"""The chip's weights, sums and sigma-delta messages as tensors in real units, with gradients."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from harness.fixed_point import TRAINED_WEIGHT_LIMIT, UNIT
from harness.graph import Conv, Synapse
from harness.graph.routing import convolved
from harness.nn.cpu.convolution import TiledConvolution, can_tile
from harness.nn.cpu.neurons import CompiledNeurons, Limits
from harness.nn.cpu.threads import suit
from harness.nn.cpu.vector_loops import LANES

MESSAGE_UNIT = UNIT * UNIT
RANGE_PENALTY = 0.03


def quantise(weight: Tensor) -> Tensor:
    """Round to the chip's weights. Gradients pass straight through."""
    integers = (weight.detach() * UNIT).round_().clamp_(-TRAINED_WEIGHT_LIMIT, TRAINED_WEIGHT_LIMIT)
    return integers.div_(UNIT) + (weight - weight.detach())


def channels_last(values: Tensor) -> Tensor:
    """The layout that convolutions run fastest in."""
    if values.dim() != 4:
        return values
    # With one channel both layouts hold the same bytes, and only fresh strides tell them apart.
    return values.to(memory_format=torch.channels_last, copy=values.shape[1] == 1)


def weigh(synapse: Synapse, values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not isinstance(synapse, Conv):
        return functional.linear(values.flatten(1), weight, bias)
    return convolved(synapse, values, weight, bias)


def weigh_roughly(synapse: Synapse, values: Tensor, weight: Tensor) -> Tensor:
    """The fastest way, for training, whose sums need not be exact."""
    is_narrow = isinstance(synapse, Conv) and synapse.groups == 1 and weight.shape[1] < LANES
    if is_narrow and (weight.is_cuda or (weight.dtype == torch.float32 and suit(weight))):
        # The fast kernels of both devices take channels eight at a time.
        spare = 0, 0, 0, 0, 0, LANES - weight.shape[1]
        values, weight = (channels_last(functional.pad(v, spare)) for v in (values, weight))
    if can_tile(synapse, weight):
        return TiledConvolution.apply(values, weight, synapse)
    return weigh(synapse, values, weight)


class Rest(NamedTuple):
    """Where a layer stands before the image arrives."""

    sent: Tensor
    """The activation at each neuron's last message."""
    received: Tensor
    """The sum of its messages, which flooring leaves a little lower."""


def reaching(change: Tensor, threshold: Tensor | float) -> Tensor:
    """Zero wherever the magnitude is below the threshold."""
    if isinstance(threshold, Tensor):
        return change * (change.abs() >= threshold)
    # hardshrink also drops what equals its limit, so the limit is the next value down.
    limit = torch.tensor(threshold, dtype=change.dtype)
    return functional.hardshrink(change, float(torch.nextafter(limit, -limit)))


def message(change: Tensor, threshold: Tensor | float) -> Tensor:
    """What a neuron sends when its activation has moved by `change` since its last message."""
    return reaching(change, threshold).mul_(MESSAGE_UNIT).floor_().div_(MESSAGE_UNIT)


class SigmaDeltaStep(torch.autograd.Function):
    """The sum of all that sigma-delta neurons have sent, once a held image has reached them.

    They start from `rest`, or without one from zero state, as in SLAYER. In training, which gives
    `limits`, rest is their answer to the batch's first image, a blank one.

    The backward pass is SLAYER's: straight through the threshold and the floor, masked by ReLU.
    It adds the gradient of a quadratic penalty on potentials beyond the limits. The chip's ReLU has
    no cap, so clipping them would train a network that it cannot run.
    """

    @staticmethod
    def forward(
        ctx: Any,
        potential: Tensor,
        threshold: Tensor | float,
        rest: Rest | None,
        limits: Limits | None,
    ) -> Tensor:
        ctx.save_for_backward(potential)
        ctx.limits, ctx.threshold = limits, threshold
        activation = potential.relu()
        if limits:  # The floor is finer than bfloat16.
            blank = reaching(activation[:1], threshold)
            return reaching(activation.sub_(blank), threshold).add_(blank)
        if rest is None:
            return message(activation, threshold)
        return message(activation.sub_(rest.sent), threshold).add_(rest.received)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (potential,) = ctx.saved_tensors
        of_threshold = None
        if ctx.needs_input_grad[1]:  # A higher one silences the neurons that are just around it.
            is_near = (potential - ctx.threshold).abs_() < ctx.threshold / 2
            of_threshold = -(gradient * is_near).sum(dtype=torch.float32)
        passed = torch.ops.aten.threshold_backward(channels_last(gradient), potential, 0)
        if ctx.limits:
            lowest, highest, penalty = ctx.limits
            passed.add_(potential - potential.clamp(lowest, highest), alpha=penalty)
        return passed, of_threshold, None, None


def limits_of(potential: Tensor, lowest: float, highest: float) -> Limits:
    return Limits(lowest, highest, RANGE_PENALTY / len(potential))


def sent_in_training(potential: Tensor, threshold: Tensor | float, limits: Limits) -> Tensor:
    if suit(potential):
        return CompiledNeurons.apply(potential, threshold, limits)[0]
    return SigmaDeltaStep.apply(potential, threshold, None, limits)
