"""Reading many records quickly, and the conditions under which each was made."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from harness.errors import InputError
from harness.files import read_file
from harness.options import option
from harness.quantities import count_text
from harness.records import LayerInfo, Record
from harness.records.locations import record_id
from harness.records.store import MAX_RECORD_BYTES, load_record

_NAMED_IN_A_MESSAGE = 10
EXECUTION_KEYS = ("threads", "cuda_graph", "tf32", "fused_neurons")
_NO_CONDITIONS = {"available_samples", "sample_kind", "draw", "task"}


class _WithoutLayers(Record):
    """Layers take most of the time and memory, and no table shows them."""

    model_config = ConfigDict(extra="ignore")
    layers: list[LayerInfo] = Field(default_factory=list, validation_alias="unread")


@dataclass(frozen=True, eq=False)
class Entry:
    """A record, and its file if it has one."""

    record: Record
    path: Path | None = None

    @cached_property
    def file_name(self) -> str:
        return self.path.name if self.path else "a record in memory"

    @property
    def id(self) -> str:
        return record_id(self.path) if self.path else ""

    @property
    def age_order(self) -> tuple[datetime, str]:
        """Oldest first. File times play no part, because a clone does not keep them."""
        created = self.record.created or datetime.min
        return created.replace(tzinfo=created.tzinfo or timezone.utc), self.file_name

    @cached_property
    def conditions(self) -> dict[str, Any]:
        return conditions_of(self.record)

    @cached_property
    def with_layers(self) -> Record:
        return load_record(self.path) if self.path else self.record

    @property
    def cells_text(self) -> str:
        cells = self.record.network.provenance.search.get("cells")
        return " ".join(map(str, cells)) if isinstance(cells, list) else ""

    @property
    def training_text(self) -> str:
        """How the network was trained, if the harness trained it."""
        facts = self.record.network.provenance.training
        width, epochs, preset = map(facts.get, ("width", "epochs", "preset"))
        parts = [count_text(epochs, "epoch")] if isinstance(epochs, int) else []
        if isinstance(descent := facts.get("descent"), dict) and parts:
            parts[0] += f" after {descent.get('inherited_passes', 0):.0f} inherited"
        parts += [f"{preset} preset"] if preset else []
        if isinstance(width, int | float) and 0 < width < 1e3 and width != 1:
            fraction = Fraction(width).limit_denominator(8)
            parts.insert(0, f"width {fraction if abs(fraction - width) < 1e-9 else f'{width:.3g}'}")
        return ", ".join(parts)

    @property
    def provenance(self) -> list[tuple[str, str]]:
        facts = {"record": self.file_name, "created": self.record.created, **self.conditions}
        facts |= {f"{package} version": number for package, number in self.record.versions.items()}
        facts["harness version"] = self.record.release or facts.get("harness version")
        return [(key, str(value)) for key, value in facts.items() if value is not None]


def section(content: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Other programs' files may use the key for something else."""
    return found if isinstance(found := content.get(key), dict) else {}


def conditions_of(record: Record) -> dict[str, Any]:
    """All that two records must share to be repeats of one another."""
    network, meter = record.network, section(record.raw, "meter")
    target = record.target.model_dump(exclude={"fallback_reason"}, exclude_none=True)
    return {
        "network": network.name,
        "weights": network.sha256,
        **{key: getattr(network, key) for key in ("input_shape", "spike_exp", "graded_input")},
        "target": target.pop("name"),
        **_flat(target),
        **{key: section(record.raw, "execution").get(key) for key in EXECUTION_KEYS},
        "cost_model": record.cost_model,
        "meter": meter.get("instrument"),
        "meter_covers": meter.get("covers"),
        **_flat(record.workload.model_dump(exclude=_NO_CONDITIONS, exclude_none=True)),
    }


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


class Reader:
    """Reads each file once, and keeps the reason for each that it cannot read."""

    def __init__(self, skip_damaged: bool = False, checks_layers: bool = False) -> None:
        self.skip_damaged, self.checks_layers = skip_damaged, checks_layers
        self.entries: dict[str, Entry] = {}
        self.problems: dict[str, str] = {}

    def has_seen(self, path: Path) -> bool:
        return _identity(path) in self.entries or _identity(path) in self.problems

    def read(self, sources: Iterable[Path | Record]) -> tuple[list[Entry], list[Path]]:
        """The entries, oldest first, and the files that were skipped."""
        entries, paths = [], {}
        for source in sources:
            if isinstance(source, Record):
                entries.append(Entry(source))
            else:
                paths[_identity(source)] = source
        for key, path in paths.items():
            try:
                if key not in self.entries:
                    self.entries[key] = Entry(self._record(path), path)
            except InputError as error:
                self.problems[key] = str(error)
        damaged = [key for key in paths if key in self.problems]
        if damaged and not self.skip_damaged:
            named = " ".join(self.problems[key] for key in damaged[:_NAMED_IN_A_MESSAGE])
            more = len(damaged) - _NAMED_IN_A_MESSAGE
            rest = f" `harness results list` names {more:,} more." if more > 0 else ""
            raise InputError(f"{named}{rest} Or pass {option('skip_damaged', True)}.")
        entries += [self.entries[key] for key in paths if key in self.entries]
        return sorted(entries, key=lambda entry: entry.age_order), [paths[k] for k in damaged]

    def _record(self, path: Path) -> Record:
        try:
            model = Record if self.checks_layers else _WithoutLayers
            record = model.model_validate_json(read_file(path, MAX_RECORD_BYTES))
        except ValidationError:
            # This words the refusal, and also takes a file with a byte-order mark.
            record = load_record(path)
        if "accuracy" in record.metrics and not 0 <= record.metrics["accuracy"].value <= 1:
            raise InputError(f"{path} is damaged: its accuracy is no share. Restore or remove it.")
        return record.model_copy(update={"layers": []}) if record.layers else record


def _identity(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (resolving 10,000 paths takes half a second)
