"""How long the rest of a search will take, from a short trial on this device."""

import math
import time
from contextlib import suppress

import torch

from harness.graph import Graph
from harness.nn.trainer.recipe import Recipe
from harness.search.candidates import Search, sized_candidate
from harness.search.folder import SPENT, SearchFolder
from harness.search.scores import DeadNetworkError, open_scorer
from harness.training.checkpoint import SUFFIX, Checkpoint
from harness.training.data import TrainingData
from harness.training.spec_files import changed
from harness.training.target_checks import find_misfit
from harness.training.trainer import estimate_epoch_s, time_update_s, validation_updates

_SURVEYED_CANDIDATES, _MOST_DRAWN = 31, 200
_COSTING_S = 1.5
# Beside an update's time: of simulating its batch, and of one that is pruned.
_SIMULATED_SHARE, _PRUNED_SLOWDOWN = 1.0, 1.15


def judging_s(data: TrainingData, recipe: Recipe, update_s: float) -> float:
    """Of a network's validations, its mapping and its prices, if an update takes so long."""
    return _COSTING_S + recipe.validations * validation_updates(data, recipe) * update_s


def closing_s(data: TrainingData, recipe: Recipe, update_s: float) -> float:
    """Of its profile on the test set."""
    return _COSTING_S + data.test_count / recipe.batch_size * update_s * _SIMULATED_SHARE


def estimate_s(search: Search, folder: SearchFolder, score_only: bool) -> float:
    """For a candidate of the size that such a search trains."""
    settings, started_s = search.settings, time.perf_counter()
    if settings.time_s and not score_only:
        return max(settings.time_s - (folder.duration_s(SPENT) or 0), 0)
    typical, fitting_share, surveyed = _survey(search)
    sizing_s = (time.perf_counter() - started_s) / surveyed
    unscored = sum(not folder.has_candidate(index) for index in range(settings.candidates))
    total_s = unscored * (sizing_s + fitting_share * _score_s(search, typical)) if unscored else 0.0
    if score_only:
        return total_s
    rungs = settings.rungs(settings.candidates)
    thinned = [(rungs[-1][0], settings.thinning_epochs)] * settings.thinning_rounds
    epochs, pruned = (sum(count * each for count, each in part) for part in (rungs, thinned))
    if (left := _epochs_left(folder, epochs + pruned)) <= 0:
        return total_s
    data, recipe = search.training_data, settings.recipe
    update_s = time_update_s(typical, data, recipe)
    updates = (epochs + pruned * _PRUNED_SLOWDOWN) * data.training.epoch_steps(recipe)
    others = sum(count for count, _ in rungs[:-1] + thinned)
    judged_s = others * judging_s(data, changed(recipe, validations=1), update_s)
    judged_s += rungs[-1][0] * judging_s(data, recipe, update_s)
    profiled = rungs[-1][0] * (1 + settings.thinning_rounds)
    total_s += profiled * closing_s(data, recipe, update_s)
    return total_s + (updates * update_s + judged_s) * left / (epochs + pruned)


def estimate_study_s(search: Search, folder: SearchFolder, repeats: int) -> float:
    """Of the training alone."""
    epochs = (search.settings.budget + repeats) * search.settings.recipe.epochs
    if (left := _epochs_left(folder, epochs)) <= 0:
        return 0.0
    return left * estimate_epoch_s(_survey(search)[0], search.training_data, search.settings.recipe)


def _survey(search: Search) -> tuple[Graph, float, int]:
    """A typical candidate, the share that fit the boards and limits, and how many were seen."""
    seen, fitting = [], []
    for index, cells in search.drawn(min(search.settings.budget, _MOST_DRAWN)):
        seen.append(sized_candidate(search, index, cells))
        if seen[-1].status == "scored":
            fitting.append(seen[-1])
        if len(fitting) == _SURVEYED_CANDIDATES:
            break
    typical = search.typical([candidate.cells for candidate in fitting or seen])
    return search.graph(typical), len(fitting) / len(seen), len(seen)


def _epochs_left(folder: SearchFolder, epochs: int) -> int:
    begun = (Checkpoint(path).load({}) for path in folder.root.rglob(f"*{SUFFIX}"))
    return epochs - sum(trial.epochs or 0 for trial in folder.trials()) - sum(map(len, begun))


def _score_s(search: Search, graph: Graph) -> float:
    if find_misfit(graph, search.boards.values()):
        return 0.0
    scoring = search.settings.scoring
    at_once = min(scoring.initialisations, torch.get_num_threads())
    with open_scorer(changed(scoring, initialisations=at_once), search.data.training) as scorer:
        for _ in range(2):  # The first round also draws the weights.
            started_s = time.perf_counter()
            with suppress(DeadNetworkError, ArithmeticError):
                scorer(graph)
        round_s = time.perf_counter() - started_s
    return math.ceil(scoring.initialisations / at_once) * round_s
