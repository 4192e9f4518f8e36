"""What each network of a Pareto search inherits, how far it is thinned, and how long it trains."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness.compiler import read_net
from harness.compiler.tuning.pricing import priced
from harness.compiler.tuning.recipes import slowed
from harness.compiler.workload_setup import make_workload
from harness.datasets import WorkloadOptions
from harness.neurons import Relay
from harness.nn.trainer.recipe import Descent, Recipe
from harness.search.execution.driver import Driver
from harness.search.execution.tasks import TrainTask
from harness.search.plans import Plan
from harness.search.results import Candidate
from harness.search.settings import Limits
from harness.search.strategies import time_shares
from harness.training.spec_files import changed

_LAST_ENERGY_SHARE = 0.22  # Of all that thinning can lower in the leader, after all rounds.
_LEAST_SHARE, _LEAST_SHARE_FOR_A_LIMIT = 0.5, 0.35  # Of the parent's, after one.
_WITHIN_LIMIT = 0.9
_THINNING_RATE_SHARE = 0.3  # At the full learning rates, an heir forgets what it inherited.
_LEAST_ERROR = 0.01
# The loss that a saving of one in the logarithm of the energy is worth, for each unit of error.
_LOSS_PER_ERROR = 1 / 3
_HIGHEST_ERROR = 0.2
_UNDISTORTED_PASSES, _DISTORTED_PASSES = 10, 40
_FEWEST_TAUGHT_PASSES = 25
_DECAY_IN_A_PASS, _MOST_DECAY = 7, 0.1
_PILOT_BATCH = 128


def error_of(trained: Candidate) -> float:
    assert trained.validation_accuracy is not None
    return max(1 - trained.validation_accuracy, _LEAST_ERROR)


class Planner:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._folder = driver, driver.folder
        self._search, self._settings = driver.search, driver.search.settings

    def rung(
        self, tasks: Sequence[TrainTask], parents: Sequence[Candidate], number: int, rungs: int
    ) -> list[TrainTask]:
        """The last of the `rungs` trains the leaders. In the first, `parents` are untrained."""
        is_final = number == rungs

        def plan(task: TrainTask, parent: Candidate) -> Plan:
            recipe = changed(self._settings.recipe, epochs=task.epochs)
            recipe = recipe if is_final else self._for_pilots(recipe)
            if number == 1:
                return Plan(recipe=recipe)
            # A pilot's error is well above that which its training will come to.
            descent, _ = self._descent(parent, error_of(parent) / 6)
            return Plan(recipe=recipe, descent=descent, parent=Path(str(parent.network)))

        share = time_shares.of_rung(number, rungs)
        return self._planned(tasks, parents, plan, number, share)

    def thinning(self, parents: Sequence[Candidate], number: int) -> list[TrainTask]:
        settings, folder = self._settings, self._folder
        epochs, rounds = settings.thinning_epochs, settings.thinning_rounds
        length = epochs / settings.recipe.epochs
        if settings.time_s:
            length = time_shares.beside_the_leader(number, rounds)

        def plan(task: TrainTask, parent: Candidate) -> Plan:
            load = (settings.limits or Limits()).load(0, self._search.costs(parent))
            descent, variable_share = self._descent(parent, error_of(parent))
            share = 1 - variable_share * (1 - max(_LAST_ENERGY_SHARE ** (1 / rounds), _LEAST_SHARE))
            if load > 1:
                share = max(min(share, _WITHIN_LIMIT / load), _LEAST_SHARE_FOR_A_LIMIT)
            descent = changed(descent, energy_share=share)
            recipe = changed(slowed(settings.recipe, _THINNING_RATE_SHARE), epochs=epochs)
            recipe = recipe if settings.time_s else changed(recipe, validations=1)
            recipe = recipe.for_images(len(self._search.data.training))  # Pruning needs many steps.
            plain = Plan(recipe=recipe, descent=descent, parent=Path(str(parent.network)))
            return self._taught(plain, Path("final", parent.file_name), length)

        tasks = [
            TrainTask(
                folder.candidate(each.index).model_copy(update={"score": each.score}),
                epochs,
                Path(f"thinned-{number}", f"candidate-{each.index}-thinned-{number}.net"),
            )
            for each in parents
        ]
        return self._planned(
            tasks, parents, plan, 100 + number, time_shares.of_round(number, rounds)
        )

    def _taught(self, plan: Plan, leader: Path, length: float) -> Plan:
        """In a long round, the leader answers for distorted images. A short one gains by neither.

        `length` is the round's, as a share of the leader's training.
        """
        leaders = self._folder.plan(leader)
        assert leaders and plan.descent
        if length * self._passes(leaders.recipe) < _FEWEST_TAUGHT_PASSES:
            return plan
        sha256 = read_net(self._folder.root / leader).sha256
        return Plan(
            recipe=changed(plan.recipe, distortion=leaders.recipe.distortion),
            descent=changed(plan.descent, teacher_sha256=sha256),
            parent=plan.parent,
            teacher=leader,
        )

    def _planned(
        self,
        tasks: Sequence[TrainTask],
        parents: Sequence[Candidate],
        new_plan: Callable[[TrainTask, Candidate], Plan],
        seed_offset: int,
        time_share: float,
    ) -> list[TrainTask]:
        """A stored plan stands, since prices and times may have changed since it was begun."""
        stored = [self._folder.plan(task.out) for task in tasks]
        drafts = [
            task._replace(plan=plan or new_plan(task, parent), seed_offset=seed_offset)
            for task, parent, plan in zip(tasks, parents, stored, strict=True)
        ]
        timed = None
        if self._settings.time_s and not all(stored):
            timed = time_shares.recipe_for(self._driver, drafts, time_share)
        planned = []
        for task, plan in zip(drafts, stored, strict=True):
            if plan is None:
                assert task.plan
                recipe = self._decaying(timed or task.plan.recipe)
                recipe = recipe if task.plan.is_thinning else self._distorted(recipe)
                plan = task.plan.model_copy(update={"recipe": recipe})
                self._folder.save_plan(plan, task.out)
            planned.append(task._replace(plan=plan, epochs=plan.recipe.epochs))
        return planned

    def _is_given(self, *names: str) -> bool:
        return any(name in (self._search.options or {}) for name in names)

    def _for_pilots(self, recipe: Recipe) -> Recipe:
        """The leader's batches would leave them too few updates."""
        size = None if self._is_given("batch_size") else min(recipe.batch_size, _PILOT_BATCH)
        return changed(recipe, batch_size=size, validations=1)

    def _decaying(self, recipe: Recipe) -> Recipe:
        """Weights should fade as much in a pass over the images, however few updates it has."""
        if self._search.data.is_temporal:
            return recipe
        decay = _DECAY_IN_A_PASS * recipe.batch_size / len(self._search.data.training)
        decay = min(round(decay, 2), _MOST_DECAY)
        return changed(recipe, weight_decay=max(decay, recipe.weight_decay))

    def _distorted(self, recipe: Recipe) -> Recipe:
        """The longer a run, the more it must be kept from learning its images by heart."""
        if self._is_given("distortion", "cutout_pixels") or self._search.data.is_temporal:
            return recipe
        passes = self._passes(recipe)
        strength = (passes - _UNDISTORTED_PASSES) / (_DISTORTED_PASSES - _UNDISTORTED_PASSES)
        return changed(recipe, distortion=round(min(max(strength, 0), 1), 1))

    def _passes(self, recipe: Recipe) -> float:
        steps = self._search.data.training.epoch_steps(recipe)
        return recipe.passes * (recipe.updates / steps if recipe.updates else recipe.epochs)

    def _descent(self, parent: Candidate, error: float) -> tuple[Descent, float]:
        """With no pruning, and the share of the parent's energy that thinning can lower."""
        search, path = self._search, Path(str(parent.network))
        network, plan = read_net(self._folder.root / path), self._folder.plan(path)
        assert plan and search.chip
        options = WorkloadOptions(data=self._folder.validation_images)
        found = priced(make_workload(network, options, search.chip), search.chip)
        pairs = zip(found.prices, network.layers, strict=True)
        largest = [epoch["largest_message"] for epoch in network.provenance.training["history"]]
        earlier = plan.descent
        descent = Descent(
            parent_sha256=network.sha256,
            inherited_passes=self._passes(plan.recipe)
            + (earlier.inherited_passes if earlier else 0),
            largest_messages=(
                *(earlier.largest_messages if earlier else ()),
                *filter(None, largest),
            ),
            prices_j=tuple(own for own, layer in pairs if not isinstance(layer.neuron, Relay)),
            parent_energy_j=found.cost.energy_j,
            loss_per_saving=_LOSS_PER_ERROR * min(error, _HIGHEST_ERROR),
        )
        return descent, found.variable_j / found.cost.energy_j
