"""The threads that share a compiled loop's images between them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

import torch
from numba import njit
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")
kernel: Callable[[Any], Any] = njit(cache=True, nogil=True, error_model="numpy")
# The rest of a step has one thread. With more than these, PyTorch's own loops are as fast.
MOST_THREADS = 4
_TEAM: ContextVar[tuple[ThreadPoolExecutor | None, int]] = ContextVar("team", default=(None, 1))


def suit(values: Tensor) -> bool:
    is_known = values.dtype in (torch.float32, torch.bfloat16)
    return values.is_cpu and is_known and torch.get_num_threads() <= MOST_THREADS


@contextmanager
def own_threads() -> Iterator[None]:
    """Take over PyTorch's threads, which would keep their cores busy while they wait."""
    count = torch.get_num_threads()
    with ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        token = _TEAM.set((pool, count))
        torch.set_num_threads(1)
        try:
            yield
        finally:
            pool.shutdown()
            torch.set_num_threads(count)
            _TEAM.reset(token)


def mapped(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Outside `own_threads`, the caller does it all."""
    pool, count = _TEAM.get()
    if pool is None or count == 1:
        return list(map(work, items))
    if len(items) > count:
        return list(pool.map(work, items))
    others = [pool.submit(work, item) for item in items[1:]]
    return [*map(work, items[:1]), *(other.result() for other in others)]


def in_parts(work: Callable[[slice], Result], length: int) -> list[Result]:
    """One part for each thread. The parts are always the same, so sums repeat bit for bit."""
    count = min(_TEAM.get()[1], length)
    ends = (length * part // count for part in range(count + 1))
    return mapped(work, [slice(*pair) for pair in pairwise(ends)])
