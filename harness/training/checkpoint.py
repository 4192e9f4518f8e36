"""The state after an epoch, as one `.npz` of plain arrays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from harness.errors import InputError
from harness.files import atomic_path
from harness.nn.trainer.recipe import Epoch

FORMAT = 1
SUFFIX = ".checkpoint.npz"
_HISTORY = TypeAdapter(list[Epoch])
_DAMAGE = (OSError, EOFError, KeyError, ValueError, TypeError, RuntimeError, BadZipFile)


def checkpoint_path(out: Path) -> Path:
    return out.with_name(out.name + SUFFIX)


def weights_path(out: Path) -> Path:
    """The floats behind a finished network, from which others can go on."""
    return out.with_name(f"{out.name}.weights.npz")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    origin: Mapping[str, str] = field(default_factory=dict)
    """Texts that say what is being trained."""

    def save(self, state: Mapping[str, Tensor], history: Sequence[Epoch]) -> None:
        arrays = {name: tensor.cpu().numpy() for name, tensor in state.items()}
        arrays["format"] = np.array(FORMAT)
        arrays |= {name: np.array(text) for name, text in self.origin.items()}
        arrays["history"] = np.array(_HISTORY.dump_json(list(history)).decode())
        with atomic_path(self.path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type, unused-ignore]

    def load(self, state: Mapping[str, Tensor]) -> list[Epoch]:
        """Copy the stored values into `state`, and return the epochs that led to them."""
        if not self.path.exists():
            return []
        with self.opened() as stored:
            for name, tensor in state.items():
                tensor.copy_(torch.from_numpy(stored[name]).reshape(tensor.shape))
            return _HISTORY.validate_json(str(stored["history"]))

    @contextmanager
    def opened(self) -> Iterator[Mapping[str, Any]]:
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                if int(stored["format"]) != FORMAT:
                    raise InputError(f"{self.path} has a newer format. Upgrade harness to read it.")
                yield stored
        except _DAMAGE as error:
            raise InputError(
                f"{self.path} is damaged. Delete it to train this network from the start."
            ) from error
