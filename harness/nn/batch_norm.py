"""Normalising by the batch, with the compiled kernels where they are faster than PyTorch's."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from harness.nn import cpu_kernels
from harness.nn.arithmetic import channels_last
from harness.nn.cpu_kernels import Rows

EPSILON = 1e-5


def batch_norm(sums: Tensor, mean: Tensor, variance: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    """Each channel's mean and unbiased variance are left in `mean` and `variance`."""
    if cpu_kernels.suit(sums):
        return _CompiledBatchNorm.apply(channels_last(sums), mean, variance, gain, shift)
    return functional.batch_norm(sums, mean, variance, gain, shift, True, 1.0, EPSILON)


class _Layout:
    """A row is one line of an image, which is long enough to fill the vector registers."""

    def __init__(self, values: Tensor) -> None:
        self.count = values.numel() // values.shape[1]
        self._width = values.shape[3] if values.dim() == 4 else 1

    def rows(self, *tensors: Tensor) -> list[Rows]:
        return [cpu_kernels.rows(each, self.count // self._width) for each in tensors]

    def columns(self, *by_channel: Tensor) -> Rows:
        return torch.stack(by_channel).repeat(1, self._width).numpy()

    def means(self, sums: Rows) -> Tensor:
        return torch.from_numpy(sums).view(len(sums), self._width, -1).sum(1) / self.count


class _CompiledBatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, sums: Tensor, mean: Tensor, variance: Tensor, gain: Tensor, shift: Tensor
    ) -> Tensor:
        layout, out = _Layout(sums), torch.empty_like(sums)
        # Squares are taken from a value near the mean, or a large mean would swamp the variance.
        near = sums[-1].float().reshape(len(gain), -1).mean(1)
        values, results = layout.rows(sums, out)
        moments = cpu_kernels.column_sums(values, values, *layout.columns(near, near))
        offset, square = layout.means(moments)
        centre, biased = near + offset, (square - offset * offset).clamp_(min=0)
        mean.copy_(centre)
        variance.copy_(biased * (layout.count / (layout.count - 1)))
        inverse = (biased + EPSILON).rsqrt_()
        factor = gain * inverse
        cpu_kernels.scale(values, *layout.columns(factor, shift - centre * factor), results)
        ctx.save_for_backward(sums, centre, inverse, factor)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, Tensor, Tensor]:
        sums, centre, inverse, factor = ctx.saved_tensors
        layout, out = _Layout(sums), torch.empty_like(sums)
        gradients, values, results = layout.rows(gradient, sums, out)
        centres = layout.columns(torch.zeros_like(centre), centre)
        average, along = layout.means(cpu_kernels.column_sums(gradients, values, *centres))
        of_sums = -factor * inverse * inverse * along
        terms = layout.columns(factor, of_sums, -factor * average - of_sums * centre)
        cpu_kernels.mix(gradients, values, *terms, results)
        return out, None, None, along * inverse * layout.count, average * layout.count
