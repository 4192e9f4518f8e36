import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.chip import map_network
from harness.chip.demand import Demand
from harness.chip.meter import Steps
from harness.compiler import read_net
from harness.datasets import WorkloadOptions, load_samples
from harness.errors import InputError
from harness.nn.trainer.recipe import RECIPES
from harness.options.search import SearchOptions
from harness.profiling import profile
from harness.profiling.findings import no_progress
from harness.quantities.typed_numbers import parse_count, parse_energy_j, parse_time_s
from harness.records import Figure
from harness.search.candidates import sized_candidate
from harness.search.execution.tasks import TrainTask
from harness.search.folder import SearchFolder
from harness.search.request import set_up
from harness.search.settings import NEW_PARETO, ParetoPlan, SearchSettings
from harness.search.spaces.space import Space
from harness.search.strategies import time_shares
from harness.search.strategies.pareto_fronts import best_trade_offs, fronts
from harness.search.strategies.planner import Planner
from harness.targets.board_files.reader import find_board
from harness.training.spec import Spec
from harness.training.spec_files import changed, read_toml
from tests.search.conftest import SMALL, STAGES
from tests.training.small import filled
from tests.training.sweeps import sweeps

pytestmark = pytest.mark.usefixtures("small", "two_rounds")
SCORE = ["search", *SMALL, "--score-only", "--budget", 12]
PARETO = ["search", *SMALL, "--pareto", "--budget", 12, "--top-k", 3, "--epochs", 3]
WIDE = SearchSettings(
    preset="cpu",
    space=changed(read_toml(Space, "wide"), width=1 / 3),
    top_k=6,
    shortlist_epochs=1,
    recipe=RECIPES["cpu"],
)


@pytest.fixture
def two_rounds(monkeypatch):
    monkeypatch.setattr("harness.search.request.NEW_PARETO", changed(NEW_PARETO, rounds=2))


def test_stages_choose_their_width_depth_and_cells():
    space = changed(Space(**tomli.loads(STAGES)), width=1)
    every = list(space.sample(0))
    assert len(every) == len({space.spec(cells) for cells in every}) == space.size == 2 * 36 * 24

    cells = (8, 2, 16, 3, 1, 8, 2, 0)
    assert space.text(cells) == "8:2 16:3,1 8:2"
    layers = [(c.channels, c.kernel, c.stride, c.groups) for c in space.spec(cells).layers[:-1]]
    assert layers == [(8, 3, 1, 1), (16, 3, 2, 2), (16, 1, 1, 1), (8, 3, 2, 1)]


def test_widths_that_round_to_one_are_one_network():
    space = changed(Space(**tomli.loads(STAGES)), width=0.5)
    assert len({space.spec(cells) for cells in space.sample(0)}) == space.size == 144


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("cells = [2]", "cells = [4]", "cell 4"), ("[4, 8, 16]", "[4, 5, 16]", "groups")],
)
def test_a_stage_that_cannot_be_built_is_refused(cli, tmp_path, old, new, cause):
    (tmp_path / "stages.toml").write_text(STAGES.replace(old, new))
    assert cause in cli(*SCORE).refusal


@pytest.mark.parametrize(
    ("parse", "value", "spellings"),
    [
        (parse_energy_j, 0.002, ["2mJ", " 2 MJ", "0.002J", "2e-3 joules", "2000uJ", "2000\u00b5J"]),
        (parse_time_s, 0.0015, ["1.5ms", "1500 \u03bcs", ".0015 s", "1.5\u00a0milliseconds"]),
        (parse_count, 1_400_000, ["1.4M", "1400k", "1,400,000", "1_400_000", "1.4e6", "1400000"]),
    ],
)
def test_amounts_are_read_as_people_type_them(parse, value, spellings):
    assert [parse("--max", text) for text in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (parse_energy_j, ["2", "2ms", "2mW", "-1mJ", "0J", "1,500uJ", "nanJ", ""]),
        (parse_count, ["1,4M", "500.000", "1.5", "0", "2mJ", "1e999"]),
    ],
)
def test_an_amount_in_doubt_is_refused(parse, texts):
    for text in texts:
        with pytest.raises(InputError, match="--max takes"):
            parse("--max", text)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 6)), unique=True), st.integers(1, 9))
def test_nothing_chosen_is_beaten_by_something_left(points, count):
    def beats(one, other):
        return one != other and one[0] >= other[0] and one[1] <= other[1]

    unbeaten = {p for p in points if not any(beats(other, p) for other in points)}
    assert set(next(fronts(points, tuple), [])) == unbeaten
    chosen = best_trade_offs(points, tuple, count)
    assert len(set(chosen)) == min(count, len(points))
    assert not any(beats(left, kept) for left in set(points) - set(chosen) for kept in chosen)


def test_a_crowded_front_is_thinned_evenly():
    front = [(merit, 2.0**merit) for merit in range(9)]
    assert [merit for merit, _ in best_trade_offs(front, tuple, 3)] == [8, 0, 4]


def test_rungs_halve_the_networks_and_double_the_epochs():
    settings = changed(WIDE, pareto=ParetoPlan())
    settings = changed(settings, top_k=20, shortlist_epochs=1)
    settings = changed(settings, recipe=changed(settings.recipe, epochs=16))
    assert settings.rungs(1000) == [(20, 1), (10, 2), (5, 4), (4, 16)]
    assert settings.rungs(3) == [(3, 16)]
    assert changed(settings, shortlist_epochs=8).rungs(1000) == [(20, 8), (4, 16)]


def test_a_third_of_the_pilots_go_on_until_the_leader_is_left():
    settings = changed(WIDE, pareto=NEW_PARETO, top_k=9)
    assert settings.rungs(1000) == [(9, 1), (3, 2), (1, 12)]
    assert (settings.thinning_rounds, settings.thinning_epochs) == (4, 4)


def test_the_forecast_counts_the_synapses_that_the_simulator_does(cli, tmp_path):
    """With every weight and every input non-zero, each synapse is used once."""
    layers = [{"type": "conv", "channels": 64, "kernel": 5, "stride": 2, "groups": 2}]
    chain = Spec(input_size=(27, 20), layers=layers).graph(2, 3)
    network = filled(chain, 127)
    np.savez(tmp_path / "ones.npz", images=np.full((1, 2, 27, 20), 0.125, np.float32))
    (record,) = profile(network, "loihi2", WorkloadOptions(data=tmp_path / "ones.npz"))
    mapping = map_network(chain, find_board("loihi2"))
    spikes = [
        [Steps(np.ones((1, source.neurons), np.float32), np.zeros(1, int))]
        for source in chain.layers[:-1]
    ]
    (counts,) = Demand(mapping, [[], *spikes], lambda _: 1).on_cores(1, mapping.tilings[1])
    assert mapping.tilings[1].cores > 2
    assert counts.synops[0].tolist() == list(record.layers[1].synops_by_core)


@pytest.mark.parametrize(
    ("option", "unit", "name"),
    [("--max-energy", "J", "energy_j"), ("--max-latency", "s", "latency_s")],
)
def test_a_limit_drops_candidates_and_changes_no_score(cli, option, unit, name):
    free = {c["index"]: c["score"] for c in cli(*SCORE, "--json").json["candidates"]}
    loose = cli(*SCORE, "--max-chips", 1, "--json").json["candidates"]
    costs = {c["index"]: c["forecast"][name]["value"] for c in loose}
    limit = float(f"{np.median(list(costs.values())):.3g}")
    result = cli(*SCORE, option, f"{limit}{unit}", "--json").json
    kept = {c["index"]: c["score"] for c in result["candidates"]}
    assert kept == {index: score for index, score in free.items() if costs[index] <= limit} != free
    assert any("over the limit" in c["reason"] for c in result["rejected"])


def test_limits_that_cannot_be_met_are_refused(cli):
    assert "Raise the limits" in cli(*SCORE, "--max-params", 10).err
    assert "--target loihi2" in cli(*SCORE, "--max-energy", "1J", "--target", "cpu").refusal
    assert "Add --pareto" in cli(*SCORE, "--finalists", 2).refusal
    assert "Add --pareto" in cli(*SCORE, "--time", "1h").refusal
    assert "--time sets the epochs" in cli(*PARETO, "--time", "1h").refusal
    assert "with its unit" in cli(*SCORE, "--pareto", "--time", "60").refusal


@pytest.mark.parametrize("mode", [[], ["--pareto"]])
def test_a_network_that_trains_past_a_limit_is_no_answer(cli, monkeypatch, mode):
    tiny = dict.fromkeys(("energy_j", "chips"), Figure(value=1e-12, source="estimated"))
    monkeypatch.setattr("harness.search.candidates.forecast_costs", lambda *arguments: tiny)
    brief = ["--budget", 2, "--top-k", 1, "--shortlist-epochs", 1, "--epochs", 1]
    outcome = cli("search", *SMALL, *brief, *mode, "--max-energy", "1nJ")
    assert outcome.status == 1 and "Once trained, its energy" in outcome.err
    assert "No finished network" in outcome.err


@pytest.mark.slow
def test_thinning_brings_a_leader_within_a_limit_that_it_exceeds(cli):
    leader = cli(*PARETO, "--json").json["rungs"][1][0]
    limit_j = float(f"{0.8 * leader['metrics']['loihi2']['energy_j']['value']:.3g}")
    result = cli(*PARETO, "--max-energy", f"{limit_j}J", "--json").json
    assert "over the limit" in result["rungs"][1][0]["reason"]
    assert max(c["metrics"]["loihi2"]["energy_j"]["value"] for c in result["front"]) <= limit_j


def test_a_whole_pareto_search(cli, tmp_path):
    done = cli(*PARETO, "--out", "found")
    assert "3 for 1 epoch, then 1 for 3 epochs, then 2 rounds of thinning for 1 epoch" in done.err
    assert "The front" in done.out
    folder = SearchFolder(tmp_path / "found")
    result = folder.result()

    def energy_j(candidate):
        return candidate.metrics["loihi2"]["energy_j"].value

    pilots, *lineage = result.rungs
    lineage = [only for (only,) in lineage]
    cheapest_forecast = min(each.forecast["energy_j"].value for each in result.candidates)
    assert min(each.forecast["energy_j"].value for each in pilots) == cheapest_forecast
    assert max(each.score for each in pilots) == result.candidates[0].score
    pilot = next(each for each in pilots if each.index == lineage[0].index)
    assert pilot.validation_accuracy > min(each.validation_accuracy for each in pilots)
    for parent, heir in pairwise([pilot, *lineage]):
        descent = read_net(folder.root / heir.network).metadata["training"]["descent"]
        assert descent["parent_sha256"] == read_net(folder.root / parent.network).sha256
    assert not descent.get("teacher_sha256")  # Its rounds are short.
    assert all(energy_j(heir) < 0.9 * energy_j(parent) for parent, heir in pairwise(lineage))
    assert lineage[-1].parameters < lineage[0].parameters
    assert result.front[0].network == lineage[-1].network
    assert result.winner.validation_accuracy == max(c.validation_accuracy for c in lineage)
    assert len(folder.stored_records()) == len(result.front)
    assert cli("plot", "found", "--kind", "layers").out.count("Wrote") == len(result.front)

    cheapest = result.front[0]
    path = folder.root / cheapest.network
    spec = read_toml(Spec, path.with_suffix(".toml"))
    assert spec == Spec(**read_net(path).metadata["spec"])
    assert spec.graph(1, 10).parameters == cheapest.parameters == read_net(path).parameters
    (tested,) = cli("profile", path, "--json").json
    assert tested["metrics"] == result.as_json()["front"][0]["metrics"]["loihi2"]
    # The thinnest network may gain nothing from more cores, and its mapping is then compact.
    assert read_net(folder.root / lineage[0].network).defaults.layout
    (validated,) = cli("profile", path, "--data", folder.validation_images, "--json").json
    assert validated["metrics"]["energy_j"]["value"] == energy_j(lineage[-1])
    assert validated["metrics"]["accuracy"]["value"] == cheapest.validation_accuracy
    assert abs(math.log(pilot.forecast["energy_j"].value / energy_j(pilot))) < math.log(2)

    written = path.stat().st_mtime_ns
    assert cli(*PARETO, "--out", "found", "--json").json == result.as_json()
    assert path.stat().st_mtime_ns == written
    assert "other settings" in cli("study", *SMALL, "--networks", 12, "--out", "found").refusal


@pytest.mark.parametrize("is_stopped", [pytest.param(False, marks=pytest.mark.slow), True])
def test_a_search_divides_its_time_also_over_two_runs(
    tmp_path, monkeypatch, pretended_clock, is_stopped
):
    monkeypatch.chdir(tmp_path)

    def stop(task, done, total):
        if task.startswith("Thinning"):
            raise KeyboardInterrupt

    options = {"space": "stages.toml", "pareto": True, "time_s": "5min", "device": "cpu"}
    if is_stopped:
        with pytest.raises(KeyboardInterrupt):
            harness.search("data.npz", progress=stop, **options)
    told = []
    result = harness.search("data.npz", notify=told.append, **options)
    assert 0.7 * 300 < pretended_clock[0] < 1.1 * 300
    assert is_stopped != any("about 5 minutes" in line for line in told)
    assert len(list(tmp_path.glob("searches/*"))) == 1
    folder = SearchFolder(result.folder)
    updates = [folder.plan(Path(rung[0].network)).recipe.updates for rung in result.rungs]
    assert max(updates) == updates[-1 - result.settings.thinning_rounds]
    lineage = result.rungs[-1 - result.settings.thinning_rounds :]
    leader, first = (Path(only.network) for (only,) in lineage[:2])
    heir = folder.plan(first)
    assert (
        heir.teacher == leader and heir.recipe.distortion == folder.plan(leader).recipe.distortion
    )
    assert heir.recipe.muon_rate < RECIPES["cpu"].muon_rate / 2


def test_more_time_buys_a_wider_network_up_to_a_limit(cli, monkeypatch):
    def update_s(graph, data, recipe):
        return recipe.batch_size * graph.multiply_adds * 1e-10

    def width(*options):
        search = ["search", "--data", "data.npz", "--pareto", "--score-only", "--budget", 4]
        return cli(*search, *options, "--json").json["settings"]["space"]["width"]

    monkeypatch.setattr("harness.search.sizing.time_update_s", update_s)
    limited = width("--time", "20min", "--max-params", "500k")
    assert width("--time", "1min") < limited < width("--time", "20min")
    assert width("--time", "20min", "--width", 0.2) == 0.2


@pytest.mark.parametrize(
    ("given", "batch_sizes", "decays"),
    [({}, [128, 512], [0.03, 0.1]), ({"batch_size": 32}, [32, 32], [0.02, 0.02])],
)
def test_a_long_run_takes_large_batches_and_its_pilots_do_not(
    tmp_path, monkeypatch, given, batch_sizes, decays
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("harness.search.sizing.time_update_s", lambda *_: 1e-3)
    monkeypatch.setattr(time_shares, "recipe_for", lambda *_: None)
    images = np.random.default_rng(0).integers(256, size=(33_000, 12, 12), dtype=np.uint8)
    options = {"pareto": True, "time_s": "1h", "device": "cpu", "input_size": 12, "width": 1}
    data = images, np.arange(len(images)) % 2
    driver = set_up(SearchOptions, data, options | given, no_progress, None)
    candidate = sized_candidate(driver.search, *next(driver.search.drawn(1)))
    recipes = []
    for rungs in (2, 1):
        task = TrainTask(candidate, 1, Path(f"first-of-{rungs}.net"))
        recipes.append(Planner(driver).rung([task], [candidate], 1, rungs)[0].plan.recipe)
    assert [recipe.batch_size for recipe in recipes] == batch_sizes
    assert [recipe.weight_decay for recipe in recipes] == decays


@pytest.mark.parametrize(("options", "side"), [([], 28), (["--input-size", 32], 32)])
def test_images_keep_their_size_where_they_would_be_padded(cli, tmp_path, options, side):
    samples = load_samples("fashion-mnist", count=100)
    np.savez(tmp_path / "own.npz", images=samples.values, labels=samples.labels)
    search = ["search", "--data", "own.npz", "--pareto", "--score-only", "--budget", 1, "--json"]
    assert cli(*search, *options).json["settings"]["space"]["input_size"] == [side, side]


@pytest.mark.slow
def test_a_search_thins_networks_of_recordings_in_two_processes(cli, tmp_path):
    np.savez(tmp_path / "series.npz", **sweeps())
    search = ["search", "--data", "series.npz", "--pareto", "--time", "30s", "--workers", 2]
    result = cli(*search, "--budget", 6, "--top-k", 2, "--json").json
    leader, thinned = result["rungs"][1][0], result["rungs"][-1][0]
    assert thinned["parameters"] < leader["parameters"]
    energies_j = [each["metrics"]["loihi2"]["energy_j"]["value"] for each in (thinned, leader)]
    assert energies_j[0] < energies_j[1] and thinned["validation_accuracy"] > 0.7
