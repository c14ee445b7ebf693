"""Trains in exact mode, and compares hashes with those of one CPU device. As a program, it records the CPU's.

That is done where the folder is packed, since the machine with the GPU may be unable to compile for its CPU."""

from __future__ import annotations

import hashlib
import json
import math
import tempfile
from functools import partial
from pathlib import Path

from packed import FOLDER, Failed, Limit, Lockstep, Machine, find_lockstep
from report import Check
from tensors import read_tensors

RECORD = FOLDER / "exact" / "hashes.json"
INPUTS = ("--exact", "--random-inputs", "--batch", 13)
STEPS = 3


def find_models() -> list[Path]:
    return sorted(FOLDER.glob("exact/*.mir"))


def start_of(model: Path) -> Path:
    return model.with_suffix(".safetensors")


def hashes(lockstep: Lockstep, model: Path, devices: str, limit: Limit) -> dict[str, str]:
    """A SHA-256 for each variable and output."""
    with tempfile.TemporaryDirectory() as folder:
        variables, outputs = Path(folder, "variable.safetensors"), Path(folder, "output.safetensors")
        words = ["run", model, *INPUTS, "--weights", start_of(model), "--repeat", STEPS, "--devices", devices]
        lockstep.run([*words, "--save", variables, "-o", outputs], limit)
        return {
            f"{path.stem} {name}": hashlib.sha256(tensor.raw).hexdigest()
            for path in (variables, outputs)
            for name, tensor in read_tensors(path).items()
        }


def compare(machine: Machine, model: Path, devices: str, limit: Limit) -> None:
    machine.require_devices(devices)
    wanted, got = json.loads(RECORD.read_text())[model.stem], hashes(machine.lockstep, model, devices, limit)
    others = sorted(name for name in wanted | got if wanted.get(name) != got.get(name))
    if others:
        raise Failed(f"{len(others)} of {len(wanted)} tensors have other bits than on a CPU: {', '.join(others[:8])}")


def checks(machine: Machine) -> list[Check]:
    return [
        Check(f"{model.stem} on {devices}", partial(compare, machine, model, devices))
        for devices in ("gpu:0", "gpu:0,gpu:0,gpu:0", "gpu:0,gpu:1", "gpu:0,cpu:0")
        for model in find_models()
    ]


def record(lockstep: Lockstep) -> None:
    limit = Limit(math.inf, 600)
    for model in find_models():
        lockstep.run(["run", model, *INPUTS, "--devices", "cpu:0", "--save", start_of(model)], limit)
    RECORD.write_text(json.dumps({m.stem: hashes(lockstep, m, "cpu:0", limit) for m in find_models()}, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        record(find_lockstep(Path(cache)))
