#!/usr/bin/env python3
"""Prints the tables of docs/performance.md for this machine. Run nothing else meanwhile."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

HERE = Path(__file__).resolve().parent
BATCHES = {"mlp_bn": 32, "mlp_wide": 256, "mnist_cnn": 128, "resnet8": 64, "nmt": 64, "gpt": 16, "loop_all_reduce": 1}

Figures = dict[str, dict[str, float]]
Result = TypeVar("Result")


@dataclass
class Bench:
    program: str
    rounds: int
    seconds: float

    def once(self, model: str, *flags: object) -> Figures:
        words = [self.program, "bench", HERE / f"{model}.mir", "--json", "--seconds", self.seconds, *flags]
        figures: Figures = json.loads(subprocess.check_output([str(word) for word in words]))
        return figures

    def best(self, model: str, *ways: list[object]) -> list[Figures]:
        """The ways take turns, so that a slow spell of the machine hits them alike."""
        rounds = [[self.once(model, *way) for way in ways] for _ in range(self.rounds)]
        return [
            {form: {key: min(run[form][key] for run in runs) for key in runs[0][form]} for form in runs[0]}
            for runs in zip(*rounds, strict=True)
        ]

    def first_step(self, model: str, cache: str, *flags: object) -> tuple[float, float]:
        """A whole process that takes one step: its seconds, and its peak resident MiB."""
        words = [self.program, "run", HERE / f"{model}.mir", "--random-inputs", *flags]
        start = time.perf_counter()
        child = subprocess.Popen(
            [str(word) for word in words], stdout=subprocess.DEVNULL, env=os.environ | {"LOCKSTEP_CACHE": cache}
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        return time.perf_counter() - start, usage.ru_maxrss / 1024


def row(*cells: object) -> None:
    texts = [f"{cell:.3g}" if isinstance(cell, float) and cell < 1000 else cell for cell in cells]
    print("|", " | ".join(f"{text:.0f}" if isinstance(text, float) else str(text) for text in texts), "|", flush=True)


def heading(*cells: str) -> None:
    print("\n|", " | ".join(cells), "|\n|" + "---|" * len(cells))


@dataclass
class Ceilings:
    """What the machine can do. That changes from minute to minute, so it is measured beside each use."""

    program: str
    cores: int

    def __post_init__(self) -> None:
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.check_call(["cc", *flags, HERE / "probes/ceilings.c", "-o", self.program])

    def around(self, work: Callable[[], Result]) -> tuple[Result, float, float, float]:
        """The work's result, then the FMA peak, the triad's bandwidth and the C loop's time: the better of two."""
        command = [self.program, str(self.cores)]
        before, result, after = subprocess.check_output(command), work(), subprocess.check_output(command)
        peaks, triads, loops = zip(map(float, before.split()), map(float, after.split()), strict=True)
        return result, max(peaks), max(triads), min(loops)


def time_steps(bench: Bench, models: list[str], ceilings: Ceilings) -> None:
    cores = ceilings.cores
    replicas = f"{cores} replicas"
    heading("model", f"{replicas}, ms", "of peak", "unfused", "kernels", "unfused", "1 thread, ms", f"{cores} threads")
    for model in models:
        ways: list[list[object]] = [["--replicas", cores], ["--replicas", 1, "--threads", 1], ["--replicas", 1]]
        turns = partial(bench.best, model, *([*way, "--batch", BATCHES[model]] for way in ways))
        (many, one, threaded), peak, _, _ = ceilings.around(turns)
        fused, unfused = many["fused"], many["unfused"]
        share = f"{fused['flops'] / fused['step_ms'] / peak / 1e6:.0%}"
        alone = [run["fused"]["step_ms"] for run in (one, threaded)]
        row(model, fused["step_ms"], share, unfused["step_ms"], fused["kernels"], unfused["kernels"], *alone)


def time_starts(bench: Bench, models: list[str], cores: int) -> None:
    heading("model", "empty cache, s", "MiB", "warm cache, s", "MiB")
    for model in models:
        runs = []
        for _ in range(bench.rounds):
            with tempfile.TemporaryDirectory() as cache:
                flags = ["--replicas", cores, "--batch", BATCHES[model]]
                runs.append([*bench.first_step(model, cache, *flags), *bench.first_step(model, cache, *flags)])
        row(model, *(min(column) for column in zip(*runs, strict=True)))


def time_probes(bench: Bench, ceilings: Ceilings) -> None:
    def probe(step: str, *ways: list[object], key: str = "step_ms") -> list[float]:
        runs = bench.best("probes/probes", *(["--replicas", 1, "--step", step, *way] for way in ways or [[]]))
        return [run["fused"][key] for run in runs]

    heading("probe", "measured", "beside", "ratio")
    cores = ceilings.cores
    flops, peak, _, _ = ceilings.around(lambda: 2e-6 * 1024**3 / probe("matmul")[0])
    moved, _, triad, _ = ceilings.around(lambda: 12 * 16 / probe("chain")[0])
    loop, _, _, loop_ms = ceilings.around(lambda: probe("scalar")[0])
    row("1024³ product beside the FMA peak, GFLOP/s", flops, peak, flops / peak)
    row("elementwise chain beside a triad in C, GB/s", moved, triad, moved / triad)
    row("scalar `while` beside the loop in C, ms", loop, loop_ms, loop / loop_ms)
    tiny, plain = probe("decay", ["--input", "size=1e-40"], ["--input", "size=1"])
    row("subnormal state beside normal, ms", tiny, plain, tiny / plain)
    deep, shallow = probe("deep", ["-D", "LAYERS=200"], ["-D", "LAYERS=20"], key="compile_ms")
    row("compiling 200 layers beside 20, ms", deep, shallow, deep / shallow)
    ways: list[list[object]] = [["--batch", BATCHES["resnet8"], "--replicas", n] for n in (4 * cores, cores)]
    crowded, roomy = (run["fused"]["step_ms"] for run in bench.best("resnet8", *ways))
    row(f"resnet8 on {4 * cores} replicas beside {cores}, ms", crowded, roomy, crowded / roomy)
    with ThreadPoolExecutor() as pool:
        both = max(runs[0]["fused"]["step_ms"] for runs in pool.map(lambda _: bench.best("resnet8", ways[1]), range(2)))
    row("resnet8 as one of two jobs beside alone, ms", both, roomy, both / roomy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: {' '.join(BATCHES)}, and the probes")
    parser.add_argument("--program", default=str(HERE.parents[1] / "build/lockstep"))
    parser.add_argument("--rounds", type=int, default=3, help="turns that each way gets; its best counts")
    parser.add_argument("--seconds", type=float, default=1, help="of each turn")
    args = parser.parse_args()
    if unknown := set(args.models) - set(BATCHES):
        parser.error(f"there is no model {unknown.pop()}")
    bench = Bench(args.program, args.rounds, args.seconds)
    cores = json.loads(subprocess.check_output([args.program, "devices", "--json"]))["cores"]
    with tempfile.TemporaryDirectory() as folder:
        ceilings = Ceilings(f"{folder}/ceilings", cores)
        time_steps(bench, args.models or list(BATCHES), ceilings)
        time_starts(bench, args.models or list(BATCHES), cores)
        if not args.models:
            time_probes(bench, ceilings)


if __name__ == "__main__":
    main()
