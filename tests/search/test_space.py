from itertools import islice, product

import pytest

from harness.errors import InputError
from harness.reporting.architecture import spec_text
from harness.search.spaces.space import CellSpec, Space
from harness.training.spec_files import changed, read_toml

SPACE = read_toml(Space, "space")


def test_the_shipped_space_is_tables_one_and_two():
    assert SPACE.size == 9**9
    assert [(cell.kernel, cell.groups) for cell in SPACE.cells] == [*product((3, 5, 7), (1, 2, 4))]
    graph = SPACE.spec((1,) * 9).graph(3, 10)
    stages = [(96, 16, 16)] * 3 + [(192, 8, 8)] * 3 + [(256, 4, 4)] * 3
    shapes = [(3, 32, 32), (96, 32, 32), *stages, (128, 1, 1), (10, 1, 1)]
    assert [layer.shape for layer in graph.layers] == shapes
    assert {int(layer.neuron.threshold[0]) for layer in graph.layers[:-1]} == {6}


@pytest.mark.parametrize(("cell", "weights"), [(3, 1_203_232), (7, 15_229_728)])
def test_the_smallest_and_largest_networks(cell, weights):
    assert sum(layer.weights for layer in SPACE.spec((cell,) * 9).graph(3, 10).layers) == weights


@pytest.mark.parametrize("width", [0.01, 0.3, 1 / 3, 1.7])
def test_every_cell_works_at_any_width_size_and_class_count(width):
    space = changed(SPACE, width=width, input_size=(17, 50))
    space.check(2, 37)
    graph = space.spec(tuple(range(1, 10))).graph(2, 37)
    assert (graph.input_shape, graph.layers[-1].shape) == ((2, 17, 50), (37, 1, 1))


def test_sampling_gives_each_network_once_and_then_ends():
    small = changed(SPACE, layers=SPACE.layers[:4])
    assert sorted(small.sample(5)) == list(product(range(1, 10), repeat=3))


def test_a_seed_names_the_same_candidates_in_every_release():
    assert next(SPACE.sample(0)) == (8, 7, 4, 3, 5, 4, 8, 3, 5)
    assert list(islice(SPACE.sample(1), 5)) != list(islice(SPACE.sample(0), 5))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cells": (*SPACE.cells, CellSpec(kernel=3))}, "Cells 1 and 10"),
        ({"cells": (*SPACE.cells, CellSpec(kernel=3, groups=5))}, "5 groups"),
        ({"layers": SPACE.layers[:1]}, "has no 'searched'"),
    ],
)
def test_a_faulty_space_is_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        changed(SPACE, **changes).check(3, 10)


def test_a_stage_chooses_its_stride_and_a_skip_and_holds_each_network_once():
    stage = {"type": "stage", "channels": [8], "depths": [1, 3], "stride": [1, 2]}
    space = Space(cells=[{"kernel": 3}], layers=[stage | {"residual": [False, True]}])
    space.check(1, 10)
    found = {space.text(cells): cells for cells in space.sample(0)}
    assert set(found) == {"8:1/1", "8:1/2", "8:1,1,1/1", "8:1,1,1/2", "8:1,1,1/1+", "8:1,1,1/2+"}
    last = space.spec(found["8:1,1,1/2+"]).graph(1, 10).layers[3]
    assert (last.shape, [c.source for c in last.connections]) == ((8, 16, 16), [2, 1])


def stages_file(tmp_path, stage, cells="cells = [{ kernel = 3 }]"):
    path = tmp_path / "stages.toml"
    path.write_text(f'{cells}\nlayers = [{{ type = "stage", {stage} }}]')
    return path


def test_a_stage_takes_a_number_in_place_of_a_list_of_one(tmp_path):
    plain = read_toml(Space, stages_file(tmp_path, "channels = 16, depths = 3"))
    assert plain == read_toml(Space, stages_file(tmp_path, "channels = [16], depths = [3]"))


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (["channels = [8, 16]", ""], "add a line such as cells"),
        (["channels = 8, depths = [1, 2], residual = [false, true]"], "needs three layers"),
        (["channels = 8, stride = []"], r"layers 1 stage stride is \[\]"),
    ],
)
def test_a_faulty_stage_is_refused_in_its_own_words(tmp_path, parts, cause):
    with pytest.raises(InputError, match=cause):
        read_toml(Space, stages_file(tmp_path, *parts)).check(1, 10)


def test_a_residual_stage_is_described_apart_from_its_like_neighbours():
    plain = {"type": "stage", "channels": 8}
    space = Space(
        cells=[{"kernel": 3}], layers=[plain, plain | {"depths": 3, "residual": True}] * 2
    )
    stages = spec_text(space.spec(next(space.sample(0)))).replace("\u00d7", "x").split("; ")
    assert stages == ["8 channels: 3x3", "8 channels: three 3x3, residual"] * 2
