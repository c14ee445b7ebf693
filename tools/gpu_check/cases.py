"""Runs a step on GPUs and in the interpreter, and compares the outputs and the variables."""

from __future__ import annotations

import itertools
import json
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from packed import FOLDER, Failed, Limit, Lockstep, Machine
from report import Check
from tensors import read_tensors, write_tensors

Results = dict[str, list[float]]
OWN_KERNELS = ("--without", "cublas", "--without", "cudnn")


@dataclass(frozen=True)
class Case:
    name: str
    words: list[object]
    replicas: int | None  # where its results depend on their number


def find_cases(scratch: Path) -> Iterator[Case]:
    """A step is called at least twice, since only the second call is a graph."""
    for path in sorted(FOLDER.glob("cases/*/*.mir")):
        line = path.read_text().partition("# case:")[2].partition("\n")[0]
        settings = {name: int(value) for name, value in re.findall(r"(repeat|replicas)=(\d+)", line)}
        words: list[object] = ["run", path, "--repeat", max(2, settings.get("repeat", 1))]
        tensors = read_tensors(path.with_suffix(".safetensors")) if path.with_suffix(".safetensors").exists() else {}
        for flag, part in (("--input", "input/"), ("--weights", "before/")):
            chosen = {name[len(part) :]: tensor for name, tensor in tensors.items() if name.startswith(part)}
            if chosen:
                words += [flag, write_tensors(Path(tempfile.mkdtemp(dir=scratch), "t.safetensors"), chosen)]
        if "refused" not in line:
            yield Case(path.stem, words, settings.get("replicas"))
    for path in sorted(FOLDER.glob("programs/*.mir")):
        for step in re.findall(r"^step (\w+)", path.read_text(), re.MULTILINE):
            words = ["run", path, "--step", step, "--random-inputs", "--batch", 13, "--repeat", 2]
            yield Case(f"{path.stem}.{step}", words, None)


def flatten(value: Any) -> Iterator[float]:
    if isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from flatten(item)
    else:
        yield math.nan if value is None else float(value)


def results(lockstep: Lockstep, words: Sequence[object], limit: Limit) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "after.safetensors")
        lines = lockstep.run([*words, "--json", "--save", saved], limit).out.splitlines()
        outputs = json.loads("".join(line for line in lines if not line.startswith("=====")))
        variables = {name: tensor.numbers() for name, tensor in read_tensors(saved).items()}
    return variables | {f"output {name}": list(flatten(value)) for name, value in outputs.items()}


def require_close(got: Results, wanted: Results, tolerance: float) -> float:
    """Gives the largest error of a tensor, as a share of its norm and of 0.01 for each element."""
    if not wanted or {n: len(v) for n, v in got.items()} != {n: len(v) for n, v in wanted.items()}:
        raise Failed("the results have other names or sizes")
    largest = 0.0
    for name, numbers in wanted.items():
        if got[name] == numbers:
            continue
        error = math.hypot(*(g - w for g, w in zip(got[name], numbers) if g != w and (g == g or w == w)))
        share = error / (math.hypot(*filter(math.isfinite, numbers)) + 0.01 * math.sqrt(len(numbers)))
        if not share <= tolerance:
            raise Failed(f"{name} is off by {share:.2g} of its norm, and may be by {tolerance:g}")
        largest = max(largest, share)
    return largest


def compare(machine: Machine, case: Case, listed: str, flags: Sequence[str], limit: Limit) -> None:
    machine.require_devices(listed)
    devices = list(itertools.islice(itertools.cycle(listed.split(",")), case.replicas or listed.count(",") + 1))
    wanted = results(machine.lockstep, [*case.words, "--interpret", "--replicas", len(devices)], limit)
    require_close(results(machine.lockstep, [*case.words, "--devices", ",".join(devices), *flags], limit), wanted, 2e-4)


def checks(machine: Machine, devices: str, flags: Sequence[str] = ()) -> list[Check]:
    return [Check(case.name, partial(compare, machine, case, devices, flags)) for case in find_cases(machine.scratch)]
