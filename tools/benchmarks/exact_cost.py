#!/usr/bin/env python3
"""Prints what exact mode costs, and how accurate it is, for docs/performance.md. Run nothing else meanwhile.

Its Python needs NumPy. The language models are timed only if `--imported` has them, without their tokenizers.
"""

import argparse
import os
import re
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from real import CONFIGS, NEW_TOKENS, WORKLOADS
from speed import BATCHES, BUILD, HERE, heading, row

os.environ.setdefault("LOCKSTEP_LIBRARY", str(BUILD / "liblockstep.so"))
sys.path.insert(0, str(BUILD.parent / "python"))

import lockstep

MODELS = [model for model in BATCHES if model != "loop_all_reduce"]  # which sees its replicas
WAYS = {"1 thread": (1, 1), "2 threads": (1, 2), "2 replicas": (2, 2)}
TURN_SECONDS = 0.1
# A number on either side of 0, or a tie, would change a gradient by far more than any rounding does.
SMOOTH = {r"\brelu\(": "nn.silu(", r"\bmax_pool\(": "avg_pool(", r"DROPOUT = true": "DROPOUT = false"}
KEEP_GRADIENTS = {r"optim\.\w+\(grads\(loss\).*": "for p, g in grads(loss) { p := g }"}
IN_F64 = {
    r": f32\[": ": f64[",
    r"\+ positions": "+ f64(positions)",
    r"(nn\.embedding\(.*?name=\"\w+\"\))": r"f64(\1)",
    r"zeros\((\[.*\])\)": r"zeros(\1, f64)",
}


def made_up_inputs(model: str, seed: int) -> Iterator[Any]:
    random = np.random.default_rng(seed)
    text = (HERE / f"{model}.mir").read_text()
    constants = dict(re.findall(r"const (\w+) = (\d+)", text)) | {"batch": str(BATCHES[model])}
    for kind, sizes in re.findall(r"\w+: ([if])32\[(.*?)\]", text):
        shape = [int(constants.get(size, size)) for size in sizes.split(", ")]
        yield random.standard_normal(shape, np.float32) if kind == "f" else random.integers(0, 10, shape, np.int32)


def best_of_turn(step: lockstep.Step, inputs: list[Any]) -> float:
    times: list[float] = []
    while sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        step(*inputs)
        times.append(time.perf_counter() - start)
    return min(times)


def slowdown(path: Path, step: str, inputs: list[Any], args: argparse.Namespace, **options: Any) -> float:
    """Each round opens both models anew, since where their memory happens to lie moves a time by several percent."""
    ratios: list[float] = []
    for _ in range(args.rounds):
        with lockstep.load(path, **options) as plain, lockstep.load(path, exact=True, **options) as exact:
            turns = [
                [best_of_turn(model.steps[step], inputs) for model in (plain, exact)] for _ in range(1 + args.turns)
            ]
        ratios += [second / first for first, second in turns[1:]]
    return statistics.median(ratios)


def rewritten(text: str, rules: dict[str, str]) -> str:
    for pattern, replacement in rules.items():
        text = re.sub(pattern, replacement, text)
    return text


def gradients(text: str, inputs: list[Any], start: dict[str, Any], **options: Any) -> dict[str, Any]:
    with lockstep.loads(text, **options) as model:
        for name, value in start.items():
            model.variables[name] = value.astype(model.variables[name].dtype)
        model.train(*inputs)
        return {name: np.array(value, np.float64) for name, value in model.variables.items()}


def errors(model: str) -> list[float]:
    """Of all the gradients as one vector, over its length: on one replica, on two, and in exact mode."""
    text = rewritten((HERE / f"{model}.mir").read_text(), SMOOTH | KEEP_GRADIENTS)
    inputs = list(made_up_inputs(model, 0))
    with lockstep.loads(text) as opened:
        start = {name: np.array(value) for name, value in opened.variables.items()}
    wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
    truth = gradients(rewritten(text, IN_F64), wide, start)
    names = [name for name in truth if not name.endswith((".mean", ".variance"))]
    length = np.sqrt(sum(np.sum(truth[name] ** 2) for name in names))
    ways: list[dict[str, Any]] = [{"threads": 1}, {"replicas": 2}, {"exact": True}]
    results = [gradients(text, inputs, start, **way) for way in ways]
    return [float(np.sqrt(sum(np.sum((got[name] - truth[name]) ** 2) for name in names)) / length) for got in results]


def time_small_models(args: argparse.Namespace) -> None:
    heading("Time", "model", *WAYS)
    table = []
    for model in MODELS:
        path, inputs = HERE / f"{model}.mir", list(made_up_inputs(model, 0))
        table.append([slowdown(path, "train", inputs, args, replicas=n, threads=t) for n, t in WAYS.values()])
        row(f"`{model}`", *table[-1])
    row("geometric mean", *map(statistics.geometric_mean, zip(*table, strict=True)))


def time_real_models(args: argparse.Namespace) -> None:
    heading("Time of real models", "workload", "2 threads")
    for name, workload in WORKLOADS.items():
        path, define = HERE / "real" / f"{workload.model}.mir", workload.define
        if workload.model in CONFIGS:
            path = Path(args.imported, workload.model, "model.mir")
            define = define | {"DROPOUT": "false", "STOP": "[]", "MAX_NEW_TOKENS": NEW_TOKENS}
        if path.exists() and not workload.grows:
            options = {"define": define, "precision": workload.precision, "threads": 2}
            row(f"`{name}`", slowdown(path, workload.step, workload.inputs(0), args, **options))


def compare_errors(_: argparse.Namespace) -> None:
    heading("Error, in units of 1e-7", "model", "1 replica", "2 replicas", "exact")
    for model in MODELS:
        row(f"`{model}`", *(1e7 * error for error in errors(model)))


def main() -> None:
    tables = {"small": time_small_models, "real": time_real_models, "error": compare_errors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"default: {' '.join(tables)}")
    parser.add_argument("--rounds", type=int, default=3, help="how often each pair of models is opened")
    parser.add_argument("--turns", type=int, default=4, help="that each gets in a round, after its first")
    parser.add_argument("--imported", default=".", help=f"where `lockstep import` has written {' and '.join(CONFIGS)}")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(tables):
        parser.error(f"there is no table {unknown.pop()}")
    for table in args.tables or tables:
        tables[table](args)


if __name__ == "__main__":
    main()
