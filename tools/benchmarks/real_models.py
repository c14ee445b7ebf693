#!/usr/bin/env python3
"""Prints the table of real models in docs/performance.md for this machine. Run nothing else meanwhile.

Its Python needs the packages of tools/imports/environment.yml. The weights are random, so nothing is downloaded.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from real import CONFIGS, WORKLOADS
from speed import BUILD, HERE, heading, row

NEW_LENGTHS = 24
PAUSE_SECONDS = 0.25  # PyTorch's threads spin for 0.2 s after a turn
ENVIRONMENT = os.environ | {
    "PYTHONPATH": f"{HERE}:{BUILD.parent / 'python'}",
    "LOCKSTEP_LIBRARY": str(BUILD / "liblockstep.so"),
    "PYTHONWARNINGS": "ignore",
}


def command(library: str, *words: str) -> list[str]:
    return [sys.executable, "-B", "-m", f"real.in_{library}", *words]


def import_model(name: str, folder: str) -> None:
    model = WORKLOADS[name].model
    if model not in CONFIGS or Path(folder, model).exists():
        return
    with TemporaryDirectory() as saved:
        subprocess.check_call(command("torch", name, "save", saved), env=ENVIRONMENT)
        subprocess.check_call([BUILD / "lockstep", "import", saved, "-o", Path(folder, model)], stdout=sys.stderr)


def take_turn(process: subprocess.Popen[str]) -> tuple[float, float]:
    assert process.stdout
    time.sleep(PAUSE_SECONDS)
    print(file=process.stdin, flush=True)
    step_ms, mib = (process.stdout.readline() or sys.exit(f"{process.args!r} failed")).split()
    return float(step_ms), float(mib)


def compare(name: str, folder: str, turns: int, compiles: bool) -> None:
    """The first turn is left out. Of the rest the best counts, or with growing lengths the mean."""
    workload = WORKLOADS[name]
    ways = ["eager", "compiled"] if compiles and workload.step == "train" and not workload.grows else ["eager"]
    commands = [command("lockstep", name, folder), *(command("torch", name, way) for way in ways)]
    with ExitStack() as stack, TemporaryDirectory() as cache:
        environment, pipe = ENVIRONMENT | {"LOCKSTEP_CACHE": cache}, subprocess.PIPE
        processes = [
            stack.enter_context(subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=environment))
            for words in commands
        ]
        runs = [
            [take_turn(process) for process in processes] for _ in range(1 + (NEW_LENGTHS if workload.grows else turns))
        ]
    times = [[step_ms for step_ms, _ in own[1:]] for own in zip(*runs, strict=True)]
    ours, *theirs = (statistics.mean(own) if workload.grows else min(own) for own in times)
    best = theirs.index(min(theirs))
    row(f"`{name}`", ours, runs[-1][0][1], theirs[best], ways[best], runs[-1][1 + best][1], theirs[best] / ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(WORKLOADS)}")
    parser.add_argument("--turns", type=int, default=4, help="that each way gets, after its first")
    parser.add_argument("--compile", action="store_true", help="times torch.compile too, which takes minutes")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    heading("Real models", "workload", "Lockstep, ms", "MiB", "PyTorch, ms", "its way", "MiB", "ratio")
    with TemporaryDirectory() as folder:
        for name in args.workloads or WORKLOADS:
            import_model(name, folder)
            compare(name, folder, args.turns, args.compile)


if __name__ == "__main__":
    main()
