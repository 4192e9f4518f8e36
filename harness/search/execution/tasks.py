"""Pieces of a search's work, and what runs them, in the driver's process or in a worker's.

A task leaves all that it finds in the folder, and skips whatever is there already.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from harness.graph import Graph, Network
from harness.nn.trainer.recipe import Epoch
from harness.search.candidates import (
    Search,
    mapped_for_search,
    score_candidate,
    simulated_costs,
)
from harness.search.execution.runners import Advance, SharedRunner
from harness.search.folder import SearchFolder
from harness.search.plans import Plan
from harness.search.results import Candidate
from harness.search.scores import open_scorer
from harness.search.settings import SearchSettings
from harness.search.spaces.space import Cells
from harness.training.checkpoint import checkpoint_path, weights_path
from harness.training.inheritance import Ancestors
from harness.training.job import TrainingJob, train, trainer_of
from harness.training.spec import hidden_widths
from harness.training.spec_files import changed
from harness.training.trainer import DivergedError, time_update_s

_TOLD_IN_NETWORKS = {
    "preset",
    "budget",
    "seed",
    "top_k",
    "shortlist_epochs",
    "limits",
    "pareto",
    "study",
}


class ScoreTask(NamedTuple):
    candidates: tuple[tuple[int, Cells], ...]
    score: str | None = None
    """A study's, in place of the search's own."""

    @property
    def size(self) -> int:
        return len(self.candidates)

    def __str__(self) -> str:
        return f"Scoring candidates {self.candidates[0][0]} to {self.candidates[-1][0]}"

    def saved_mark(self, folder: SearchFolder) -> int:
        """Grows whenever an attempt saves something."""
        return sum(folder.has_candidate(index, self.score) for index, _ in self.candidates)

    def is_done(self, folder: SearchFolder) -> bool:
        return self.saved_mark(folder) == self.size


class TrainTask(NamedTuple):
    candidate: Candidate
    epochs: int
    out: Path
    """Relative to the folder."""
    seed_offset: int = 0
    plan: Plan | None = None
    """Without one, it follows the search's recipe from random weights, and has no heirs."""

    @property
    def size(self) -> int:
        return self.epochs

    def __str__(self) -> str:
        return f"Training {self.out}"

    def saved_mark(self, folder: SearchFolder) -> int:
        checkpoint = checkpoint_path(folder.root / self.out)
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0

    def is_done(self, folder: SearchFolder) -> bool:
        return folder.has_trial(self.out)

    def job(self, settings: SearchSettings) -> TrainingJob:
        return TrainingJob(
            spec=settings.space.spec(self.candidate.cells),
            preset=settings.preset,
            recipe=self.plan.recipe if self.plan else changed(settings.recipe, epochs=self.epochs),
            seed=settings.seed + self.seed_offset,
            descent=self.plan.descent if self.plan else None,
        )

    def ancestors(self, folder: SearchFolder) -> Ancestors | None:
        if not (self.plan and self.plan.parent):
            return None
        networks = filter(None, (self.plan.parent, self.plan.teacher))
        return Ancestors(*(weights_path(folder.root / network) for network in networks))

    def trained(
        self,
        search: Search,
        folder: SearchFolder,
        on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    ) -> Network:
        settings = search.settings
        origin = {
            "cells": list(self.candidate.cells),
            "score": self.candidate.score,
            "scoring": settings.scoring.model_dump(),
            **settings.model_dump(mode="json", include=_TOLD_IN_NETWORKS, exclude_none=True),
        }
        return train(
            self.job(settings),
            search.training_data,
            folder.root / self.out,
            on_epoch,
            search=origin,
            ancestors=self.ancestors(folder),
            has_heirs=self.plan is not None,
        )


class TimingTask(NamedTuple):
    """How long an update of `timed` takes where it will run."""

    timed: TrainTask
    size: int = 0

    @property
    def name(self) -> str:
        return f"update-{self.timed.out.parent}"

    def __str__(self) -> str:
        return f"Timing {self.timed.out}"

    def saved_mark(self, folder: SearchFolder) -> int:
        return int(self.is_done(folder))

    def is_done(self, folder: SearchFolder) -> bool:
        return folder.duration_s(self.name) is not None


class TaskRunner(SharedRunner):
    """Keeps a scorer open from one task to the next, since drawing its weights is slow."""

    def __init__(self, search: Search, folder: SearchFolder) -> None:
        super().__init__(folder.jobs)
        self._search, self._folder = search, folder
        self._open = ExitStack()
        self._scorers: dict[str | None, Callable[[Graph], float]] = {}

    def opener(self) -> Callable[[torch.device], "TaskRunner"]:
        search, folder = self._search, SearchFolder(self._folder.root.resolve())
        return lambda device: TaskRunner(replace(search, data=search.data.to(device)), folder)

    def run(
        self, task: ScoreTask | TrainTask | TimingTask, advance: Advance = lambda count: None
    ) -> None:
        if isinstance(task, ScoreTask):
            self._score(task, advance)
            return
        self.close()
        if isinstance(task, TimingTask):
            self._time(task)
        else:
            self._train(task, advance)

    def close(self) -> None:
        self._scorers.clear()
        self._open.close()

    def _score(self, task: ScoreTask, advance: Advance) -> None:
        search, folder = self._search, self._folder
        if task.score not in self._scorers:
            self.close()
            scoring = changed(search.settings.scoring, score=task.score)
            opened = open_scorer(
                scoring, search.data.training, search.settings.recipe.per_channel_decays
            )
            scorer = self._open.enter_context(opened)
            self._scorers[task.score] = scorer
        for index, cells in task.candidates:
            if not folder.has_candidate(index, task.score):
                candidate = score_candidate(search, index, cells, self._scorers[task.score])
                folder.save_candidate(candidate, task.score)
            advance(1)

    def _time(self, task: TimingTask) -> None:
        data, job = self._search.training_data, task.timed.job(self._search.settings)
        trainer = trainer_of(job, task.timed.ancestors(self._folder))
        update_s = time_update_s(data.graph(job.spec), data, job.recipe, trainer)
        self._folder.save_duration(task.name, update_s)

    def _train(self, task: TrainTask, advance: Advance) -> None:
        search, folder = self._search, self._folder
        out = folder.root / task.out
        outcome: dict[str, Any] = {}
        try:
            network = task.trained(search, folder, lambda _: advance(1))
        except DivergedError as error:
            outcome["reason"] = str(error)
        else:
            outcome["network"] = task.out.as_posix()
            outcome["epochs"] = task.epochs
            outcome["validation_accuracy"] = network.provenance.training["validation_accuracy"]
            if task.plan and task.plan.is_thinning:
                outcome["widths"] = hidden_widths(network)
                outcome |= {n: getattr(network, n) for n in ("parameters", "multiply_adds")}
            if search.settings.weighs_energy and search.chip:
                network = mapped_for_search(search, network, out, folder.validation_images)
                costs = simulated_costs(network, search.chip, folder.validation_images)
                outcome["metrics"] = {search.chip.name: costs}
        folder.save_trial(task.candidate.model_copy(update=outcome), task.out)
