"""From a caller's options to a search or study: its workers, settings, data and folder.

A folder goes on with the settings that it stored, whatever the defaults have become since.
"""

import hashlib
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from harness.datasets import NAMED_SETS
from harness.errors import InputError
from harness.options import option
from harness.options.profiling import DEFAULT_TARGET
from harness.options.search import DEFAULT_STUDIED_NETWORKS, SpaceOptions, StudyOptions
from harness.profiling.findings import Progress
from harness.search.candidates import Search
from harness.search.execution.dispatch import find_workers
from harness.search.execution.driver import Driver
from harness.search.folder import SearchFolder, changed_settings
from harness.search.results import Manifest
from harness.search.scores import find_score, score_name
from harness.search.settings import NEW_PARETO, ParetoPlan, Scoring, SearchSettings, StudyPlan
from harness.search.sizing import sized_for_time
from harness.search.spaces.space import Space
from harness.targets.target import Notify
from harness.training import plan_messages
from harness.training.data import DataSource, TrainingData
from harness.training.data_options import Opened
from harness.training.given_options import Given
from harness.training.presets import TODAY, UNSTORED, Defaults
from harness.training.spec_files import built_in_name, changed, read_toml
from harness.training.target_checks import find_boards


def set_up(
    kind: type[SpaceOptions],
    data: DataSource | None,
    options: Mapping[str, Any],
    progress: Progress,
    notify: Notify | None,
) -> Driver:
    """Refuses bad input, and writes nothing."""
    started_s = time.monotonic()
    if (score := options.get("score")) is not None:
        options = {**options, "score": score_name(score)}
    given = Given(kind, options)
    opened = Opened(data, given)
    asked = given.get("executor"), given.get("workers"), given.get("sbatch", ())
    workers, device, has_gpus = find_workers(*asked, opened.device)
    preset = "paper" if has_gpus else "cpu"
    request = _Request(
        given, opened, device, given.get("preset", opened.preset or preset), not workers
    )
    if out := given.get("out"):
        folder = SearchFolder(Path(out))
        search = request.search(stored := folder.manifest())
        search = search if stored else request.sized(search)
    else:
        search, folder = request.in_default_folder()
        stored = folder.manifest()
    # Sizes that were timed would never be quite the same again.
    if stored and not stored.settings.time_s and not changed_settings(stored, search.manifest):
        plan_messages.tell_kept_settings(folder.root, stored.settings, request.settings, notify)
    return Driver(search, folder, workers, progress, started_s)


def tell_plan(
    driver: Driver, steps: dict[str, str], estimate_s: Callable[[], float], notify: Notify | None
) -> None:
    search, settings = driver.search, driver.search.settings
    kind = "Study" if settings.study else "Search"
    title = f"{kind} with the {settings.preset} preset, in {driver.folder.root}"
    steps["Limits"] = settings.limits.text if settings.limits else ""
    steps["Workers"] = str(driver.workers or "")
    # A trial here says nothing of the workers' devices.
    estimate = None if driver.workers and not settings.time_s else estimate_s
    plan_messages.tell_plan(title, search.data, settings.recipe, steps, estimate, notify)


class _Request:
    def __init__(
        self, given: Given, opened: Opened, device: torch.device, preset: str, trains_here: bool
    ) -> None:
        self.given, self.preset, self.trains_here = given, preset, trains_here
        self.is_study, self.is_pareto = given.kind is StudyOptions, given.get("pareto")
        self.load, self.temporal_space = partial(opened.load, device=device), opened.preset
        self.options = dict(given.settings)
        """What the manifest keeps, by which the same command is known again."""
        if self.is_pareto:
            self.options["pareto"] = True
        if space := given.get("space"):
            content = read_toml(Space, space).model_dump_json(exclude_defaults=True)
            self.options["space"] = built_in_name(space) or _short_hash(content)

    def settings(self, defaults: Defaults = TODAY) -> SearchSettings:
        """Those of a new folder."""
        preset = defaults.preset(self.preset)
        usual = "wide" if self.is_study else "stages" if self.is_pareto else "space"
        source = self.given.get("space") or defaults.models / f"{self.temporal_space or usual}.toml"
        space = read_toml(Space, source, defaults.models)
        base = SearchSettings(
            preset=self.preset,
            space=changed(space, width=space.width * preset.width),
            top_k=preset.top_k,
            shortlist_epochs=preset.shortlist_epochs,
            recipe=defaults.recipes[self.preset],
        )
        if self.is_pareto:
            scoring, (count, epochs) = Scoring(score=defaults.pareto_score), preset.first_rung
            plan = NEW_PARETO if defaults is TODAY else ParetoPlan()
            if plan.rounds and self.preset == "paper":  # Its rates suit one long run alone.
                size = base.recipe.model_dump(include={"epochs", "batch_size"})
                base = changed(base, recipe=changed(defaults.recipes["cpu"], **size))
            base = changed(base, scoring=scoring, top_k=count, shortlist_epochs=epochs, pareto=plan)
        if self.is_study:
            recipe = changed(base.recipe, epochs=preset.shortlist_epochs)
            base = changed(base, budget=DEFAULT_STUDIED_NETWORKS, recipe=recipe)
        settings = self._applied(base, self.options)
        if settings.thinning_rounds and not any(
            map(self.given.get, ("space", "input_size", "fit"))
        ):
            settings = _unpadded(settings, self.load(preset.data, settings.space.input_size))
        if self.options.keys() & {"epochs", "shortlist_epochs", "images"}:
            return settings
        images = len(self.load(preset.data, settings.space.input_size).training)
        return changed(settings, recipe=settings.recipe.for_images(images))

    def _applied(self, base: SearchSettings, options: Mapping[str, Any]) -> SearchSettings:
        is_pareto = base.pareto and not self.is_study if self.is_pareto is None else self.is_pareto
        for name in options:
            if name in ("finalists", "time_s") and not is_pareto:
                raise InputError(
                    f"{option(name)} is for Pareto mode. Add {option('pareto', True)}."
                )
            if name in ("epochs", "shortlist_epochs") and "time_s" in options:
                raise InputError(
                    f"{option('time_s')} sets the epochs. Leave out it or {option(name)}."
                )
        modes = {
            "pareto": base.pareto or NEW_PARETO if is_pareto else None,
            "study": base.study or StudyPlan() if self.is_study else None,
        }
        return self.given.applied(base.model_copy(update=modes), options)

    def began(self, stored: Manifest) -> bool:
        """Whether this same command began the folder."""
        if stored.options is not None:
            return stored.options == self.options and bool(stored.settings.study) == self.is_study
        with suppress(InputError):  # The command may name what those defaults did not have.
            return self.settings(UNSTORED) == stored.settings
        return False

    def search(self, stored: Manifest | None) -> Search:
        """With the stored settings, but for the options that differ. The folder refuses those."""
        if stored is None:
            settings = self.settings()
        elif self.began(stored):
            settings = stored.settings
        else:
            new = {k: v for k, v in self.options.items() if v != (stored.options or {}).get(k)}
            self.preset = self.given.get("preset", stored.settings.preset)
            space = self.settings().space if "space" in new else None
            settings = self._applied(changed(stored.settings, space=space), new)
        if not find_score(settings.scoring.score).takes_recordings and self.temporal_space:
            raise InputError(
                f"The score {settings.scoring.score} is for still images. Leave out "
                f"{option('score')}."
            )
        is_public = stored and stored.data in NAMED_SETS
        source = stored.data if stored and is_public else TODAY.preset(settings.preset).data
        has_own_out = stored and self.given.get("out")
        targets = self.given.get(
            "targets", stored.targets if stored and has_own_out else DEFAULT_TARGET
        )
        data = self.load(source, settings.space.input_size)
        options = stored.options if stored else self.options
        return Search(settings, data, find_boards(targets), options)

    def sized(self, search: Search) -> Search:
        """Of a new folder. A trial here says nothing of the workers' devices."""
        if not (search.settings.time_s and self.trains_here):
            return search
        return replace(search, settings=sized_for_time(search, self.options))

    def in_default_folder(self) -> tuple[Search, SearchFolder]:
        """It is named by the settings, so that the same command resumes and another starts anew."""
        wanted = self.search(None)
        data = re.sub(r"[^A-Za-z0-9]+", "-", wanted.data.name).strip("-")[:40] or "data"
        mode = "-study" if self.is_study else "-pareto" if self.is_pareto else ""
        home, stem = Path("searches"), f"{data}-{self.preset}{mode}"
        # Another version of the harness gives the same command another hash.
        for folder in map(SearchFolder, sorted(home.glob(f"{stem}-{'[0-9a-f]' * 8}"))):
            with suppress(InputError):
                if (stored := folder.manifest()) and stored.data == wanted.data.name:
                    search = self.search(stored) if self.began(stored) else wanted
                    if not changed_settings(stored, search.manifest):
                        return replace(search, options=stored.options), folder
        ignored = {"options", "harness_version", "figures_sha256"}
        text = wanted.manifest.model_dump_json(exclude_none=True, exclude=ignored)
        return self.sized(wanted), SearchFolder(home / f"{stem}-{_short_hash(text)}")


def _unpadded(settings: SearchSettings, data: TrainingData) -> SearchSettings:
    """Neurons on padding cost energy and learn nothing. A shift still brings in its black."""
    if data.fit != "pad" or data.first_size == settings.space.input_size:
        return settings
    space = changed(settings.space, input_size=data.first_size)
    return changed(settings, space=space, recipe=changed(settings.recipe, extend_edges=False))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
