"""What follows scoring: many candidates are trained briefly, and the best of them in full.

Every choice rests on validation images. Only the finished networks meet the test set.
"""

from collections.abc import Sequence
from pathlib import Path

from harness.datasets import WorkloadOptions
from harness.errors import RunError
from harness.options import option
from harness.search.candidates import Search, checked_against_limits, profiled
from harness.search.execution.driver import Driver
from harness.search.execution.tasks import TrainTask
from harness.search.results import Candidate, SearchResult
from harness.search.settings import Limits
from harness.training.job import profiling_options
from harness.training.spec_files import write_spec


def train_shortlist(driver: Driver, result: SearchResult) -> SearchResult:
    """Algorithm 1 of Liu and Yi: the best few by score, and then the most accurate of those."""
    search, folder, settings = driver.search, driver.folder, driver.search.settings
    tasks = [
        TrainTask(candidate, settings.shortlist_epochs, Path("shortlist", candidate.file_name))
        for candidate in result.candidates[: settings.top_k]
    ]
    trained = driver.train("Training the shortlist", tasks)
    driver.stop_workers()
    workload = WorkloadOptions(data=folder.validation_images)
    shortlist = [profiled(search, folder, c, workload)[0] if c.network else c for c in trained]
    # Of equals, max keeps the first, which has the higher score.
    best = max(nearest_to_limits(search, shortlist, 1), key=lambda c: c.validation_accuracy or 0)
    write_spec_beside(driver, best, folder.winner)
    task = TrainTask(folder.candidate(best.index), settings.recipe.epochs, Path(folder.winner.name))
    winner = within_limits(driver, driver.train("Training the winner", [task]))
    candidates = shortlist + result.candidates[len(tasks) :]
    return tested(driver, result.model_copy(update={"candidates": candidates}), winner)


def write_spec_beside(driver: Driver, candidate: Candidate, network: Path) -> None:
    space, path = driver.search.settings.space, network.with_suffix(".toml")
    if not (path.exists() and network.exists()):  # Its user may have edited it since.
        comment = f"Cells {space.text(candidate.cells)}, found for {driver.search.data.name!a}."
        write_spec(candidate.spec(space), path, comment)


def tested(driver: Driver, result: SearchResult, finished: Sequence[Candidate]) -> SearchResult:
    """The winner is the most accurate in validation, and of equals the last."""
    driver.stop_workers()
    search, folder, done, notices = driver.search, driver.folder, [], list(result.notices)
    for candidate in finished:
        workload = profiling_options(search.data, folder.root / str(candidate.network))
        candidate, noted = profiled(search, folder, candidate, workload, driver.progress)
        done.append(candidate)
        notices += noted
    front = done if search.settings.pareto else None
    winner = max(reversed(done), key=lambda each: each.validation_accuracy or 0)
    return result.model_copy(
        update={"front": front, "winner": winner, "notices": list(dict.fromkeys(notices))}
    )


def nearest_to_limits(search: Search, trained: Sequence[Candidate], count: int) -> list[Candidate]:
    """Those within the limits, and the nearest of the rest if they are fewer than `count`.

    Costs tend to fall in a longer training, so only a finished network is rejected for them.
    """
    working = [candidate for candidate in trained if candidate.network]
    if not working:
        raise RunError(f"No network could be trained. For the first: {trained[0].reason}")
    limits = search.settings.limits or Limits()
    working.sort(key=lambda c: max(limits.load(c.parameters, search.costs(c)), 1))
    return working[: max(count, sum(not candidate.reason for candidate in working))]


def within_limits(driver: Driver, finished: Sequence[Candidate]) -> list[Candidate]:
    checked = [checked_against_limits(driver.search, candidate) for candidate in finished]
    nearest = nearest_to_limits(driver.search, checked, 1)
    if reason := nearest[0].reason:
        raise RunError(
            "No finished network is within the limits. The nearest is "
            f"{driver.folder.root / str(nearest[0].network)}. {reason} Search again with a limit "
            f"that leaves that much room, or train its spec with {option('prune')}."
        )
    return nearest
