"""The sizes that suit a Pareto search's time, from a short trial on its device."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from harness.graph import Graph
from harness.nn.trainer.recipe import FEWEST_STEPS
from harness.search.candidates import Search, sized_candidate
from harness.search.execution.time_estimate import closing_s, judging_s
from harness.search.settings import SearchSettings
from harness.search.spaces.space import Cells
from harness.search.strategies.time_shares import LEADERS, PILOTS, SCORING, THINNING
from harness.training.spec_files import changed
from harness.training.trainer import time_update_s

_WIDTHS = [round(2 ** (step / 4), 3) for step in range(-12, 5)]
_SURVEYED = 16
# A network of a million multiply-adds should see so many images, and a larger one more by the
# square root. More passes than these teach little.
_SAMPLES, _MOST_PASSES = 500_000, 150
_TIME_POWER = 0.75  # An update's time grows with about this power of the multiply-adds.
# A larger batch is cheaper for each image, most of all on several threads.
_LARGER_BATCHES, _FEWEST_UPDATES, _MOST_BATCH_NEURONS = (128, 256, 512), 2000, 1 << 27
_FORECAST_S, _FEWEST_DRAWN = 0.12, 12
_LEAST_TRAINING = 3  # For each unit of time that a network takes to be judged.


def sized_for_time(search: Search, given: Collection[str]) -> SearchSettings:
    """The options that were `given` stay as they are."""
    settings, data = search.settings, search.data
    assert settings.pareto and settings.pareto.time_s
    time_s = settings.pareto.time_s
    sets_width = not data.is_temporal and not {"space", "width"} & {*given}
    sets_batch = not data.is_temporal and "batch_size" not in given
    for _ in range(sets_width + sets_batch):  # A second trial is nearer the sizes that it settles.
        seen = _samples_seen(search, time_s * LEADERS / settings.pareto.finalists)
        if sets_width:
            search = _widest(search, seen)
        if sets_batch:
            size = max(_batch_sizes(search, seen), default=settings.recipe.batch_size)
            search = _with(search, recipe=changed(settings.recipe, batch_size=size))
    if sets_width:
        search = _within_limits(search)
    recipe = changed(search.settings.recipe, validations=1)
    update_s = time_update_s(_typical(search), data, recipe)
    judged_s, closed_s = (cost(data, recipe, update_s) for cost in (judging_s, closing_s))
    affordable = {
        "budget": max(SCORING * time_s / _FORECAST_S, _FEWEST_DRAWN),
        "top_k": PILOTS / 2 * time_s / (_LEAST_TRAINING * judged_s),
    }
    counts = {
        name: max(min(int(count), getattr(settings, name)), settings.pareto.finalists)
        for name, count in affordable.items()
        if name not in given
    }
    rounds = int(THINNING * time_s / (_LEAST_TRAINING * (judged_s + closed_s)))
    pareto = changed(settings.pareto, rounds=max(min(rounds, settings.pareto.rounds), 1))
    return changed(search.settings, pareto=pareto, **counts)


def _with(search: Search, **changes: object) -> Search:
    return replace(search, settings=changed(search.settings, **changes))


def _at_width(search: Search, width: float) -> Search:
    return _with(search, space=changed(search.settings.space, width=width))


def _typical_cells(search: Search) -> Cells:
    return search.typical([cells for _, cells in search.drawn(_SURVEYED)])


def _typical(search: Search) -> Graph:
    return search.graph(_typical_cells(search))


def _samples_seen(search: Search, time_s: float) -> Callable[[Graph], float]:
    """How many a network is trained on in this time."""
    timed, recipe = _typical(search), search.settings.recipe
    samples = time_s / time_update_s(timed, search.data, recipe) * recipe.batch_size
    return lambda graph: samples * (timed.multiply_adds / graph.multiply_adds) ** _TIME_POWER


def _batch_sizes(search: Search, seen: Callable[[Graph], float]) -> list[int]:
    """Those that leave enough updates, and that memory can hold."""
    graph = _typical(search)
    most = min(
        seen(graph) / _FEWEST_UPDATES,
        len(search.data.training) / FEWEST_STEPS,
        _MOST_BATCH_NEURONS / graph.neurons,
    )
    return [size for size in _LARGER_BATCHES if size <= most]


def _widest(search: Search, seen: Callable[[Graph], float]) -> Search:
    """The widest that is trained enough."""
    found, most = _at_width(search, _WIDTHS[0]), _MOST_PASSES * len(search.data.training)
    for wider in (_at_width(search, width) for width in _WIDTHS[1:]):
        graph = _typical(wider)
        if seen(graph) < min(_SAMPLES * math.sqrt(graph.multiply_adds / 1e6), most):
            break
        found = wider
    return found


def _within_limits(search: Search) -> Search:
    """Narrower, until a typical network fits the limits, and one chip if they allow no more."""
    limits = search.settings.limits
    most_chips = limits.chips if limits and limits.chips else 1
    for width in reversed([width for width in _WIDTHS if width <= search.settings.space.width]):
        search = _at_width(search, width)
        typical = sized_candidate(search, 0, _typical_cells(search))
        if typical.status == "scored" and typical.forecast_chips <= most_chips:
            break
    return search
