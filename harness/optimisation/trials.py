"""A trial takes an earlier trial's network, pulls some levers, trains it and judges it."""

import math
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch

from harness.compiler.tuning.pricing import priced
from harness.compiler.tuning.recipes import slowed
from harness.compiler.tuning.teacher import chip_outputs
from harness.compiler.tuning.tuner import Thinning, Tuning, tuned
from harness.graph import Network
from harness.nn.tunable.grids import FULL_BITS
from harness.optimisation.levers.few_steps import as_active_as, with_summing_output
from harness.optimisation.levers.held_input import can_hold_input, with_held_input
from harness.optimisation.levers.steps import shown_steps, why_steps_are_fixed, with_steps
from harness.optimisation.levers.thresholds import with_higher_delta_thresholds
from harness.optimisation.levers.weights import with_weight_bits
from harness.optimisation.outcomes import SOURCE, Lever, Outcome, Trial, TrialFolder
from harness.optimisation.problem import Problem
from harness.search.execution.runners import SharedRunner

LOSS_PER_SAVING = 0.1
"""The training loss that a saving of one in the logarithm of the energy is worth."""
_WON_BACK = 0.7  # The share of a lever's first loss that training is expected to undo.
_LEAST_SAVING = 0.03
_MOST_CUT = 0.85
_FEWEST_BITS = 3
_SCREENED_SAMPLES = 512
_LEAST_TRAINING_SHARE = 0.3
_FEWEST_UPDATES = 8


class TrialRunner(SharedRunner):
    def __init__(
        self, problem: Problem, folder: TrialFolder, seed: int, device: torch.device
    ) -> None:
        super().__init__(folder.jobs)
        self._problem, self._folder, self._seed, self._device = problem, folder, seed, device

    def opener(self) -> Callable[[torch.device], "TrialRunner"]:
        problem, seed, folder = self._problem, self._seed, TrialFolder(self._folder.root.resolve())
        return lambda device: TrialRunner(problem, folder, seed, device)

    def run(self, task: Trial, advance: Callable[[int], None] = lambda count: None) -> None:
        """`advance` is told of each second."""
        problem, folder, started_s = self._problem, self._folder, time.monotonic()
        parent = None if task.number == SOURCE else folder.outcome(task.parent)
        start = folder.network(task.parent) if task.parent != SOURCE else problem.source
        work = _Work(problem, start, parent.weight_bits if parent else FULL_BITS)
        told = 0
        if parent:
            work.pull_levers(task)
            begun_s = time.monotonic()
            left_s = task.time_s - (begun_s - started_s) - parent.judging_s
            training_s = max(left_s, _LEAST_TRAINING_SHARE * task.time_s)

            def share_done(steps: int) -> float:
                nonlocal told
                seconds = min(int(time.monotonic() - started_s), task.size)
                advance(seconds - told)
                told = seconds
                return min((time.monotonic() - begun_s) / training_s, steps / _FEWEST_UPDATES)

            work.train(task, share_done, self._device, self._seed)
        trained_s = time.monotonic()
        quality, workload = problem.quality(work.network), problem.on_few(work.network)
        outcome = Outcome(
            trial=task,
            cost=work.priced.cost,
            variable_share=work.priced.variable_j / work.priced.cost.energy_j,
            quality=quality,
            steps=shown_steps(workload),
            weight_bits=work.weight_bits,
            savings=dict(work.savings),
            judging_s=time.monotonic() - trained_s,
            duration_s=time.monotonic() - started_s,
        )
        folder.save(outcome, workload.deployment)
        advance(task.size - told)


class _Work:
    """A network under way, with the logarithm of what each lever has saved."""

    def __init__(self, problem: Problem, network: Network, weight_bits: int) -> None:
        self._problem, self.network, self.weight_bits = problem, network, weight_bits
        self.priced = priced(problem.on_few(network), problem.board)
        self.savings: dict[Lever, float] = Counter()  # type: ignore[assignment]

    def _become(self, network: Network) -> float:
        before_j = self.priced.cost.energy_j
        self.network = network
        self.priced = priced(self._problem.on_few(network), self._problem.board)
        return math.log(before_j / self.priced.cost.energy_j)

    def pull_levers(self, trial: Trial) -> None:
        if trial.is_probe:
            return
        problem, on_few = self._problem, self._problem.on_few
        if trial.pooling:
            self.savings["pooling"] += self._become(problem.pooling_forms[trial.pooling])
        workload = on_few(self.network)
        if trial.steps and trial.steps != shown_steps(workload):
            before, samples = self.network, problem.parts.training
            mean_steps = samples.series_steps if samples.lengths is None else samples.lengths.mean()
            network = as_active_as(before, with_steps(workload, trial.steps, mean_steps), on_few)
            self.savings["steps"] += self._become(with_summing_output(before, network, on_few))
            workload = on_few(self.network)
        is_repeated = not (workload.samples.series_steps or why_steps_are_fixed(workload))
        if is_repeated and shown_steps(workload) > 1 and can_hold_input(self.network):
            self.savings["held input"] += self._become(with_held_input(self.network))
        if not trial.cut:
            return
        self._try("delta thresholds", with_higher_delta_thresholds(self.network))
        for bits in range(self.weight_bits - 1, _FEWEST_BITS - 1, -1):
            if self._try("weight bits", with_weight_bits(self.network, bits)):
                self.weight_bits = bits
                break

    def _try(self, lever: Lever, network: Network) -> bool:
        """Keep it if it saves enough for the loss that training is not expected to win back."""
        if network.sha256 == self.network.sha256:
            return False
        found = priced(self._problem.on_few(network), self._problem.board)
        saving = math.log(self.priced.cost.energy_j / found.cost.energy_j)
        if saving < _LEAST_SAVING:
            return False
        lasting = (1 - _WON_BACK) * (self._error(network) - self._error(self.network))
        if lasting > LOSS_PER_SAVING * saving:
            return False
        self.network, self.priced = network, found
        self.savings[lever] += saving
        return True

    def _error(self, network: Network) -> float:
        lesson = self._problem.lesson
        workload = self._problem.on_few(network, min(_SCREENED_SAMPLES, len(lesson.wanted)))
        outputs = torch.from_numpy(np.vstack(list(chip_outputs(workload)))).float()
        return float(lesson.errors(outputs, torch.arange(len(outputs))).mean())

    def train(
        self, trial: Trial, share_done: Callable[[int], float], device: torch.device, seed: int
    ) -> None:
        problem, cost = self._problem, self.priced.cost
        cut = max(trial.cut - self.savings["delta thresholds"] - self.savings["weight bits"], 0)
        if trial.cuts_cores:
            thinning = Thinning(self.priced.core_prices, cost.cores * -math.expm1(-trial.cut), 0)
        else:
            saving_j = self.priced.variable_j * min(-math.expm1(-cut), _MOST_CUT)
            loss_per_j = LOSS_PER_SAVING / cost.energy_j * trial.lowers_activity
            most_per_j = (trial.most_loss_per_saving or math.inf) / cost.energy_j
            thinning = Thinning(self.priced.prices, saving_j, loss_per_j, most_per_j)
        seeds = seed, trial.number
        recipe = slowed(problem.recipe, trial.rate_share)
        tuning = Tuning(recipe, share_done, device, seeds, thinning, self.weight_bits)
        done = tuned(problem.training(self.network), problem.lesson, tuning)
        saving = self._become(done.network)
        # The prices say how pruning's two kinds share the saving. Less activity made the rest.
        whole = cost.cores if trial.cuts_cores else cost.energy_j
        pruned = done.by_weights_j + done.by_channels_j
        of_pruning = min(-math.log1p(-min(pruned / whole, _MOST_CUT)), max(saving, 0))
        self.savings["weights"] += of_pruning * done.by_weights_j / (pruned or 1)
        self.savings["channels"] += of_pruning * done.by_channels_j / (pruned or 1)
        self.savings["activity"] += saving - of_pruning
