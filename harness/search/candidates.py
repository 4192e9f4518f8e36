"""The work on one candidate. Each step can run again, in any order, with the same outcome."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from pydantic import JsonValue

from harness.board import Board, ChipBoard
from harness.compiler import read_net
from harness.compiler.net_writer import write_net
from harness.compiler.workload_setup import make_workload
from harness.datasets import WorkloadOptions, load_samples
from harness.errors import InputError
from harness.fixed_point import UNIT
from harness.graph import Graph, Network
from harness.notices import Notice
from harness.options import option
from harness.profiling import profile
from harness.profiling.findings import Progress, no_progress
from harness.profiling.metrics.activity import cost_findings
from harness.records import Figure
from harness.records.store import save_record
from harness.search.folder import SearchFolder, code_sha256
from harness.search.results import Candidate, Manifest
from harness.search.scores import DeadNetworkError
from harness.search.settings import SearchSettings
from harness.search.spaces.forecast import forecast_costs
from harness.search.spaces.space import Cells
from harness.targets.simulated import SimulatedChip, chip_constants
from harness.training.batches import Images
from harness.training.data import TrainingData, check_augmentation
from harness.training.target_checks import find_misfit
from harness.version import __version__

COSTED_IMAGES, COSTED_RECORDINGS = 200, 32


@dataclass(frozen=True)
class Search:
    settings: SearchSettings
    data: TrainingData
    """On the device that scores and trains."""
    boards: dict[str, Board]
    """By the name or path that was given."""
    options: dict[str, JsonValue] | None = None

    def __post_init__(self) -> None:
        self.settings.space.check(self.data.channels, self.data.classes)
        check_augmentation(self.settings.recipe, self.data.training)
        limits = self.settings.limits
        if (self.settings.pareto or (limits and limits.needs_chip)) and not self.chip:
            raise InputError(
                "Energy, latency and chips are estimated for Loihi 2 boards alone. Add one, such "
                f"as {option('target', 'loihi2')}."
            )

    @cached_property
    def chip(self) -> ChipBoard | None:
        """Whose costs are weighed. The first by name, as a folder keeps no order of targets."""
        chips = (board for board in self.boards.values() if isinstance(board, ChipBoard))
        return min(chips, key=lambda board: board.name, default=None)

    @cached_property
    def input_activity(self) -> float:
        """The share of input neurons that send for an image, or in a step of a recording."""
        part, threshold = self.data.validation, math.floor(self.settings.space.threshold * UNIT)
        if isinstance(part, Images):
            values = part.inputs(part.levels[:COSTED_IMAGES])
            return int((values.abs() >= threshold / UNIT).sum()) / values.numel()
        series, _ = next(part.in_order(COSTED_RECORDINGS))
        if self.settings.space.neuron == "cuba":
            sends = series.values != 0
        else:
            sends = series.values.diff().abs() >= threshold / UNIT
        return int(sends.sum()) / (math.prod(part.shape) * int(series.lengths.sum()))

    @cached_property
    def shown_steps(self) -> int | None:
        """Of a recording of the mean length."""
        part = self.data.validation
        return None if isinstance(part, Images) else round(part.lengths.mean())

    @property
    def training_data(self) -> TrainingData:
        """A study may train on fewer images."""
        if self.settings.study and (images := self.settings.study.images):
            return replace(self.data, training=self.data.training.part(slice(images)))
        return self.data

    @cached_property
    def manifest(self) -> Manifest:
        boards = sorted(self.boards.values(), key=lambda board: board.name)
        chips = [chip_constants(board) for board in boards if isinstance(board, ChipBoard)]
        described = [board.model_dump(mode="json") for board in boards]
        return Manifest(
            settings=self.settings,
            options=self.options,
            data=self.data.name,
            data_sha256=self.data.sha256,
            sample_kind="recording" if self.data.is_temporal else None,
            targets=tuple(board.name for board in boards),
            boards_sha256=_sha256(chips) if chips else None,
            score_sha256=code_sha256(self.settings.scoring.score),
            harness_version=__version__,
            figures_sha256=_sha256([__version__, described, _test_identity(self.data)]),
        )

    def drawn(self, most: int) -> Iterator[tuple[int, Cells]]:
        """Candidates in random order, with their indices."""
        return enumerate(islice(self.settings.space.sample(self.settings.seed), most))

    def costs(self, trained: Candidate) -> dict[str, Figure]:
        return (trained.metrics or {}).get(self.chip.name, {}) if self.chip else {}

    def accuracy_and_energy(self, trained: Candidate) -> tuple[float, float]:
        assert trained.validation_accuracy is not None
        return trained.validation_accuracy, self.costs(trained)["energy_j"].value

    def graph(self, cells: Cells) -> Graph:
        return self.data.graph(self.settings.space.spec(cells))

    def typical(self, drawn: Sequence[Cells]) -> Cells:
        """The median by size."""
        return sorted(drawn, key=lambda cells: self.graph(cells).multiply_adds)[len(drawn) // 2]


def _sha256(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _test_identity(data: TrainingData) -> object:
    """What the data's own hash leaves out: a folder's test part, and the names."""
    identity: list[object] = [data.name, data.class_names]
    if (data.held_out_test and data.test_sha256) or data.validation_samples.series_steps:
        identity.append(data.test_sha256)
    elif isinstance(data.source, Path) and data.held_out_test is None:
        channels, height, width = data.training.shape
        test = load_samples(data.source, "test", None, (channels, height, width), data.fit)
        digest = hashlib.sha256(np.asarray(test.labels).astype("<i8").tobytes())
        for start in range(0, test.count, COSTED_IMAGES):
            digest.update(test.read(start, min(start + COSTED_IMAGES, test.count)).tobytes())
        identity += [test.class_names, digest.hexdigest()]
    return identity


def sized_candidate(search: Search, index: int, cells: Cells) -> Candidate:
    """What is known with no score. Its status is `scored` if it may have one."""
    graph, forecast, limits = search.graph(cells), None, search.settings.limits
    misfit = find_misfit(graph, search.boards.values())
    if not misfit and search.settings.weighs_energy and search.chip:
        forecast = forecast_costs(
            graph,
            search.chip,
            search.input_activity,
            search.shown_steps,
            search.settings.is_balanced,
        )
    if not misfit and limits:
        limits = limits.before_thinning() if search.settings.thinning_rounds else limits
        misfit = limits.breach(graph.parameters, forecast or {})
    return Candidate(
        index=index,
        cells=cells,
        parameters=graph.parameters,
        multiply_adds=graph.multiply_adds,
        status="does not fit" if misfit else "scored",
        reason=misfit,
        forecast=forecast,
    )


def score_candidate(
    search: Search, index: int, cells: Cells, scorer: Callable[[Graph], float]
) -> Candidate:
    candidate = sized_candidate(search, index, cells)
    if candidate.status != "scored":
        return candidate
    outcome: dict[str, object]
    try:
        score = scorer(search.graph(cells))
        outcome = {"score_parts" if isinstance(score, tuple) else "score": score}
    except DeadNetworkError:
        outcome = {"status": "dead", "reason": "no gradient reaches its weights"}
    except ArithmeticError as error:
        outcome = {"status": "failed", "reason": str(error)}
    return candidate.model_copy(update=outcome)


def mapped_for_search(search: Search, network: Network, path: Path, images: Path) -> Network:
    """Where the search balances, its file gets the mapping that suits these validation images."""
    if not (search.settings.is_balanced and search.chip) or network.defaults.layout:
        return network
    options = WorkloadOptions(data=images, mapping="balanced")
    network = make_workload(network, options, search.chip).network
    write_net(network, path)
    return network


def simulated_costs(network: Network, board: ChipBoard, images: Path) -> dict[str, Figure]:
    """What `profile` estimates from the simulator's counts. It never touches a device."""
    samples = min(load_samples(images).count, COSTED_IMAGES)
    workload = make_workload(network, WorkloadOptions(data=images, samples=samples))
    chip = SimulatedChip(workload.deployment.mapping_on(board), torch.get_num_threads())
    costs = cost_findings(workload, chip.mapping, chip.tally_of(workload)).metrics
    kept = {name: costs[name] for name in ("energy_j", "dynamic_energy_j", "latency_s")}
    return kept | chip.mapping.figures()


def checked_against_limits(search: Search, trained: Candidate) -> Candidate:
    """Training may make a network dearer than its forecast. It then gets a `reason`."""
    limits = search.settings.limits
    if limits and (breach := limits.breach(trained.parameters, search.costs(trained))):
        return trained.model_copy(update={"reason": f"Once trained, its {breach}."})
    return trained


def profiled(
    search: Search,
    folder: SearchFolder,
    trained: Candidate,
    workload: WorkloadOptions,
    progress: Progress = no_progress,
) -> tuple[Candidate, list[Notice]]:
    """With its metrics on every target, and their notices. Stored records are used again."""
    path = folder.root / str(trained.network)
    identity = path.name, read_net(path).sha256
    stored = {
        record.target.name: record
        for record in folder.stored_records()
        if (record.network.file, record.network.sha256) == identity
    }
    for target, board in search.boards.items():
        if board.name not in stored:
            (stored[board.name],) = profile(path, target, workload, progress=progress)
            save_record(stored[board.name], folder.records)
    records = [stored[board.name] for board in search.boards.values()]
    metrics = {record.target.name: record.metrics for record in records}
    checked = checked_against_limits(search, trained.model_copy(update={"metrics": metrics}))
    notices = [notice for record in records for notice in record.notices]
    if checked.reason:
        notices.append(Notice("over-limit", f"{trained.network}: {checked.reason}"))
    return checked, notices


def redo_costs(search: Search, folder: SearchFolder) -> None:
    """For today's boards and version. Scores and weights stay, since neither depends on those."""

    def scored(stored: Candidate) -> Candidate | None:
        sized = sized_candidate(search, stored.index, stored.cells)
        if sized.status == "does not fit":
            return sized
        if stored.status == "does not fit":
            return None
        return stored.model_copy(update={"forecast": sized.forecast})

    def trained(stored: Candidate) -> Candidate | None:
        sized = sized_candidate(search, stored.index, stored.cells)
        costs: dict[str, object] = {"forecast": sized.forecast}
        if stored.metrics and search.chip:
            path = folder.root / str(stored.network)
            if not (path.exists() and folder.validation_images.exists()):
                return None
            network = mapped_for_search(search, read_net(path), path, folder.validation_images)
            figures = simulated_costs(network, search.chip, folder.validation_images)
            costs["metrics"] = {search.chip.name: figures}
        return stored.model_copy(update=costs)

    folder.revise("scores", scored)
    folder.revise("trials", trained)
