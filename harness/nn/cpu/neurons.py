"""Sigma-delta neurons in training, with or without the batch norm before them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.nn.cpu import neuron_kernels
from harness.nn.cpu.neuron_kernels import Rows
from harness.nn.cpu.threads import in_parts

_LONGEST_ROW = 512  # A row's constants and totals then stay in the nearest cache.


class Limits(NamedTuple):
    """Potentials beyond them are pushed back, by `penalty` times their excess."""

    lowest: float
    highest: float
    penalty: float


class Statistics(NamedTuple):
    """Where batch norm leaves each channel's mean and unbiased variance."""

    mean: Tensor
    variance: Tensor
    epsilon: float


class _Layout:
    """Of tensors like `values`, as the kernels take them."""

    def __init__(self, values: Tensor) -> None:
        self._moved, self._precision = values.movedim(1, -1).shape, values.dtype
        self.channels = values.shape[1]
        self.count = values.numel() // self.channels
        pixels, most = self.count // len(values), max(1, _LONGEST_ROW // self.channels)
        self._pixels = max(n for n in range(1, min(most, pixels) + 1) if pixels % n == 0)
        self._shape = -1, pixels // self._pixels, self._pixels * self.channels

    def empty(self) -> Tensor:
        return torch.empty(self._moved, dtype=self._precision).movedim(-1, 1)

    def rows(self, values: Tensor) -> Rows:
        """A view, if the channels lie last."""
        values = values.detach().movedim(1, -1).contiguous().view(self._shape)
        return (values.view(torch.int16) if values.dtype == torch.bfloat16 else values).numpy()

    def by_place(self, *by_channel: Rows) -> Rows:
        return (
            np.array(by_channel, np.float32)[:, None]
            .repeat(self._pixels, 1)
            .reshape(len(by_channel), -1)
        )

    def totals(self, work: Callable[[slice], Rows]) -> Rows:
        """By channel, over all images."""
        found = np.sum(in_parts(work, self._moved[0]), axis=0)
        return found.reshape(*found.shape[:-1], -1, self.channels).sum(-2)

    def mean_and_variance(self, sums: Rows) -> tuple[Rows, Rows]:
        def moments(centre: Rows, images: Rows) -> Rows:
            return neuron_kernels.moments(images, self.by_place(centre)[0])

        # Squares are taken from a value near the mean, or a large mean would swamp the variance.
        last = moments(np.zeros(self.channels), sums[-1:])[0].reshape(-1, self.channels)
        near = last.sum(0) * (len(sums) / self.count)
        first, second = self.totals(lambda n: moments(near, sums[n])) / self.count
        return near + first, np.maximum(second - first * first, 0)


class CompiledNeurons(torch.autograd.Function):
    """What they send when the first image is their rest, and each channel's mean of that.

    The arithmetic is that of `SigmaDeltaStep`. With `statistics`, the sums are first normalised,
    and `skip` is added afterwards.
    """

    @staticmethod
    def forward(
        ctx: Any,
        sums: Tensor,
        threshold: Tensor | float,
        limits: Limits,
        skip: Tensor | None = None,
        gain: Tensor | None = None,
        shift: Tensor | None = None,
        statistics: Statistics | None = None,
    ) -> tuple[Tensor, Tensor]:
        layout = _Layout(sums)
        values, level = layout.rows(sums), np.float32(float(threshold))
        skips = values[:0] if skip is None else layout.rows(skip.to(sums.dtype))
        mean = offset = np.zeros(layout.channels, np.float32)
        factor, spread = mean + 1, None
        if statistics and gain is not None and shift is not None:
            mean, variance = layout.mean_and_variance(values)
            statistics.mean.numpy()[:] = mean
            statistics.variance.numpy()[:] = variance * (layout.count / (layout.count - 1))
            spread = np.sqrt(variance + statistics.epsilon)
            factor = gain.detach().numpy() / spread
            offset = shift.detach().numpy() - mean * factor
        scaling, sent = layout.by_place(factor, offset), layout.empty()
        out, rest = layout.rows(sent), np.empty_like(values[:1])
        neuron_kernels.send(values[:1], skips[:1], scaling, np.zeros_like(rest[0]), level, rest)
        totals = layout.totals(
            lambda n: neuron_kernels.send(values[n], skips[n], scaling, rest[0], level, out[n])
        )
        ctx.save_for_backward(sums, skip)
        learned = level if ctx.needs_input_grad[1] else 0
        ctx.kept = layout, np.array([*limits, learned], np.float32), factor, offset, mean, spread
        return sent, torch.from_numpy(totals / layout.count)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, of_means: Tensor) -> tuple[Tensor | None, ...]:
        (sums, skip), (layout, limits, factor, offset, mean, spread) = ctx.saved_tensors, ctx.kept
        passed = layout.empty()
        gradients, values, out = map(layout.rows, (gradient, sums, passed))
        skips = values[:0] if skip is None else layout.rows(skip.to(sums.dtype))
        constants = layout.by_place(factor, offset, mean, of_means.numpy() / layout.count)
        of_shift, along, near = layout.totals(
            lambda n: neuron_kernels.pass_back(
                gradients[n], values[n], skips[n], constants, limits, out[n]
            )
        )
        of_threshold = torch.tensor(near.sum()) if ctx.needs_input_grad[1] else None
        of_skip = None if skip is None else passed.to(skip.dtype, copy=True)
        if spread is None:
            return passed, of_threshold, None, of_skip, None, None, None
        slope = -factor * along / spread**2 / layout.count
        back = layout.by_place(factor, slope, -factor * of_shift / layout.count - slope * mean)
        in_parts(lambda n: neuron_kernels.normalise_back(out[n], values[n], back), len(out))
        of_gain = torch.from_numpy(along / spread)
        return passed, of_threshold, None, of_skip, of_gain, torch.from_numpy(of_shift), None
