"""What a search and a study print."""

from collections.abc import Iterator

from harness.cli.output import print_table, say
from harness.cli.summary import print_figures
from harness.quantities import count_text, figure_text, significant
from harness.reporting.architecture import candidate_text, spec_text
from harness.search.results import Candidate, Correlation, SearchResult, StudyResult

Column = tuple[str, list[str]]


def print_search(result: SearchResult) -> None:
    settings, counts = result.settings, result.counts
    say(
        f"Search on {result.data}, {result.preset} preset, width {settings.space.width:.3g}", "bold"
    )
    say(
        f"Candidates: {counts['scored']:,} scored, {counts['does not fit']:,} did not fit, "
        f"{counts['dead']:,} dead, {counts['failed']:,} failed"
    )
    say()
    if result.front:
        _print_front(result, result.front)
        return
    shown = result.candidates[: settings.top_k]
    if settings.pareto:
        shown = sorted(result.pilots(), key=Candidate.score_and_energy, reverse=True)
    columns = [
        ("Rank", [str(rank) for rank in range(1, len(shown) + 1)]),
        _layers_column(result, shown),
        (f"Score\n{settings.scoring.score}", [significant(c.score or 0, 3) for c in shown]),
        ("Parameters\ncounted", [f"{c.parameters:,}" for c in shown]),
    ]
    if result.winner:
        columns.append(_validation_column(shown, settings.shortlist_epochs))
        columns += _metric_columns(shown, result.targets, energy_j="Energy", latency_s="Latency")
    elif forecasts := [c.forecast["energy_j"] for c in shown if c.forecast]:
        energies = [figure_text("energy_j", forecast) for forecast in forecasts]
        columns.append(("Energy, untrained\nestimated", energies))
    _print_columns(columns)
    if result.winner:
        _print_winner(result, result.winner)


def _print_columns(columns: list[Column]) -> None:
    header, cells = zip(*columns, strict=True)
    numbers = [at for at, title in enumerate(header) if title not in ("Cells", "Layers", "Network")]
    print_table(header, zip(*cells, strict=True), right=numbers)


def _layers_column(result: SearchResult, candidates: list[Candidate]) -> Column:
    space = result.settings.space
    texts = [candidate_text(space, candidate.cells) for candidate in candidates]
    return "Layers" if space.stages else "Cells", texts


def _validation_column(candidates: list[Candidate], epochs: int = 0) -> Column:
    def cell(candidate: Candidate) -> str:
        if candidate.validation_accuracy is None:
            return "diverged"
        over = " (over a limit)" if candidate.reason else ""
        return figure_text("accuracy", candidate.validation_figure) + over

    title = f"Validation, {count_text(epochs, 'epoch')}" if epochs else "Validation"
    return f"{title}\nsimulated", list(map(cell, candidates))


def _metric_columns(
    candidates: list[Candidate], targets: tuple[str, ...], **titles: str
) -> Iterator[Column]:
    for target in targets:
        for name, title in titles.items():
            figures = [(c.metrics or {}).get(target, {}).get(name) for c in candidates]
            sources = ", ".join(sorted({figure.source for figure in figures if figure}))
            cells = [figure_text(name, figure) for figure in figures]
            yield f"{title}, {target}\n{sources}", cells


def _print_front(result: SearchResult, front: list[Candidate]) -> None:
    say("The front, chosen on validation data and profiled on the test set", "bold")
    titles = {"accuracy": "Test", "energy_j": "Energy", "latency_s": "Latency"}
    _print_columns(
        [
            ("Network", [str(c.network) for c in front]),
            ("Layers", [spec_text(c.spec(result.settings.space)) for c in front]),
            ("Parameters\ncounted", [f"{c.parameters:,}" for c in front]),
            _validation_column(front),
            *_metric_columns(front, result.targets, **titles),
        ]
    )


def _print_winner(result: SearchResult, winner: Candidate) -> None:
    say()
    say(f"Winner: {result.folder}/{winner.network}", "bold")
    say(f"Layers: {spec_text(result.settings.space.spec(winner.cells))}")
    epochs = count_text(result.settings.recipe.epochs, "epoch")
    say(f"Validation accuracy after {epochs}, simulated: {winner.validation_accuracy:.2%}")
    for target, metrics in (winner.metrics or {}).items():
        say()
        say(f"On the whole test set, for {target}:")
        print_figures(metrics, {}, result.sample_kind or "image")


def print_study(result: StudyResult) -> None:
    def cells(found: Correlation | None) -> list[str]:
        return (
            [f"{found.value:.2f}", f"{found.low:.2f} to {found.high:.2f}"] if found else ["-", "-"]
        )

    accuracies = [a for n in result.networks if (a := n.validation_accuracy) is not None]
    say(f"Study on {result.data}: {len(accuracies)} networks trained", "bold")
    say(f"Validation accuracy, simulated: {min(accuracies):.2%} to {max(accuracies):.2%}")
    say()
    rows = []
    for quality in result.verdicts:
        best = "-" if quality.best_of_top_k is None else f"{quality.best_of_top_k:.2%}"
        both = *cells(quality.spearman), *cells(quality.at_equal_energy)
        rows.append([quality.score, str(quality.networks), *both, best])
    rows.append(["A second seed (ceiling)", str(result.repeated), *cells(result.ceiling)])
    rows.append([f"A random {result.top_k} (mean)", *[""] * 5, f"{result.best_of_random_k:.2%}"])
    header = ["Score", "Networks", "Spearman", "95% interval", "At equal energy", "95% interval"]
    header.append(f"Best of top {result.top_k}")
    print_table(header, rows, right=range(1, len(header)))
    if result.forecast:
        say()
        value, interval = cells(result.forecast)
        say(f"Estimated energy, before against after training: Spearman {value} ({interval}).")
