"""A search on disk. Each finished task is one whole file, named by its candidate.

So a stopped search loses only the task in hand, and tasks need no order and no shared state.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from filelock import FileLock, Timeout

from harness.errors import InputError, RunError
from harness.files import atomic_path, write_text
from harness.migrations.searches import keys_never_stored
from harness.options import option
from harness.records import Part, Record
from harness.records.store import load_record, load_search_file
from harness.search.plans import Duration, Plan
from harness.search.results import Candidate, Manifest, SearchResult, StudyResult
from harness.training.spec_files import differences

Stored = TypeVar("Stored", bound=Part)
SPENT = "spent"
"""The name of the duration of all runs so far."""
_MAY_CHANGE = {"data", "options", "harness_version", "figures_sha256"}


@dataclass(frozen=True)
class SearchFolder:
    root: Path

    @property
    def records(self) -> Path:
        return self.root / "records"

    @property
    def validation_images(self) -> Path:
        return self.root / "validation.npz"

    @property
    def winner(self) -> Path:
        return self.root / "winner.net"

    def trials(self) -> list[Candidate]:
        return [_read(Candidate, path) for path in (self.root / "trials").rglob("*.json")]

    def has_candidate(self, index: int, score: str | None = None) -> bool:
        return self._score_path(index, score).exists()

    def candidate(self, index: int, score: str | None = None) -> Candidate:
        return _read(Candidate, self._score_path(index, score))

    def save_candidate(self, candidate: Candidate, score: str | None = None) -> None:
        _write(candidate, self._score_path(candidate.index, score))

    def _score_path(self, index: int, score: str | None) -> Path:
        """A study has a folder for each score, and for each version of a user's own."""
        name = (score or "").replace(":", "-")
        if score and (code := code_sha256(score)):
            name += f"-{code[:8]}"
        return self.root / "scores" / name / f"{index}.json"

    def revise(self, part: str, revised: Callable[[Candidate], Candidate | None]) -> None:
        """Rewrite each of the `scores` or `trials`. None has it made again."""
        for path in sorted((self.root / part).rglob("*.json")):
            stored = _read(Candidate, path)
            if (candidate := revised(stored)) is None:
                path.unlink()
            elif candidate != stored:
                _write(candidate, path)

    def has_trial(self, network: Path) -> bool:
        """Whether the training of `network`, a path in the folder, has come to an end."""
        if not self._trial_path(network).exists():
            return False
        return self.trial(network).network is None or (self.root / network).exists()

    def trial(self, network: Path) -> Candidate:
        return _read(Candidate, self._trial_path(network))

    def save_trial(self, candidate: Candidate, network: Path) -> None:
        _write(candidate, self._trial_path(network))

    def _trial_path(self, network: Path) -> Path:
        return self.root / "trials" / network.with_suffix(".json")

    def plan(self, network: Path) -> Plan | None:
        return _read_if_there(Plan, self.root / "plans" / network.with_suffix(".json"))

    def save_plan(self, plan: Plan, network: Path) -> None:
        _write(plan, self.root / "plans" / network.with_suffix(".json"))

    def duration_s(self, name: str) -> float | None:
        found = _read_if_there(Duration, self.root / "times" / f"{name}.json")
        return found.duration_s if found else None

    def save_duration(self, name: str, duration_s: float) -> None:
        _write(Duration(duration_s=duration_s), self.root / "times" / f"{name}.json")

    @property
    def jobs(self) -> Path:
        return self.root / ".jobs"

    def clear_jobs(self) -> None:
        """A worker ends when the file that it was started from is gone."""
        shutil.rmtree(self.jobs, ignore_errors=True)

    def manifest(self) -> Manifest | None:
        path = self.root / "search.json"
        return _read(Manifest, path) if os.path.exists(path) else None  # noqa: PTH110 (never raises)

    def save_study(self, result: StudyResult) -> None:
        _write(result, self.root / "study.json")

    def stored_records(self) -> list[Record]:
        return [load_record(path) for path in sorted(self.records.glob("*.json"))]

    def save_result(self, result: SearchResult) -> None:
        _write(result, self.root / ("result.json" if result.winner else "ranking.json"))

    def result(self) -> SearchResult:
        """The finished search, or else its ranking by score."""
        finished = self.root / "result.json"
        return _read(SearchResult, finished if finished.exists() else self.root / "ranking.json")

    @contextmanager
    def claimed(self, manifest: Manifest, redo: Callable[["SearchFolder"], None]) -> Iterator[None]:
        """Start the folder or go on with it, as its only driver. `redo` renews stale costs."""
        lock = FileLock(self.root / ".lock")
        try:
            self._check(manifest)
            self.root.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout as error:
            raise RunError(f"Another search is running in {self.root}. Wait for it.") from error
        except OSError as error:
            raise InputError(
                f"Cannot use {self.root}: {error.strerror}. Pass another folder with "
                f"{option('out')}."
            ) from error
        try:
            stored = self._check(manifest)
            self.clear_jobs()
            if stored and stored.figures_sha256 != manifest.figures_sha256:
                self._supersede((stored.figures_sha256 or "earlier")[:8])
                redo(self)
            if stored != manifest:
                _write(manifest, self.root / "search.json")
            for left_by_a_kill in self.root.rglob(f".{'[0-9a-f]' * 32}.part"):
                left_by_a_kill.unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    def _check(self, manifest: Manifest) -> Manifest | None:
        """The stored manifest, if the folder holds this search. Any other content is refused."""
        if not (stored := self.manifest()):
            held = self.root.iterdir() if self.root.exists() else ()
            if any(path.name[0] != "." or path == self.jobs for path in held):
                raise InputError(
                    f"{self.root} holds other files. Pass a new folder with {option('out')}."
                )
            return None
        if changes := changed_settings(stored, manifest):
            raise InputError(
                f"{self.root} holds a search with other settings ({changes}). Repeat its command "
                f"to resume it, or pass a new folder with {option('out')}."
            )
        return stored

    def _supersede(self, label: str) -> None:
        """Figures that no longer hold are kept, but where no table reads them."""
        results = [self.root / name for name in ("result.json", "ranking.json", "study.json")]
        for path in filter(Path.exists, [*results, *self.records.glob("*.json")]):
            kept = self.root / "superseded" / label / path.relative_to(self.root)
            with atomic_path(kept) as scratch:
                shutil.copyfile(path, scratch)
            path.unlink()


def code_sha256(score: str) -> str | None:
    """Of the file behind a user's `module:function`, which is known to load."""
    if ":" not in score:
        return None
    return _module_sha256(import_module(score.partition(":")[0]))


@cache  # An edit during a run does not change the code that was loaded.
def _module_sha256(module: ModuleType) -> str | None:
    file = getattr(module, "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else None


def changed_settings(stored: Manifest, wanted: Manifest) -> str:
    """What keeps a folder from going on."""
    ignored = _MAY_CHANGE | keys_never_stored(stored.harness_version)
    if stored.harness_version != wanted.harness_version:
        ignored.add("boards_sha256")  # An upgrade brings other constants, and the costs are redone.
    before, now = (each.model_dump(mode="json", exclude=ignored) for each in (stored, wanted))
    return differences(before, now)


def _write(content: Part, path: Path) -> None:
    write_text(path, content.model_dump_json(exclude_none=True) + "\n")


def _read_if_there(model: type[Stored], path: Path) -> Stored | None:
    return _read(model, path) if path.exists() else None


def _read(model: type[Stored], path: Path) -> Stored:
    remedy = "Delete it to have it made again" if model in (Candidate, Duration) else "Restore it"
    return load_search_file(model, path, f"{remedy}, or search in a new folder")
