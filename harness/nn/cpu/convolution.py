"""A convolution for training that needs a fraction of the products, and is not exact."""

import math
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.graph import Conv, Synapse
from harness.nn.cpu import tile_kernels
from harness.nn.cpu.threads import in_parts, suit
from harness.nn.cpu.tile_kernels import Floats, Tiling
from harness.nn.cpu.toom_cook import GEOMETRIES, TILE, Transforms
from harness.nn.cpu.vector_loops import LANES, MATRICES

_TILES_AT_ONCE = 48
_FEW_WEIGHTS = 50_000  # Waking a thread would take as long.


def can_tile(conv: Synapse, weight: Tensor) -> bool:
    if not isinstance(conv, Conv):
        return False
    geometries = set(zip(conv.kernel, conv.stride, strict=True))
    is_plain = not conv.is_routed and conv.dilation == (1, 1) and len(geometries) == 1
    fills_vectors = not (weight.shape[1] % LANES or len(weight) // conv.groups % LANES)
    is_fast = suit(weight) and weight.dtype == torch.float32
    return is_plain and geometries.pop() in GEOMETRIES and fills_vectors and is_fast


def _array(values: Tensor) -> Floats:
    return np.ascontiguousarray(values.detach().numpy().transpose(0, 2, 3, 1))


def _tensor(values: Floats) -> Tensor:
    return torch.from_numpy(values).permute(0, 3, 1, 2)


def _empty(*shape: int) -> Floats:
    """PyTorch starts its arrays on a line of the cache."""
    return torch.empty(shape).numpy()


def _transformed(weights: Floats, tiling: Tiling) -> Floats:
    out = tile_kernels.room(tiling.points**2, len(weights), weights.shape[3])
    if weights.size < _FEW_WEIGHTS:
        tile_kernels.move_tiles(weights, tiling, 0, len(weights), out, False)
        return out
    in_parts(
        lambda n: tile_kernels.move_tiles(weights, tiling, n.start, n.stop, out[:, n], False),
        len(weights),
    )
    return out


class TiledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, conv: Conv) -> Tensor:
        _, height, width = conv.output_shape(
            (conv.groups * conv.weight.shape[1], *values.shape[2:])
        )
        first = len(Transforms._fields) * GEOMETRIES.index((conv.kernel[0], conv.stride[0]))
        grid = len(MATRICES[first]), math.ceil(height / TILE), math.ceil(width / TILE)
        reading = Tiling(first, *grid, TILE * conv.stride[0], *conv.padding)
        taps, writing = Tiling(first + 1, grid[0]), Tiling(first + 2, *grid, TILE)
        bands = math.ceil(_TILES_AT_ONCE / reading.columns)
        ctx.save_for_backward(values, weight)
        ctx.plan = reading, taps, writing, bands
        by_input = weight.detach().unflatten(0, (conv.groups, -1)).permute(0, 2, 3, 4, 1)
        weights = _transformed(by_input.flatten(0, 1).contiguous().numpy(), taps)
        images, sums = _array(values), _empty(len(values), height, width, len(weight))
        in_parts(
            lambda n: tile_kernels.convolve(images[n], reading, weights, sums[n], writing, bands),
            len(images),
        )
        return _tensor(sums)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        images, weight, errors = map(_array, (*ctx.saved_tensors, gradient))
        reading, taps, writing, bands = ctx.plan
        weights = _transformed(weight, taps)
        of_images = _empty(len(images) if ctx.needs_input_grad[0] else 0, *images.shape[1:])

        def of_weight(n: slice) -> Floats:
            found = tile_kernels.convolve_back(
                images[n], reading, weights, errors[n], writing, bands, of_images[n]
            )
            out = _empty(*weight.shape)
            tile_kernels.move_tiles(out, taps, 0, len(out), found, True)
            return out

        of_weights = reduce(np.add, in_parts(of_weight, len(images)))
        return _tensor(of_images) if len(of_images) else None, _tensor(of_weights), None
