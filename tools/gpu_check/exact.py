"""Trains in exact mode, and compares hashes with those of one CPU device. As a program, it records the CPU's.

That is done where the folder is packed, since the machine with the GPU may be unable to compile for its CPU."""

from __future__ import annotations

import hashlib
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cases import Case, read_tensors
from packed import FOLDER, Failed, Lockstep

RECORD = FOLDER / "exact" / "hashes.json"
INPUTS = ("--exact", "--random-inputs", "--batch", 13)
STEPS = 3


def start_of(model: Path) -> Path:
    return model.with_suffix(".safetensors")


def find_models() -> Iterator[Case]:
    for path in sorted(FOLDER.glob("exact/*.mir")):
        yield Case(f"exact.{path.stem}", [path, *INPUTS, "--weights", start_of(path), "--repeat", STEPS], None)


def hashes(lockstep: Lockstep, model: Case, devices: str, deadline: float) -> dict[str, str]:
    """A SHA-256 for each variable and output."""
    with tempfile.TemporaryDirectory() as folder:
        variables, outputs = Path(folder, "variable.safetensors"), Path(folder, "output.safetensors")
        lockstep.run(["run", *model.words, "--devices", devices, "--save", variables, "-o", outputs], deadline)
        return {
            f"{path.stem} {name}": hashlib.sha256(raw).hexdigest()
            for path in (variables, outputs)
            for name, (_, raw) in read_tensors(path).items()
        }


def compare(lockstep: Lockstep, model: Case, devices: str, deadline: float) -> None:
    wanted, got = json.loads(RECORD.read_text())[model.name], hashes(lockstep, model, devices, deadline)
    others = sorted(name for name in wanted | got if wanted.get(name) != got.get(name))
    if others:
        raise Failed(f"{len(others)} of {len(wanted)} tensors have other bits than on a CPU: {', '.join(others[:8])}")


def record(lockstep: Lockstep) -> None:
    for path in FOLDER.glob("exact/*.mir"):
        lockstep.run(["run", path, *INPUTS, "--devices", "cpu:0", "--save", start_of(path)], math.inf)
    recorded = {model.name: hashes(lockstep, model, "cpu:0", math.inf) for model in find_models()}
    RECORD.write_text(json.dumps(recorded, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        record(Lockstep(Path(cache)))
