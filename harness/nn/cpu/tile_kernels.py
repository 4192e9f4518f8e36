"""Convolution by tiles: transform them, multiply over the channels, and transform them back.

Images are (N, H, W, C). Transformed tiles are (points, tiles, C), and so are transformed weights,
whose output channels stand for the tiles. A few rows of tiles go at a time, to stay in the cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.nn.cpu.threads import kernel
from harness.nn.cpu.vector_loops import (
    BLOCK_ROWS,
    BLOCK_VECTORS,
    BYTES,
    LANES,
    multiply_block,
    transform,
)

Floats = NDArray[np.float32]
_CACHE_LINE = 16  # In values.


class Tiling(NamedTuple):
    """How windows lie on an image, and which of `MATRICES` transforms them."""

    matrix: int
    points: int
    """Along one axis."""
    rows: int = 1
    columns: int = 1
    step: int = 0
    top: int = 0
    left: int = 0
    """The padding."""


@kernel
def _aligned(planes: int, rows: int, length: int) -> Floats:
    values = np.empty(planes * rows * length + _CACHE_LINE, np.float32)
    start = -np.int64(values.ctypes.data) // BYTES % _CACHE_LINE
    return values[start : start + planes * rows * length].reshape(planes, rows, length)


@kernel
def room(points: int, tiles: int, channels: int) -> Floats:
    """For transformed tiles. Odd strides keep rows and points from sharing sets of the cache."""
    length = channels + (_CACHE_LINE if channels % (4 * _CACHE_LINE) == 0 else 0)
    return _aligned(points, tiles + -tiles % BLOCK_ROWS + 1, length)[:, :, :channels]


@kernel
def _address(values: Any) -> np.int64:
    return np.int64(values.ctypes.data)


@kernel
def _transform(
    case: int, window: int, stride: int, first: int, last: int, spare: int, *products: int
) -> None:
    """Compiled once, where each use of the intrinsic would be compiled again."""
    transform(case, window, stride, first, last, spare, products[0], products[1], products[2])


@kernel
def move_tiles(
    images: Floats, tiling: Tiling, first: int, last: int, tiles: Floats, is_back: bool
) -> None:
    """Transform those rows of tiles, counted through all images, or write them back."""
    _, height, width, channels = images.shape
    halfway = _aligned(tiling.points + 1, width + 1, channels)
    halfway[-1] = 0
    case, spare = 2 * tiling.matrix + is_back, _address(halfway[-1])
    line, pixel, spacing = images.strides[1], images.strides[2], tiles.strides[0]
    lines = (_address(halfway), halfway.strides[0], width * channels)
    for band in range(first, last):
        image, top = images[band // tiling.rows], band % tiling.rows * tiling.step - tiling.top
        window = _address(image) + top * line
        if not is_back:
            _transform(case, window, line, -top, height - top, spare, *lines)
        for point in range(tiling.points):
            if is_back:
                halfway[point] = 0
            for column in range(tiling.columns):
                left, tile = column * tiling.step - tiling.left, (band - first) * tiling.columns
                across = lines[0] + point * lines[1] + left * pixel
                at = _address(tiles[point * tiling.points, tile + column])
                _transform(case, across, pixel, -left, width - left, spare, at, spacing, channels)
        if is_back:
            if band % tiling.rows == 0:
                image[:] = 0
            _transform(case, window, line, -top, height - top, spare, *lines)


@kernel
def _multiply(
    out: tuple[int, int],
    left: tuple[int, int, int],
    right: tuple[int, int],
    sizes: tuple[int, int, int],
    adds: bool,
) -> None:
    """Each matrix is an address and its strides."""
    rows, depth, columns = sizes
    whole = columns // LANES
    blocks = -(-whole // BLOCK_VECTORS)
    for block in range(blocks):  # As even as can be: a single vector would wait for its own sums.
        first = whole * block // blocks
        vectors, done = whole * (block + 1) // blocks - first, first * LANES
        for row in range(0, rows, BLOCK_ROWS):
            multiply_block(
                2 * (vectors - 1) + adds,
                out[0] + row * out[1] + done * BYTES,
                out[1],
                left[0] + row * left[1],
                left[1],
                left[2],
                right[0] + done * BYTES,
                right[1],
                depth,
            )


@kernel
def _weigh(tiles: Floats, count: int, weights: Floats, groups: int, out: Floats) -> None:
    """`weights` have a row for each channel of `tiles`."""
    inputs, outputs = tiles.shape[2] // groups, out.shape[2] // groups
    for point in range(len(tiles)):
        for group in range(groups):
            _multiply(
                (_address(out[point, 0, group * outputs :]), out.strides[1]),
                (_address(tiles[point, 0, group * inputs :]), tiles.strides[1], BYTES),
                (_address(weights[point, group * inputs]), weights.strides[1]),
                (count, inputs, outputs),
                False,
            )


@kernel
def _correlate(
    errors: Floats, tiles: Floats, count: int, groups: int, out: Floats, adds: bool
) -> None:
    inputs, outputs = tiles.shape[2] // groups, errors.shape[2] // groups
    for point in range(len(tiles)):
        for group in range(groups):
            _multiply(
                (_address(out[point, group * outputs]), out.strides[1]),
                (_address(errors[point, 0, group * outputs :]), BYTES, errors.strides[1]),
                (_address(tiles[point, 0, group * inputs :]), tiles.strides[1]),
                (outputs, count, inputs),
                adds,
            )


@kernel
def _cleared_room(tiling: Tiling, bands: int, channels: int) -> Floats:
    """The spare tiles are multiplied too, and stray bits could be slow numbers."""
    tiles = room(tiling.points**2, bands * tiling.columns, channels)
    tiles[:, bands * tiling.columns :] = 0
    return tiles


@kernel
def convolve(
    images: Floats, reading: Tiling, weights: Floats, sums: Floats, writing: Tiling, bands: int
) -> None:
    """`weights` have a row for each input channel, and `bands` rows of tiles go at a time."""
    groups, total = sums.shape[3] // weights.shape[2], len(images) * reading.rows
    tiles = _cleared_room(reading, bands, images.shape[3])
    products = _cleared_room(reading, bands, sums.shape[3])
    for first in range(0, total, bands):
        last = min(first + bands, total)
        move_tiles(images, reading, first, last, tiles, np.bool_(False))
        _weigh(tiles, (last - first) * reading.columns, weights, groups, products)
        move_tiles(sums, writing, first, last, products, np.bool_(True))


@kernel
def convolve_back(
    images: Floats,
    reading: Tiling,
    weights: Floats,
    errors: Floats,
    writing: Tiling,
    bands: int,
    of_images: Floats,
) -> Floats:
    """Returns the gradient of `weights`, which have a row for each output channel.

    `of_images` gets theirs, unless it is empty.
    """
    groups, total = images.shape[3] // weights.shape[2], len(images) * reading.rows
    tiles = _cleared_room(reading, bands, images.shape[3])
    products = _cleared_room(reading, bands, errors.shape[3])
    of_weights = room(len(weights), errors.shape[3], weights.shape[2])
    for first in range(0, total, bands):
        last = min(first + bands, total)
        count = (last - first) * reading.columns
        move_tiles(images, reading, first, last, tiles, np.bool_(False))
        move_tiles(errors, writing, first, last, products, np.bool_(False))
        _correlate(products, tiles, count, groups, of_weights, first > 0)
        if len(of_images):
            _weigh(products, count, weights, groups, tiles)
            move_tiles(of_images, reading, first, last, tiles, np.bool_(True))
    return of_weights
