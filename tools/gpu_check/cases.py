"""Runs a step on GPUs and in the interpreter, and compares the outputs and the variables."""

from __future__ import annotations

import itertools
import json
import math
import re
import struct
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packed import FOLDER, Failed, Lockstep

FORMATS = {"F64": "d", "F32": "f", "F16": "e", "BF16": "H", "I64": "q", "I32": "i", "U8": "B", "BOOL": "B"}


@dataclass(frozen=True)
class Case:
    name: str
    words: list[object]
    replicas: int | None  # where its results depend on their number


def read_tensors(path: Path) -> dict[str, tuple[dict[str, Any], bytes]]:
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    entries, body = json.loads(data[8:end]), data[end:]
    entries.pop("__metadata__", None)
    return {name: (entry, body[slice(*entry["data_offsets"])]) for name, entry in entries.items()}


def extract(source: Path, prefix: str, target: Path) -> bool:
    """Copies the tensors whose names have the prefix, without it. Gives whether there were any."""
    entries, body = {}, b""
    for name, (entry, raw) in read_tensors(source).items():
        if name.startswith(prefix):
            entries[name[len(prefix) :]] = {**entry, "data_offsets": [len(body), len(body) + len(raw)]}
            body += raw
    header = json.dumps(entries).encode()
    target.write_bytes(len(header).to_bytes(8, "little") + header + body)
    return bool(entries)


def find_cases(scratch: Path) -> Iterator[Case]:
    """A step is called at least twice, since only the second call is a graph."""
    for path in sorted(FOLDER.glob("cases/*/*.mir")):
        line = path.read_text().partition("# case:")[2].partition("\n")[0]
        settings = {name: int(value) for name, value in re.findall(r"(repeat|replicas)=(\d+)", line)}
        words: list[object] = [path, "--repeat", max(2, settings.get("repeat", 1))]
        tensors = path.with_suffix(".safetensors")
        for flag, part in (("--input", "input"), ("--weights", "before")):
            target = scratch / f"{path.stem}.{part}.safetensors"
            if tensors.exists() and extract(tensors, f"{part}/", target):
                words += [flag, target]
        if "refused" not in line:
            yield Case(path.stem, words, settings.get("replicas"))
    for path in sorted(FOLDER.glob("programs/*.mir")):
        for step in re.findall(r"^step (\w+)", path.read_text(), re.MULTILINE):
            words = [path, "--step", step, "--random-inputs", "--batch", 13, "--repeat", 2]
            yield Case(f"{path.stem}.{step}", words, None)


def flatten(value: Any) -> Iterator[float]:
    if isinstance(value, list):
        for item in value:
            yield from flatten(item)
    else:
        yield math.nan if value is None else float(value)


def decode(dtype: str, raw: bytes) -> list[float]:
    numbers = [number for (number,) in struct.iter_unpack("<" + FORMATS[dtype], raw)]
    return [struct.unpack("<f", struct.pack("<I", n << 16))[0] for n in numbers] if dtype == "BF16" else numbers


def results(
    lockstep: Lockstep, words: Sequence[object], deadline: float, under: Sequence[str] = ()
) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "after.safetensors")
        lines = lockstep.run(["run", *words, "--json", "--save", saved], deadline, under).splitlines()
        outputs = json.loads("".join(line for line in lines if not line.startswith("=====")))
        variables = {name: decode(entry["dtype"], raw) for name, (entry, raw) in read_tensors(saved).items()}
    return variables | {f"output {name}": list(flatten(value)) for name, value in outputs.items()}


def compare(lockstep: Lockstep, case: Case, way: str, deadline: float, under: Sequence[str] = ()) -> None:
    """`way` is the devices, then any other flags."""
    listed, *flags = way.split()
    devices = list(itertools.islice(itertools.cycle(listed.split(",")), case.replicas or listed.count(",") + 1))
    wanted = results(lockstep, [*case.words, "--interpret", "--replicas", len(devices)], deadline)
    got = results(lockstep, [*case.words, "--devices", ",".join(devices), *flags], deadline, under)
    if not wanted or {n: len(v) for n, v in got.items()} != {n: len(v) for n, v in wanted.items()}:
        raise Failed("the results have other names or sizes")
    for name, numbers in wanted.items():
        error = math.hypot(*(g - w for g, w in zip(got[name], numbers) if repr(g) != repr(w)))
        allowed = 2e-4 * math.hypot(*filter(math.isfinite, numbers)) + 2e-6 * math.sqrt(len(numbers))
        if not error <= allowed:
            raise Failed(f"{name} is off by {error:.3g}, and may be by {allowed:.3g}")
