"""Pareto mode: pilots choose the layers, their best goes on as the leader, and it is then thinned.

Each network starts from the weights of the one before it, so that no training is lost.
"""

import math
from collections.abc import Sequence
from pathlib import Path

from harness.search.candidates import Search, checked_against_limits
from harness.search.execution.driver import Driver
from harness.search.execution.tasks import TrainTask
from harness.search.results import Candidate, SearchResult
from harness.search.strategies.pareto_fronts import best_trade_offs, fronts
from harness.search.strategies.planner import Planner, error_of
from harness.search.strategies.training_stages import (
    nearest_to_limits,
    tested,
    within_limits,
    write_spec_beside,
)
from harness.training.checkpoint import SUFFIX

# Thinning raises the error by about this power of the energy that it saves, or somewhat more.
_ERROR_PER_ENERGY = 0.1


def train_front(driver: Driver, result: SearchResult) -> SearchResult:
    search, root = driver.search, driver.folder.root
    scored, planner = {each.index: each for each in result.candidates}, Planner(driver)
    plan, rounds = search.settings.rungs(len(scored)), search.settings.thinning_rounds
    rungs: list[list[Candidate]] = []

    def train(title: str, tasks: Sequence[TrainTask]) -> None:
        rungs.append([checked_against_limits(search, each) for each in driver.train(title, tasks)])

    for number, (count, epochs) in enumerate(plan, start=1):
        home = Path("final" if number == len(plan) else f"rung-{number}")
        chosen = _promoted(search, rungs[-1], count) if rungs else result.pilots()
        chosen = _keeping_begun(chosen, rungs[-1] if rungs else result.candidates, driver, home)
        tasks = [TrainTask(scored[c.index], epochs, home / c.file_name) for c in chosen]
        if rounds:
            tasks = planner.rung(tasks, chosen, number, len(plan))
        train(f"Training, rung {number} of {len(plan)}", tasks)
    finished = leaders = rungs[-1]
    parents = [each for each in leaders if each.network]
    for number in range(1, rounds + 1):
        if parents:
            train(f"Thinning, round {number} of {rounds}", planner.thinning(parents, number))
            parents = [each for each in rungs[-1] if _is_sound(search, each, leaders)]
            finished = finished + parents
    front = _front(search, within_limits(driver, finished))
    for candidate in front:
        write_spec_beside(driver, candidate, root / str(candidate.network))
    scored |= {candidate.index: candidate for candidate in rungs[0]}
    result = result.model_copy(update={"candidates": list(scored.values()), "rungs": rungs})
    return tested(driver, result, front)


def _front(search: Search, finished: Sequence[Candidate]) -> list[Candidate]:
    """An heir that validates about as well as its parent may yet do worse on new kinds of data.

    So it takes the parent's place only if it is better by a standard error.
    """
    if not search.settings.thinning_rounds:
        return next(fronts(finished, search.accuracy_and_energy))
    front, best, samples = [], 0.0, len(search.data.validation)
    for each in sorted(finished, key=lambda each: search.accuracy_and_energy(each)[1]):
        accuracy = search.accuracy_and_energy(each)[0]
        # Agresti and Coull's share, which leaves a doubt even where no sample was wrong.
        share = (accuracy * samples + 2) / (samples + 4)
        if accuracy >= best - math.sqrt(share * (1 - share) / samples):
            front.append(each)
        best = max(best, accuracy)
    return front


def _is_sound(search: Search, thinned: Candidate, leaders: Sequence[Candidate]) -> bool:
    """Whether it is nearer its leader's accuracy than a guess's."""
    leader = next(each for each in leaders if each.index == thinned.index)
    halfway = ((leader.validation_accuracy or 0) + 1 / search.data.classes) / 2
    return bool(thinned.network) and (thinned.validation_accuracy or 0) > halfway


def _promoted(search: Search, trained: Sequence[Candidate], count: int) -> list[Candidate]:
    if not search.settings.thinning_rounds:
        alive = nearest_to_limits(search, trained, count)
        return best_trade_offs(alive, search.accuracy_and_energy, count)

    def demerit(each: Candidate) -> float:
        energy_j = search.accuracy_and_energy(each)[1]
        return math.log(error_of(each)) + _ERROR_PER_ENERGY * math.log(energy_j)

    return sorted(nearest_to_limits(search, trained, len(trained)), key=demerit)[:count]


def _keeping_begun(
    chosen: list[Candidate], every: list[Candidate], driver: Driver, home: Path
) -> list[Candidate]:
    """A newer cost model may choose others, but a training that has begun keeps its place."""
    files = {path.name.removesuffix(SUFFIX) for path in (driver.folder.root / home).glob("*")}
    names = {candidate.file_name for candidate in chosen}
    dropped = [c for c in every if c.file_name in files and c.file_name not in names]
    if not dropped:
        return chosen
    return (dropped + sorted(chosen, key=lambda c: c.file_name not in files))[: len(chosen)]
