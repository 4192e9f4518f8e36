"""Has tasks done, here or by workers, and reads what they found from the folder."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from harness.profiling.findings import Progress
from harness.search.candidates import Search, redo_costs
from harness.search.execution.dispatch import run_tasks
from harness.search.execution.runners import Advance
from harness.search.execution.tasks import ScoreTask, TaskRunner, TimingTask, TrainTask
from harness.search.execution.workers import Workers
from harness.search.folder import SPENT, SearchFolder
from harness.search.results import Candidate
from harness.search.spaces.space import Cells
from harness.search.strategies.rank_correlation import with_ranked_parts
from harness.training.data import save_samples


class Driver:
    """With no `workers`, the work is done in this process."""

    def __init__(
        self,
        search: Search,
        folder: SearchFolder,
        workers: Workers | None,
        progress: Progress,
        started_s: float,
    ) -> None:
        self.search, self.folder, self.workers, self.progress = search, folder, workers, progress
        self._runner, self._started_s = TaskRunner(search, folder), started_s
        self._earlier_s = 0.0

    @property
    def spent_s(self) -> float:
        """By this run and the earlier ones in its folder."""
        return self._earlier_s + time.monotonic() - self._started_s

    @contextmanager
    def running(self) -> Iterator[None]:
        """Claims the folder. After a failure the jobs' logs stay."""
        with self.folder.claimed(self.search.manifest, partial(redo_costs, self.search)):
            self._earlier_s = self.folder.duration_s(SPENT) or 0
            try:
                yield
            finally:
                self.stop_workers()
            self.folder.clear_jobs()

    def counter(self, title: str, total: int) -> Advance:
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            self.progress(title, done, total)

        return advance

    def score(
        self, drawn: Sequence[tuple[int, Cells]], advance: Advance, score: str | None = None
    ) -> list[Candidate]:
        missing = [each for each in drawn if not self.folder.has_candidate(each[0], score)]
        if len(missing) < len(drawn):
            advance(len(drawn) - len(missing))
        workers = self.workers if self.workers and self.workers.most_scores_per_task else None
        size = len(missing) or 1
        if workers:
            size = min(workers.most_scores_per_task, math.ceil(size / workers.count))
        batches = (tuple(missing[at : at + size]) for at in range(0, len(missing), size))
        tasks = [ScoreTask(batch, score) for batch in batches]
        run_tasks(tasks, self._runner, self.folder, workers, advance)
        return with_ranked_parts([self.folder.candidate(index, score) for index, _ in drawn])

    def train(self, title: str, tasks: Sequence[TrainTask]) -> list[Candidate]:
        """Each candidate with its network, or else with the reason why it has none."""
        if not self.folder.validation_images.exists():
            save_samples(self.search.data.validation_samples, self.folder.validation_images)
        self._runner.close()
        missing = []
        for task in tasks:
            if not task.is_done(self.folder):
                missing.append(task)
            elif self.folder.trial(task.out).network:
                # A finished network is refused if it is another's, and else names today's data.
                task.trained(self.search, self.folder)
        if self.workers:  # The longest go first, so that none is left running alone.
            missing.sort(key=lambda task: -task.candidate.multiply_adds)
        total = sum(task.size for task in tasks)
        show = self.counter(title, total)
        show(total - sum(task.size for task in missing))

        def advance(count: int) -> None:
            show(count)
            if self.search.settings.time_s:
                self.folder.save_duration(SPENT, self.spent_s)

        run_tasks(missing, self._runner, self.folder, self.workers, advance)
        return [self.folder.trial(task.out) for task in tasks]

    def update_s(self, task: TrainTask) -> float:
        timing = TimingTask(task)
        if not timing.is_done(self.folder):
            run_tasks([timing], self._runner, self.folder, self.workers, lambda count: None)
        return self.folder.duration_s(timing.name) or 0

    def stop_workers(self) -> None:
        """So that a measurement has its device to itself."""
        self._runner.close()
        if self.workers:
            self.workers.stop()
