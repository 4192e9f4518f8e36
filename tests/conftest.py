import json
import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomli_w
from hypothesis import HealthCheck, settings

import harness
from harness.cli.main import main
from harness.profiling import profile
from harness.targets.board_files.reader import folder_of

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # Two workers with all threads each would only contend.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def refusal(self):
        assert self.status == 2, self.out + self.err
        assert self.out == ""
        assert self.err.count("\n") == 1, self.err
        return self.err


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """No test sees the user's boards or locks."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("HARNESS_LOCK_DIR", str(home))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `harness ...` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


def _path_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable]).absolute()


@pytest.fixture(scope="session")
def public_networks():
    """A folder of other people's networks, with index.tsv, public/, nir/ and bad/."""
    return _path_from("HARNESS_TEST_NETWORKS")


@pytest.fixture(scope="session")
def public_recordings():
    """A folder of other people's recordings, by the project that each came from."""
    return _path_from("HARNESS_TEST_RECORDINGS")


@pytest.fixture(scope="session")
def lava_python():
    """A Python 3.10 that has lava-dl 0.6.0."""
    return _path_from("HARNESS_LAVA_PYTHON")


@pytest.fixture
def board():
    def write(name, **settings):
        path = folder_of("user") / f"{name}.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(tomli_w.dumps(settings))
        return name

    return write


@pytest.fixture(scope="session")
def _simulated(tmp_path_factory):
    (record,) = profile("fashion_narrow", "loihi2-sim", samples=20)
    return harness.save_record(record, tmp_path_factory.mktemp("real"))


@pytest.fixture
def real_record(cli, _simulated):
    """A real profile, in ./results."""
    Path("results").mkdir(exist_ok=True)
    return Path(shutil.copy(_simulated, "results"))


@pytest.fixture
def pretended_clock(monkeypatch):
    """An update takes a second and a look at the clock a millisecond, on any machine."""
    from harness.nn.trainer.loop import Trainer  # PyTorch must find OMP_NUM_THREADS set.

    now_s, step = [0.0], Trainer._step

    def slow_step(*arguments):
        now_s[0] += 1
        return step(*arguments)

    def look():
        now_s[0] += 0.001
        return now_s[0]

    clock = SimpleNamespace(monotonic=look, perf_counter=look)
    monkeypatch.setattr(Trainer, "_step", slow_step)
    searching = ("search.request", "search.execution.driver", "training.trainer")
    optimising = (f"optimisation.{name}" for name in ("problem", "run", "trial_loop", "trials"))
    for module in (*searching, *optimising):
        monkeypatch.setattr(f"harness.{module}.time", clock)
    return now_s
