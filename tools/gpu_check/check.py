#!/usr/bin/env python3
"""Checks Lockstep on this machine's GPUs, and prints one table. The status is 1 if a check failed."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import exact
from cases import Case, compare, find_cases
from packed import FOLDER, Failed, Lockstep, Skipped, execute

HEADINGS = ("check", "result", "fused ms", "unfused ms", "PyTorch ms")
SANITIZED = ("mlp_batch_norm", "cnn_rmsprop", "gpt", "while_gradient")
OWN_KERNELS = "gpu:0 --without cublas --without cudnn"


class Table:
    def __init__(self) -> None:
        self.rows: list[Sequence[str]] = [HEADINGS]
        self.failures: list[str] = []

    def attempt(self, label: str, action: Callable[[], str | None]) -> str:
        try:
            return action() or "passed"
        except Skipped as reason:
            return f"skipped ({reason})"
        except (Failed, OSError, ValueError) as fault:
            self.failures.append(f"{label}: {fault}")
            return "FAILED"

    def add(self, *cells: str) -> None:
        print(*cells, sep="  ", file=sys.stderr, flush=True)
        self.rows.append(cells + ("",) * (len(HEADINGS) - len(cells)))

    def add_cases(self, label: str, cases: Sequence[Case], check: Callable[[Case], None]) -> None:
        with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
            results = list(pool.map(lambda case: self.attempt(f"{label}, {case.name}", partial(check, case)), cases))
        counts = (f"{results.count(kind)} {kind}" for kind in sorted(set(results)))
        self.add(label, ", ".join(counts) or "skipped (none chosen)")

    def show(self) -> None:
        widths = [max(map(len, column)) for column in zip(*self.rows)]
        for row in self.rows:
            print("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def check_cases(table: Table, lockstep: Lockstep, cases: Sequence[Case], gpus: int, deadline: float) -> None:
    for way in ("gpu:0", OWN_KERNELS, "gpu:0,gpu:0", "gpu:0,gpu:1"):
        if "gpu:1" in way and gpus < 2:
            table.add(f"cases on {way}", "skipped (one GPU)")
        else:
            table.add_cases(f"cases on {way}", cases, partial(compare, lockstep, way=way, deadline=deadline))


def check_exact(table: Table, lockstep: Lockstep, models: Sequence[Case], machine: str, deadline: float) -> None:
    for devices in ("gpu:0", "gpu:0,gpu:0,gpu:0", "gpu:0,gpu:1", "gpu:0,cpu:0"):
        label = f"a CPU's exact bits on {devices}"
        if "gpu:1" in devices and "gpu:1 is" not in machine:
            table.add(label, "skipped (one GPU)")
        elif "cpu:0" in devices and not re.search(r"llvm +LLVM", machine):
            table.add(label, "skipped (no LLVM)")
        else:
            table.add_cases(label, models, partial(exact.compare, lockstep, devices=devices, deadline=deadline))


def sanitize(table: Table, lockstep: Lockstep, cases: Sequence[Case], deadline: float) -> None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    for tool in ("memcheck", "racecheck"):
        if not program:
            table.add(f"compute-sanitizer {tool}", "skipped (not installed)")
            continue
        under = [program, "--tool", tool, "--error-exitcode", "9"]
        check = partial(compare, lockstep, way=f"{OWN_KERNELS} --without graphs", deadline=deadline, under=under)
        table.add_cases(f"compute-sanitizer {tool}", [case for case in cases if case.name in SANITIZED], check)


def time_lockstep(lockstep: Lockstep, words: Sequence[object], deadline: float) -> tuple[float, float]:
    times = json.loads(lockstep.run(["bench", *words, "--json"], deadline))
    return times["fused"]["step_ms"], times["unfused"]["step_ms"]


def time_torch(name: str, batch: str, deadline: float) -> str:
    if not importlib.util.find_spec("torch"):
        raise Skipped("not installed")
    return execute([sys.executable, str(FOLDER / "with_torch.py"), name, batch], deadline)[0].strip()


def benchmark(table: Table, lockstep: Lockstep, path: Path, gpus: int, deadline: float) -> None:
    heading = path.read_text().partition("\n")[0]
    batch, paired = re.findall(r"\d+", heading)[0], "two replicas" in heading
    devices = f"gpu:0,gpu:{min(1, gpus - 1)}" if paired else "gpu:0"
    times = ["", ""]

    def measure() -> str:
        words = [path, "--batch", batch, "--devices", devices, "--seconds", 0.5]
        times[:] = (f"{ms:.3f}" for ms in time_lockstep(lockstep, words, deadline))
        return "ran"

    result = table.attempt(path.stem, measure)
    peer = "" if paired else table.attempt(f"{path.stem} in PyTorch", partial(time_torch, path.stem, batch, deadline))
    table.add(f"{path.stem}, batch {batch}, {devices}", result, *times, peer)


def check(lockstep: Lockstep, scratch: Path, only: str, seconds: float) -> int:
    start, table = time.monotonic(), Table()
    machine = lockstep.run(["devices"], start + seconds)
    cards = re.findall(r"gpu:\d+ is .*", machine)
    cases = [case for case in find_cases(scratch) if re.search(only, case.name)]
    benchmarks = [path for path in sorted(FOLDER.glob("benchmarks/*.mir")) if re.search(only, path.stem)]
    models = [model for model in exact.find_models() if re.search(only, model.name)]
    if not cards or not (cases or models or benchmarks):
        raise Failed(f"nothing is named like '{only}'" if cards else f"there is no GPU to check\n{machine}")
    check_exact(table, lockstep, models, machine, start + 0.2 * seconds)
    check_cases(table, lockstep, cases, len(cards), start + 0.5 * seconds)
    sanitize(table, lockstep, cases, start + 0.65 * seconds)
    for path in benchmarks:
        benchmark(table, lockstep, path, len(cards), start + seconds)
    print(machine, *table.failures, "", sep="\n")
    if "Simulated" in cards[0]:
        print("SIMULATED GPU: this says nothing about hardware, and the times mean nothing.\n")
    table.show()
    print(f"\n{len(table.failures)} failed, in {time.monotonic() - start:.0f} s")
    return 1 if table.failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases and benchmarks whose names match")
    parser.add_argument("--seconds", type=float, default=460, help="skip what is not done by then (default 460)")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return check(Lockstep(Path(scratch, "cache")), Path(scratch), flags.only, flags.seconds)
        except (Failed, Skipped, re.error) as fault:
            print(f"error: {fault}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
