"""What a search finds. These are also the JSON that it stores and prints."""

from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from harness.records import Figure, Part, WithNotices
from harness.search.settings import SearchSettings
from harness.search.spaces.space import Cells, Space
from harness.search.strategies.pareto_fronts import best_trade_offs
from harness.training.spec import Spec

Status = Literal["scored", "does not fit", "dead", "failed"]


class Manifest(Part):
    """What a folder's contents follow from."""

    format: Literal[1] = 1
    settings: SearchSettings
    options: dict[str, JsonValue] | None = None
    """Those that the command gave. The rest of the settings were the defaults of its day."""
    data: str
    data_sha256: str
    sample_kind: Literal["recording"] | None = None
    """None for images."""
    targets: tuple[str, ...]
    boards_sha256: str | None = None
    """Of the constants of those targets that are chips."""
    score_sha256: str | None = None
    """Of the file that defines a user's own score."""
    harness_version: str | None = None
    figures_sha256: str | None = None
    """Of all else that costs and records follow from. Weights and scores outlast its change."""


class Result(WithNotices, Manifest):
    folder: Path | None = Field(default=None, exclude=True)
    """Where a result that was just made lies. It is not stored."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(data={self.data!r}, folder={self.folder!r})"

    def as_json(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", exclude_none=True)


class Candidate(Part):
    index: int
    """Its place in the order of sampling, which also names its files."""
    cells: Cells
    parameters: int
    multiply_adds: int
    status: Status
    score: float | None = None
    score_parts: tuple[float, ...] | None = None
    """Where the score follows from their ranks among the other candidates."""
    reason: str | None = None
    """Why it has no score, or no trained network."""
    forecast: dict[str, Figure] | None = None
    """Its cost as estimated before training, where the search weighs energy."""
    network: str | None = None
    """Relative to the search's folder. This and what follows are the shortlist's alone."""
    epochs: int | None = None
    widths: tuple[int, ...] | None = None
    """The channels or features that thinning left in each layer."""
    validation_accuracy: float | None = None
    metrics: dict[str, dict[str, Figure]] | None = None
    """By target, from its record."""

    @property
    def validation_figure(self) -> Figure | None:
        """With the interval of a profile that found the same."""
        if (value := self.validation_accuracy) is None:
            return None
        figures = (metrics.get("accuracy") for metrics in (self.metrics or {}).values())
        same = (figure for figure in figures if figure and figure.value == value)
        return next(same, Figure(value=value, source="simulated"))

    def score_and_energy(self) -> tuple[float, float]:
        assert self.score is not None and self.forecast
        return self.score, self.forecast["energy_j"].value

    @property
    def forecast_chips(self) -> float:
        return self.forecast["chips"].value if self.forecast else 0

    def spec(self, space: Space) -> Spec:
        spec = space.spec(self.cells)
        return spec.with_widths(self.widths) if self.widths else spec

    @property
    def file_name(self) -> str:
        return f"candidate-{self.index}.net"


class SearchResult(Result):
    preset: str
    counts: dict[Status, int]
    candidates: list[Candidate]
    """Those with a score, best first."""
    rejected: list[Candidate]
    winner: Candidate | None = None
    """Trained in full. Its metrics are on the test set, and the shortlist's on validation data."""
    rungs: list[list[Candidate]] | None = None
    """Of Pareto mode, and then its rounds of thinning, with metrics on validation data."""
    front: list[Candidate] | None = None
    """Cheapest first, with metrics on the test set. The winner validated best."""

    def pilots(self) -> list[Candidate]:
        """Those that Pareto mode trains first, from all along the front of score against energy."""
        settings, eligible = self.settings, self.candidates
        if settings.thinning_rounds and not (settings.limits and settings.limits.chips):
            # Costs on several chips are only bounds.
            eligible = sorted(eligible, key=lambda each: each.forecast_chips)
            on_fewest = sum(e.forecast_chips == eligible[0].forecast_chips for e in eligible)
            eligible = eligible[: max(on_fewest, settings.top_k)]
        return best_trade_offs(eligible, Candidate.score_and_energy, settings.top_k)


class Correlation(Part):
    value: float
    low: float
    high: float


class ScoreQuality(Part):
    score: str
    networks: int
    """Those that have both this score and an accuracy."""
    spearman: Correlation | None = None
    at_equal_energy: Correlation | None = None
    """Spearman's partial correlation: what is left once energy is accounted for."""
    best_of_top_k: float | None = None


class StudiedNetwork(Candidate):
    scores: dict[str, float]
    second_accuracy: float | None = None


class StudyResult(Result):
    verdicts: list[ScoreQuality]
    """Best first."""
    ceiling: Correlation | None = None
    """Between the accuracies of the first seed and the second."""
    repeated: int
    best_accuracy: float
    top_k: int
    best_of_random_k: float
    forecast: Correlation | None = None
    """Between the energy estimated before training and after."""
    networks: list[StudiedNetwork]
