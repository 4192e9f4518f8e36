"""How a Pareto search divides its time. Each stage gets a share of what is then left."""

import math
from collections.abc import Sequence

from harness.nn.trainer.recipe import Recipe
from harness.search.execution.driver import Driver
from harness.search.execution.tasks import TrainTask
from harness.search.execution.time_estimate import closing_s, judging_s
from harness.training.spec_files import changed
from harness.training.trainer import validation_updates

SCORING, PILOTS, LEADERS, THINNING = 0.01, 0.08, 0.53, 0.38
_FEWEST_UPDATES = 20
_VALIDATING_SHARE = 0.04


def of_rung(number: int, rungs: int) -> float:
    """The last rung is the leaders'."""
    if number == rungs:
        return LEADERS / (LEADERS + THINNING)
    each = PILOTS / (rungs - 1)
    return each / (each * (rungs - number) + LEADERS + THINNING)


def of_round(number: int, rounds: int) -> float:
    """Four rounds get 4, 3, 2 and 1 parts, as the first make the networks that most people want."""
    return 2 / (rounds + 2 - number)


def beside_the_leader(number: int, rounds: int) -> float:
    """A round's time, as a share of the leader's."""
    return THINNING / LEADERS * (rounds + 1 - number) / sum(range(rounds + 1))


def recipe_for(driver: Driver, tasks: Sequence[TrainTask], share: float) -> Recipe:
    """All get as many updates, so that none is judged after less training than another."""
    settings, data = driver.search.settings, driver.search.data
    typical = sorted(tasks, key=lambda task: task.candidate.multiply_adds)[len(tasks) // 2]
    assert settings.time_s and settings.pareto and typical.plan
    recipe, update_s = typical.plan.recipe, driver.update_s(typical)
    finished = min(settings.pareto.finalists, settings.top_k) * (1 + settings.pareto.rounds)
    left_s = settings.time_s - driver.spent_s - finished * closing_s(data, recipe, update_s)
    turns = math.ceil(len(tasks) / (driver.workers.count if driver.workers else 1))
    each_s = share * left_s / turns
    validations = int(_VALIDATING_SHARE * each_s / update_s / validation_updates(data, recipe))
    recipe = changed(recipe, validations=max(min(validations, recipe.validations), 1))
    updates = round((each_s - judging_s(data, recipe, update_s)) / update_s)
    return recipe.lasting(max(updates, _FEWEST_UPDATES), len(data.training))
