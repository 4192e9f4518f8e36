"""`harness.search`: sample, score, train the best, and profile them."""

from collections import Counter
from typing import get_args

from typing_extensions import Unpack

from harness.errors import InputError, RunError
from harness.notices import Notice
from harness.options import option
from harness.options.search import ScoreOnly, SearchOptions
from harness.options.training import TrainingSet
from harness.profiling.findings import Progress, no_progress
from harness.quantities import count_text
from harness.search.execution.driver import Driver
from harness.search.execution.time_estimate import estimate_s
from harness.search.request import set_up, tell_plan
from harness.search.results import SearchResult, Status
from harness.search.strategies.front import train_front
from harness.search.strategies.training_stages import train_shortlist
from harness.targets.target import Notify
from harness.training.target_checks import check_reachable


def _remedy_for_dead() -> str:
    return (
        "Signals die out on blank images, small maps and few channels. Raise "
        f"{option('input_size')} or {option('width')}, or pass {option('score', 'synflow')}."
    )


def search(
    data: TrainingSet = None,
    *,
    score_only: ScoreOnly = False,
    progress: Progress = no_progress,
    notify: Notify | None = None,
    **options: Unpack[SearchOptions],
) -> SearchResult:
    """Find a network: score untrained candidates, train the best, and profile them.

    `data` is a public set's name, a path, or `(images, labels)` as arrays or tensors. The options
    are the command's, such as `budget`, `space`, `pareto`, `time_s`, `max_energy_j` and `out`.
    `notify` gets the plan, with a time estimate. The same call goes on with a stopped search.
    """
    driver = set_up(SearchOptions, data, options, progress, notify)
    job, folder = driver.search, driver.folder
    if not score_only:
        check_reachable(job.boards)
    with driver.running():
        steps = _steps(driver, score_only)
        tell_plan(driver, steps, lambda: estimate_s(job, folder, score_only), notify)
        result = _ranking(driver)
        folder.save_result(result)
        if not result.candidates:
            raise _nothing_to_rank(result)
        if not score_only:
            result = (train_front if job.settings.pareto else train_shortlist)(driver, result)
            folder.save_result(result)
    return result


def _steps(driver: Driver, score_only: bool) -> dict[str, str]:
    settings = driver.search.settings
    scoring = (
        f"{settings.candidates:,} of {settings.space.size:,} networks at width "
        f"{settings.space.width:.3g}, by {settings.scoring.score}, "
        f"if they fit {' and '.join(driver.search.manifest.targets)}"
    )
    if score_only:
        return {"Scoring": scoring}

    def for_epochs(epochs: int) -> str:
        return "" if settings.time_s else f" for {count_text(epochs, 'epoch')}"

    rungs = [f"{n}{for_epochs(epochs)}" for n, epochs in settings.rungs(settings.candidates)]
    if rounds := settings.thinning_rounds:
        rungs.append(
            f"{count_text(rounds, 'round')} of thinning{for_epochs(settings.thinning_epochs)}"
        )
    return {"Scoring": scoring, "Training": ", then ".join(rungs)}


def _ranking(driver: Driver) -> SearchResult:
    settings = driver.search.settings
    advance = driver.counter("Scoring", settings.candidates)
    candidates = driver.score(list(driver.search.drawn(settings.budget)), advance)
    counts = Counter(candidate.status for candidate in candidates)
    scored = [candidate for candidate in candidates if candidate.status == "scored"]
    dead = f"Many candidates are dead. {_remedy_for_dead()}"
    return SearchResult(
        **dict(driver.search.manifest),
        folder=driver.folder.root,
        preset=settings.preset,
        counts={status: counts[status] for status in get_args(Status)},
        candidates=sorted(scored, key=lambda candidate: -(candidate.score or 0)),
        rejected=[candidate for candidate in candidates if candidate.status != "scored"],
        notices=[Notice("dead-candidates", dead)] if counts["dead"] > len(scored) / 3 else [],
    )


def _nothing_to_rank(result: SearchResult) -> InputError | RunError:
    first = result.rejected[0]
    cells = result.settings.space.text(first.cells)
    message = f"No candidate has a score. For the first, {cells}, {first.reason}."
    if first.status == "does not fit" and result.settings.limits:
        return InputError(
            f"{message} Raise the limits or {option('budget')}, or lower {option('width')}, and "
            f"name a new {option('out')}."
        )
    if first.status == "does not fit":
        return InputError(
            f"{message} Lower {option('width')}, or choose a larger {option('target')}."
        )
    return RunError(f"{message} {_remedy_for_dead()}")
