"""Normalising by the batch, with the compiled kernels where they are faster than PyTorch's."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.nn import cpu_kernels
from harness.nn.arithmetic import channels_last

EPSILON = 1e-5
_lines = partial(cpu_kernels.rows, by_line=True)


def batch_norm(sums: Tensor, mean: Tensor, variance: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    """Each channel's mean and unbiased variance are left in `mean` and `variance`."""
    if cpu_kernels.suit(sums):
        return _CompiledBatchNorm.apply(channels_last(sums), mean, variance, gain, shift)
    return functional.batch_norm(sums, mean, variance, gain, shift, True, 1.0, EPSILON)


class _CompiledBatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, sums: Tensor, mean: Tensor, variance: Tensor, gain: Tensor, shift: Tensor
    ) -> Tensor:
        out, count = torch.empty_like(sums), sums.numel() // len(gain)
        gains, shifts = gain.detach().numpy(), shift.detach().numpy()
        centre, biased = cpu_kernels.normalise(
            _lines(sums), gains, shifts, np.float32(EPSILON), _lines(out)
        )
        mean.numpy()[:], variance.numpy()[:] = centre, biased * (count / (count - 1))
        ctx.save_for_backward(sums)
        ctx.by_channel = gains, centre, np.sqrt(biased + EPSILON)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, Tensor, Tensor]:
        (sums,) = ctx.saved_tensors
        out = torch.empty_like(sums)
        of_gain, of_shift = cpu_kernels.normalise_back(
            _lines(gradient), _lines(sums), *ctx.by_channel, _lines(out)
        )
        return out, None, None, torch.from_numpy(of_gain), torch.from_numpy(of_shift)
