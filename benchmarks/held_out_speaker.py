"""Pareto search beside the shipped `spoken-digits` layers, on a voice that neither has heard.

    python -m benchmarks.held_out_speaker RECORDINGS FOLDER [SPEAKER]...

RECORDINGS is the folder of the Free Spoken Digit Dataset's files, such as `7_theo_32.wav`. Each
speaker in turn is the test set. Every run has one thread, and finished runs are kept in FOLDER.
"""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import harness
from harness.records import Figure
from harness.search.results import Candidate

TIME = "3min"


class Tested(NamedTuple):
    accuracy_percent: float
    energy_uj: float

    @classmethod
    def of(cls, metrics: dict[str, Figure]) -> "Tested":
        return cls(100 * metrics["accuracy"].value, 1e6 * metrics["energy_j"].value)


def split(recordings: Path, speaker: str, data: Path) -> None:
    for path in recordings.glob("*.wav"):
        digit, who, _ = path.stem.split("_")
        folder = data / ("test" if who == speaker else "train") / digit
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)


def compared(data: Path, folder: Path) -> tuple[Tested, Tested, Tested]:
    """The shipped layers, the search's winner, and its winner among those that cost no more."""
    out = folder / "layers.net"
    harness.train("spoken-digits", data, out=out)
    (record,) = harness.profile(out, "loihi2-sim", data=data, mapping="balanced")
    layers = Tested.of(record.metrics)

    def tested(candidate: Candidate) -> Tested:
        return Tested.of(candidate.metrics["loihi2"])

    result = harness.search(data, pareto=True, time_s=TIME, out=folder / "search")
    cheap = [each for each in result.front if tested(each).energy_uj <= layers.energy_uj]
    chosen = max(reversed(cheap or result.front[:1]), key=lambda each: each.validation_accuracy)
    return layers, tested(result.winner), tested(chosen)


def main(recordings: str, name: str, *speakers: str) -> None:
    torch.set_num_threads(1)
    everyone = sorted({path.stem.split("_")[1] for path in Path(recordings).glob("*.wav")})
    print("Test accuracy and estimated energy of the shipped layers, the search's winner, and its")
    print("winner at no more energy than those layers take. Winners are chosen on validation data.")

    def show(label: str, row: np.ndarray) -> None:
        print(f"{label:10}", *(f"{a:7.1f}% {uj:4.0f} uJ" for a, uj in row), flush=True)

    rows = []
    for speaker in speakers or everyone:
        folder = Path(name, speaker)
        split(Path(recordings), speaker, folder / "data")
        rows.append(np.array(compared(folder / "data", folder)))
        show(speaker, rows[-1])
    show("Mean", np.mean(rows, axis=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
