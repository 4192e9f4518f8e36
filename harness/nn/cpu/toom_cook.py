"""Matrices that give four outputs of a convolution with few products.

Along one axis, `outputs = output.T @ ((kernel @ taps) * (input @ window))`. See Lavin and Gray
2016, arXiv 1509.09308. With a stride of 2, the even and the odd taps are two such convolutions.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval
from numpy.typing import NDArray
from scipy.linalg import block_diag

Matrix = NDArray[np.float64]
TILE = 4
GEOMETRIES = [(kernel, stride) for kernel in (3, 5, 7) for stride in (1, 2)]
# Pairs of reciprocals keep the rounding error lowest (Barabasz et al. 2020, arXiv 1803.10986).
_POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4, -1 / 4)


class Transforms(NamedTuple):
    """Each has a row for every product."""

    input: Matrix
    kernel: Matrix
    output: Matrix


def transforms(kernel: int, stride: int) -> Transforms:
    phases = [_unstrided(len(range(phase, kernel, stride))) for phase in range(stride)]
    inputs, kernels, outputs = zip(*phases, strict=True)
    return Transforms(_interleaved(inputs), _interleaved(kernels), np.vstack(outputs))


def _interleaved(phases: tuple[Matrix, ...]) -> Matrix:
    """Side by side, with their columns taking turns."""
    turns = np.concatenate([np.arange(phase.shape[1]) for phase in phases])
    return block_diag(*phases)[:, turns.argsort(kind="stable")]


def _unstrided(taps: int) -> Transforms:
    """Polynomials are multiplied at some points and at infinity, and then interpolated."""
    if taps == 1:
        return Transforms(np.eye(TILE), np.ones((TILE, 1)), np.eye(TILE))
    points = np.array(_POINTS[: TILE + taps - 2])
    bases = [np.append(polyfromroots(points[points != point]), 0) for point in points]
    scales = [polyval(point, basis) for point, basis in zip(points, bases, strict=True)]

    def values(terms: int) -> Matrix:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    kernel = values(taps) / np.array([*scales, 1])[:, None]
    return Transforms(np.array([*bases, polyfromroots(points)]), kernel, values(TILE))
