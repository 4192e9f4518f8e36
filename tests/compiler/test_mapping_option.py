"""`--mapping`, from the command to the record and the saved deployment."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import harness
from harness.errors import InputError
from harness.graph import Conv, Dense, Network
from harness.neurons import Sigma, SigmaDelta
from tests.layers import fed_by
from tests.targets.support import weights


def network():
    layers = (
        fed_by((1, 12, 12), None, SigmaDelta(0)),
        fed_by((16, 10, 10), Conv(weights(16, 1, 3, 3)), SigmaDelta(0)),
        fed_by((2, 1, 1), Dense(weights(2, 1600)), Sigma()),
    )
    return Network("small", (1, 12, 12), layers)


def save_pictures(brightest):
    random = np.random.default_rng(0)
    for part, most in brightest.items():
        for label in "ab":
            (folder := Path("pictures", part, label)).mkdir(parents=True, exist_ok=True)
            for n in range(3):
                pixels = random.integers(0, most + 1, (12, 12), np.uint8)
                Image.fromarray(pixels).save(folder / f"{n}.png")


@pytest.mark.parametrize("names", [("eye", "retina", "answer"), ("layer #2", "layer #3", "layer")])
def test_a_file_keeps_the_mapping_whatever_the_layers_were_called(cli, names):
    save_pictures({"train": 255, "test": 255})
    layers = (replace(a, name=name) for a, name in zip(network().layers, names, strict=True))
    named = replace(network(), layers=tuple(layers))
    deployment = harness.compile(named, "pictures", mapping="balanced")
    deployment.save("named.net")
    held, stored = (
        harness.profile(d, data="pictures")[0] for d in (deployment.network, "named.net")
    )
    assert stored.target.mapping == "balanced"
    assert stored.metrics["cores"] == held.metrics["cores"]
    assert stored.metrics["energy_j"] == held.metrics["energy_j"]


def test_balancing_saves_what_the_profile_said_and_changes_no_count(cli):
    save_pictures({"train": 255, "test": 255})
    harness.write_net(network(), "small.net")
    command = "profile", "small.net", "--data", "pictures"
    assert "--mapping balanced would save an estimated" in cli(*command).out
    (compact,), (balanced,) = (
        cli(*command, *more, "--json").json for more in ([], ["--mapping", "balanced"])
    )
    assert [r["target"]["mapping"] for r in (compact, balanced)] == ["compact", "balanced"]
    for name in ("accuracy", "spikes", "synops", "chips"):
        assert compact["metrics"][name]["value"] == balanced["metrics"][name]["value"]
    share = balanced["metrics"]["energy_j"]["value"] / compact["metrics"]["energy_j"]["value"]
    assert share == pytest.approx(1 - compact["raw"]["balancing"]["saving"], abs=0.05)
    assert share < 0.6
    assert compact["network"]["sha256"] == balanced["network"]["sha256"]
    assert compact["network"]["deployment_sha256"] != balanced["network"]["deployment_sha256"]
    assert "balanced mapping" in cli("table").out
    for path in sorted(Path("results").glob("*.json"))[:3]:
        assert cli("reproduce", path).status == 0


def test_it_is_chosen_on_the_training_part_and_says_where_it_cannot_be(cli):
    def profiled(data):
        return harness.profile(network(), data=data, mapping="balanced")[0]

    save_pictures({"train": 0, "test": 255})
    on_blank = profiled("pictures")
    on_test = profiled("pictures/test")
    assert on_blank.metrics["energy_j"].value > 1.2 * on_test.metrics["energy_j"].value
    assert on_test.has_notice("mapping-data") and not on_blank.has_notice("mapping-data")


def test_a_saved_deployment_keeps_its_mapping(cli):
    save_pictures({"train": 255, "test": 255})
    deployment = harness.compile(network(), "pictures", mapping="balanced")
    deployment.save("saved.net")
    again = harness.compile("saved.net", "pictures")
    assert again.mapping.name == "balanced" and again.sha256 == deployment.sha256
    assert harness.inspect("saved.net").metrics["cores"].value == deployment.mapping.cores
    compact = harness.compile("saved.net", "pictures", mapping="compact")
    assert compact.sha256 == harness.compile(network(), "pictures").sha256
    with pytest.raises(InputError, match="compact"):
        harness.compile("saved.net", "pictures", mapping="even")


def test_convert_stores_the_mapping_that_it_is_asked_for(cli):
    save_pictures({"train": 255, "test": 255})
    harness.write_net(network(), "plain.net")
    for source, out, mapping in (("plain", "spread", "balanced"), ("spread", "packed", "compact")):
        options = "--data", "pictures", "--mapping", mapping
        assert cli("convert", f"{source}.net", f"{out}.net", *options).status == 0
        assert harness.profile(f"{out}.net", data="pictures")[0].target.mapping == mapping


def test_tables_and_figures_name_the_mapping_and_a_lower_bound(cli, board):
    save_pictures({"train": 255, "test": 255})
    tiny = board("tiny", extends="loihi2-sim", chip={"cores": {"value": 2, "source": "a test"}})
    (several_chips,) = harness.profile(network(), tiny, data="pictures")
    (balanced,) = harness.profile(network(), data="pictures", mapping="balanced")
    tables = harness.table(several_chips, balanced)
    assert "or more" in tables.text() and "only lower bounds" in tables.text()
    rows = {row["mapping"]: row for row in csv.DictReader(tables.text("csv").splitlines())}
    assert rows["compact"]["energy_j_low"] and not rows["compact"]["energy_j_high"]
    assert rows["balanced"]["energy_j_high"]
    charts = harness.plot(several_chips, balanced).charts
    assert "mapping is balanced" in charts["small-loihi2-balanced-cores"].caption
    labels = " ".join(point.label for point in charts["comparison-pareto"].draw.args[-1])
    assert all(labels.count(text) == 1 for text in ("compact", "balanced", "lower bound"))
