"""Batch norm and the sigma-delta step, in as few passes over a layer's values as they allow.

Values are (images, rows, a few pixels with their channels last). NumPy has no bfloat16, so that
type comes as int16, and the arithmetic is float32. Constants and totals are by place in a row.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from harness.nn.cpu.threads import kernel

Rows = NDArray[Any]
f32 = np.float32
u32 = np.uint32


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
def moments(sums: Rows, centre: Rows) -> Rows:
    """Totals of the distances from `centre`, and of their squares."""
    totals = np.zeros((2, len(centre)), f32)
    for image in range(len(sums)):
        firsts, seconds = np.zeros(len(centre), f32), np.zeros(len(centre), f32)
        for row in range(sums.shape[1]):
            for i in range(len(centre)):
                distance = _read(sums[image, row, i]) - centre[i]
                firsts[i] += distance
                seconds[i] += distance * distance
        for i in range(len(centre)):  # By image, or float32 would lose the last ones.
            totals[0, i] += firsts[i]
            totals[1, i] += seconds[i]
    return totals


@kernel
def send(sums: Rows, skips: Rows, scaling: Rows, rest: Rows, threshold: f32, out: Rows) -> Rows:
    """Returns the totals of `out`. A potential is `sum * scaling[0] + scaling[1] + skip`."""
    totals, has_skips = np.zeros(out.shape[2], f32), len(skips) > 0
    for image in range(len(out)):
        for row in range(out.shape[1]):
            for i in range(len(totals)):
                potential = _read(sums[image, row, i]) * scaling[0, i] + scaling[1, i]
                if has_skips:
                    potential += _read(skips[image, row, i])
                activation, before = max(potential, f32(0)), _read(rest[row, i])
                sent = activation if abs(activation - before) >= threshold else before
                out[image, row, i] = _stored(sent, out)
                totals[i] += sent
    return totals


@kernel
def pass_back(
    gradients: Rows, sums: Rows, skips: Rows, constants: Rows, limits: Rows, out: Rows
) -> Rows:
    """The gradients of the potentials, from those of what was sent and of its totals.

    Returns their totals, those of their products with the centred sums, and the threshold's,
    which a threshold of 0 leaves out.
    """
    length, has_skips = out.shape[2], len(skips) > 0
    totals, terms = np.zeros((3, length), f32), np.empty(length, f32)
    lowest, highest, penalty, threshold = limits[0], limits[1], limits[2], limits[3]
    for image in range(len(out)):
        for row in range(out.shape[1]):
            # In one loop, so many arrays would keep the compiler from using vectors.
            for i in range(length):
                terms[i] = _read(sums[image, row, i]) * constants[0, i] + constants[1, i]
            for i in range(length if has_skips else 0):
                terms[i] += _read(skips[image, row, i])
            for i in range(length if threshold else 0):
                is_near = abs(terms[i] - threshold) < threshold * f32(0.5)
                gradient = _read(gradients[image, row, i]) + constants[3, i]
                totals[2, i] -= gradient if is_near else f32(0)
            for i in range(length):
                potential, gradient = terms[i], _read(gradients[image, row, i]) + constants[3, i]
                excess = potential - min(max(potential, lowest), highest)
                terms[i] = (gradient if potential > 0 else f32(0)) + penalty * excess
                out[image, row, i] = _stored(terms[i], out)
            for i in range(length):
                totals[0, i] += terms[i]
                totals[1, i] += terms[i] * (_read(sums[image, row, i]) - constants[2, i])
    return totals


@kernel
def normalise_back(gradients: Rows, sums: Rows, constants: Rows) -> None:
    """In place, from the gradients of the potentials to those of the sums."""
    factor, slope, offset = constants[0], constants[1], constants[2]
    for image in range(len(sums)):
        for row in range(sums.shape[1]):
            for i in range(sums.shape[2]):
                total = _read(gradients[image, row, i]) * factor[i] + offset[i]
                total += _read(sums[image, row, i]) * slope[i]
                gradients[image, row, i] = _stored(total, gradients)
