"""From a spec and a data set to a `.net` file that says how it was made."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from pydantic import Field

from harness.compiler import read_net
from harness.compiler.net_writer import write_net
from harness.datasets import WorkloadOptions
from harness.datasets.data_reference import refer_to
from harness.errors import InputError
from harness.graph import Network
from harness.migrations.training import has_fingerprint_of, job_in, upgraded_job
from harness.nn.trainer.device import device_name, training_precision
from harness.nn.trainer.recipe import Descent, Epoch, Recipe, Settings
from harness.options import option
from harness.options.training import DEFAULT_SEED
from harness.records.provenance import Provenance, TrainingFacts
from harness.training.checkpoint import Checkpoint, checkpoint_path, weights_path
from harness.training.data import TrainingData, save_samples
from harness.training.distillation import taught
from harness.training.inheritance import Ancestors, HeirTrainer
from harness.training.spec import Spec, hidden_widths
from harness.training.spec_files import differences
from harness.training.trainer import NewTrainer, SpecTrainer, Trained, train_graph
from harness.version import __version__


class TrainingJob(Settings):
    """With the data, all that decides a trained network."""

    spec: Spec
    preset: str
    recipe: Recipe
    seed: int = Field(default=DEFAULT_SEED, ge=0)
    teacher_sha256: str | None = None
    descent: Descent | None = None

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "TrainingJob":
        return cls.model_validate(upgraded_job(stored))


def train(
    job: TrainingJob,
    data: TrainingData,
    out: Path,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
    search: Mapping[str, Any] | None = None,
    teacher: Network | None = None,
    ancestors: Ancestors | None = None,
    has_heirs: bool = False,
) -> Network:
    """Train on the device that holds `data`, and write `out`.

    Called again, it goes on from the checkpoint beside `out`, or keeps the finished weights.
    With `has_heirs`, it leaves its float weights there too.
    """
    assert job.teacher_sha256 == (teacher.sha256 if teacher else None)
    checkpoint = _checkpoint(job, data, out)
    if finished := _finished(job, data, out):
        for epoch in finished.provenance.training["history"]:
            on_epoch(Epoch(**epoch))
        checkpoint.path.unlink(missing_ok=True)
        return _describe_data(finished, data, out)
    graph = data.graph(job.spec)
    if teacher:
        data = replace(data, training=taught(data.training, teacher))
    trained = train_graph(
        graph, data, job.recipe, job.seed, checkpoint, on_epoch, trainer_of(job, ancestors)
    )
    if has_heirs:
        Checkpoint(weights_path(out)).save(trained.inheritance, ())
    spec = job.spec.with_widths(hidden_widths(trained.network)) if job.descent else job.spec
    provenance = Provenance(
        spec=spec.model_dump(mode="json"),
        training=cast(TrainingFacts, _facts(job, data, trained)),
        training_fingerprint=data.fingerprint.as_text() if data.fingerprint else "",
        search=search or {},
    )
    _finished(job, data, out)  # Something else may have been saved there meanwhile.
    network = _describe_data(
        replace(trained.network, name=out.stem, provenance=provenance), data, out
    )
    checkpoint.path.unlink(missing_ok=True)
    return network


def trainer_of(job: TrainingJob, ancestors: Ancestors | None) -> NewTrainer:
    if not job.descent:
        return SpecTrainer
    assert ancestors
    return partial(HeirTrainer, descent=job.descent, ancestors=ancestors)


def epochs_left(job: TrainingJob, data: TrainingData, out: Path) -> int:
    """Refuses an `out` or a checkpoint that other settings made, as `train` would."""
    checkpoint = _checkpoint(job, data, out)
    if _finished(job, data, out):
        return 0
    return job.recipe.epochs - len(checkpoint.load({}))


def profiling_options(data: TrainingData, out: Path) -> WorkloadOptions:
    """The whole test set of the data in hand, wherever the file says that its own lies."""
    time_unit = data.encoding.time_unit if data.encoding else None
    return WorkloadOptions(_test_set(data, out), data.test_count, data.fit, time_unit=time_unit)


def stored_job(out: Path) -> TrainingJob | None:
    """What the network in `out`, or else its checkpoint, is trained by, where it says so."""
    if out.exists():
        with suppress(InputError, KeyError, TypeError, ValueError):
            return _job_of(read_net(out))
    if checkpoint_path(out).exists():
        with Checkpoint(checkpoint_path(out)).opened() as stored:
            if (begun := job_in(stored)) is not None:
                return TrainingJob.read(begun)
    return None


def _job_of(network: Network) -> TrainingJob:
    facts: Mapping[str, Any] = network.provenance.training
    own = {name: facts[name] for name in TrainingJob.model_fields if name in facts}
    return TrainingJob.read({"spec": network.provenance.spec, **own})


def _changes(stored: TrainingJob, stored_sha256: str, job: TrainingJob, data: TrainingData) -> str:
    before = stored.model_dump() | {"data_sha256": stored_sha256}
    return differences(before, job.model_dump() | {"data_sha256": data.sha256})


def _checkpoint(job: TrainingJob, data: TrainingData, out: Path) -> Checkpoint:
    origin = {"job": job.model_dump_json(), "data_sha256": data.sha256}
    checkpoint, changes = Checkpoint(checkpoint_path(out), origin), ""
    if checkpoint.path.exists():
        with checkpoint.opened() as stored:
            if (begun := job_in(stored)) is not None:
                changes = _changes(TrainingJob.read(begun), str(stored["data_sha256"]), job, data)
            elif not has_fingerprint_of(stored, job, data.sha256):
                changes = "it does not say which"
    if changes:
        raise InputError(
            f"{checkpoint.path} is from a run with other settings or data ({changes}). Repeat "
            f"that command to finish it, choose another {option('out')}, or delete the file."
        )
    return checkpoint


def _finished(job: TrainingJob, data: TrainingData, out: Path) -> Network | None:
    if not out.exists() or not out.stat().st_size:
        return None
    changes = "it does not say how it was trained"
    with suppress(InputError, KeyError, TypeError, ValueError):
        network = read_net(out)
        changes = _changes(_job_of(network), network.provenance.training["data_sha256"], job, data)
        if not changes:
            return network
    raise InputError(
        f"{out} exists and was not made by these settings and data ({changes}). Choose another "
        f"{option('out')}, or remove it."
    )


def _describe_data(network: Network, data: TrainingData, out: Path) -> Network:
    """Write `out` unless it already names this data.

    The weights owe nothing to the test set, the classes' names or the data's place, so finished
    ones are kept when those change.
    """
    defaults = network.defaults.but(
        data=_test_data(data, out),
        fit=data.fit,
        encoding=data.encoding.as_json() if data.encoding else network.defaults.encoding,
        class_names=tuple(data.class_names) if data.class_names else None,
        test_sha256=data.test_sha256 or None,
    )
    training: TrainingFacts = {**network.provenance.training, "data": data.name}
    provenance = replace(network.provenance, training=training)
    if (defaults, provenance) != (network.defaults, network.provenance):
        network = replace(network, defaults=defaults, provenance=provenance)
        write_net(network, out)
    return network


def _test_set(data: TrainingData, out: Path) -> str | Path:
    """What the network in `out` is judged on. It is never the images that trained it."""
    if data.source and data.held_out_test is None:
        return data.source
    # Named by content: the networks of one search share it, and it replaces no other file.
    suffix = "h5" if data.validation_samples.series_steps else "npz"
    return out.with_name(f"test-{(data.test_sha256 or data.sha256)[:12]}.{suffix}")


def _test_data(data: TrainingData, out: Path) -> str:
    """What `harness profile` reads by default."""
    source = _test_set(data, out)
    if isinstance(source, str):
        return source
    if data.held_out_test is None:
        return refer_to(source, out.parent)
    save_samples(data.held_out_test, source)
    return source.name


def _facts(job: TrainingJob, data: TrainingData, trained: Trained) -> dict[str, Any]:
    # An heir's own spec is narrower than the one that it was trained by.
    optional = {"teacher_sha256", "descent", *(["spec"] if job.descent else [])}
    device = data.training.device
    precision = torch.float32 if data.is_temporal else training_precision(device)
    return {
        "preset": job.preset,
        "width": job.spec.width,
        "epochs": job.recipe.epochs,
        "seed": job.seed,
        "recipe": job.recipe.model_dump(exclude_none=True),
        **job.model_dump(mode="json", include=optional, exclude_none=True),
        "data_sha256": data.sha256,
        "training_images": len(data.training),
        "validation_images": len(data.validation),
        "validation_accuracy": trained.history[-1].validation_accuracy,
        "history": [epoch.model_dump() for epoch in trained.history],
        "device": device_name(device),
        "precision": str(precision).removeprefix("torch."),
        "versions": {"harness": __version__, "torch": str(torch.__version__)},
    }
