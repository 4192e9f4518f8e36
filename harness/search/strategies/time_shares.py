"""How a Pareto search divides its time. Each stage gets a share of what is then left."""

import math
from collections.abc import Sequence

from harness.search.execution.driver import Driver
from harness.search.execution.tasks import TrainTask
from harness.search.execution.time_estimate import closing_s, judging_s

SCORING, PILOTS, LEADERS, THINNING = 0.01, 0.08, 0.41, 0.5
FEWEST_UPDATES = 10


def of_rung(number: int, rungs: int) -> float:
    """The last rung is the leaders'."""
    if number == rungs:
        return LEADERS / (LEADERS + THINNING)
    each = PILOTS / (rungs - 1)
    return each / (each * (rungs - number) + LEADERS + THINNING)


def updates_for(driver: Driver, tasks: Sequence[TrainTask], share: float) -> int:
    """All get as many, so that none is judged after less training than another."""
    settings, data = driver.search.settings, driver.search.data
    typical = sorted(tasks, key=lambda task: task.candidate.multiply_adds)[len(tasks) // 2]
    assert settings.time_s and settings.pareto and typical.plan
    recipe, update_s = typical.plan.recipe, driver.update_s(typical)
    finished = min(settings.pareto.finalists, settings.top_k) * (1 + settings.pareto.rounds)
    left_s = settings.time_s - driver.spent_s - finished * closing_s(data, recipe, update_s)
    turns = math.ceil(len(tasks) / (driver.workers.count if driver.workers else 1))
    training_s = share * left_s / turns - judging_s(data, recipe, update_s)
    return max(round(training_s / update_s), FEWEST_UPDATES)
