"""Batch norm and the sigma-delta step, compiled, for training on a few CPU cores.

PyTorch makes a dozen passes over each layer's values for these two, which take as long as the
convolutions. The arrays here are rows of channels-last values. NumPy has no bfloat16, so that type
comes as int16, and the arithmetic is float32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit, types
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

Rows = NDArray[Any]
kernel: Callable[[Any], Any] = njit(cache=True, nogil=True, error_model="numpy")
f32, u32 = np.float32, np.uint32
# The kernels use one thread. With more than these, PyTorch's own are as fast.
MOST_THREADS = 4


def suit(values: Tensor) -> bool:
    is_known = values.dtype in (torch.float32, torch.bfloat16)
    return values.is_cpu and is_known and torch.get_num_threads() <= MOST_THREADS


def rows(values: Tensor, count: int) -> Rows:
    """A view, if `values` lie channels last."""
    flat = values.detach().movedim(1, -1).reshape(count, -1).contiguous()
    return (flat.view(torch.int16) if flat.dtype == torch.bfloat16 else flat).numpy()


def _read(stored: Any) -> Any: ...


def _stored(value: Any, like: Rows) -> Any: ...


@overload(_read)
def _compiled_read(stored: Any) -> Any:
    def widened(stored: Any) -> Any:
        return u32(u32(stored) << u32(16)).view(f32)

    def same(stored: Any) -> Any:
        return stored

    return widened if stored == types.int16 else same


@overload(_stored)
def _compiled_stored(value: Any, like: Any) -> Any:
    def rounded_to_even(value: Any, like: Any) -> Any:
        bits = f32(value).view(u32)
        return np.int16(u32(bits + u32(0x7FFF) + ((bits >> u32(16)) & u32(1))) >> u32(16))

    def same(value: Any, like: Any) -> Any:
        return value

    return rounded_to_even if like.dtype == types.int16 else same


@kernel
def column_sums(first: Rows, second: Rows, first_centre: Rows, second_centre: Rows) -> Rows:
    """Of the first, and of its product with the second, each taken from its centre."""
    sums, products = np.zeros_like(first_centre), np.zeros_like(first_centre)
    for row in range(len(first)):
        for i in range(len(sums)):
            value = _read(first[row, i]) - first_centre[i]
            sums[i] += value
            products[i] += value * (_read(second[row, i]) - second_centre[i])
    return np.stack((sums, products))


@kernel
def scale(values: Rows, factors: Rows, offsets: Rows, out: Rows) -> None:
    for row in range(len(out)):
        for i in range(len(offsets)):
            out[row, i] = _stored(_read(values[row, i]) * factors[i] + offsets[i], out)


@kernel
def mix(first: Rows, second: Rows, factors: Rows, others: Rows, offsets: Rows, out: Rows) -> None:
    for row in range(len(out)):
        for i in range(len(offsets)):
            total = _read(first[row, i]) * factors[i] + _read(second[row, i]) * others[i]
            out[row, i] = _stored(total + offsets[i], out)


@kernel
def send(potentials: Rows, threshold: f32, out: Rows) -> None:
    """A row is an image, and the first is the blank one."""
    rest = np.empty(out.shape[1], f32)
    for i in range(len(rest)):
        blank = _read(potentials[0, i])
        rest[i] = blank if blank >= threshold else f32(0)
    for row in range(len(out)):
        for i in range(len(rest)):
            activation = max(_read(potentials[row, i]), f32(0))
            has_moved = abs(activation - rest[i]) >= threshold
            out[row, i] = _stored(activation if has_moved else rest[i], out)


@kernel
def pass_back(gradients: Rows, potentials: Rows, limit: f32, penalty: f32, out: Rows) -> None:
    for row in range(len(out)):
        for i in range(out.shape[1]):
            potential, gradient = _read(potentials[row, i]), _read(gradients[row, i])
            excess = potential - min(max(potential, -limit), limit)
            out[row, i] = _stored((gradient if potential > 0 else f32(0)) + penalty * excess, out)
