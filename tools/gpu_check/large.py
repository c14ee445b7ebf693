"""Times GPT-2 small and ResNet-50 in bf16, beside the plan's estimate and beside torch.compile with CUDA graphs."""

from __future__ import annotations

import importlib.util
import json
import math
import os
import random
import re
import sys
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cases import OWN_KERNELS, flatten
from packed import FOLDER, Failed, Limit, Machine, Skipped, execute
from report import Check, Report
from tensors import Tensor, write_tensors
from weights import cycled, find_params, weight_flags

LOCKSTEP, ESTIMATE, OWN, COMPILED = "Lockstep", "estimate", "our kernels alone", "torch.compile"
BATCHES = 8  # of made-up data
PROFILE_LINES = 14  # that are printed


@dataclass(frozen=True)
class Model:
    name: str
    batch: int
    sizes: dict[str, Any]  # its constants

    @property
    def label(self) -> str:
        return f"{self.name}, batch {self.batch}"

    def words(self) -> list[object]:
        defined = [word for name, size in self.sizes.items() for word in ("-D", f"{name}={size}")]
        return [FOLDER / "benchmarks" / "gpu" / f"{self.name}.mir", *defined]

    def step_words(self) -> list[object]:
        return [*self.words(), "--batch", self.batch, "--precision", "mixed_bf16"]


FULL = [
    Model("gpt2", 8, {"T": 1024, "WIDTH": 768, "HEADS": 12, "WORDS": 50304, "LAYERS": 12}),
    Model("resnet50", 256, {"SIDE": 224, "BLOCKS": [3, 4, 6, 3]}),
]
TINY = [  # for the simulated GPU
    Model("gpt2", 2, {"T": 16, "WIDTH": 32, "HEADS": 2, "WORDS": 64, "LAYERS": 1}),
    Model("resnet50", 2, {"SIDE": 8, "BLOCKS": [1]}),
]


def make_rows(model: Model, chance: random.Random) -> dict[str, Tensor]:
    """Words are as unevenly frequent as a text's, and few classes occur. So a model that learns lowers its loss."""
    rows = BATCHES * model.batch
    if model.name == "gpt2":
        shape = [rows, model.sizes["T"]]
        words = array("i", (int(model.sizes["WORDS"] ** chance.random()) - 1 for _ in range(math.prod(shape) + 1)))
        return {"tokens": Tensor("I32", shape, words[:-1].tobytes()), "next": Tensor("I32", shape, words[1:].tobytes())}
    shape = [rows, model.sizes["SIDE"], model.sizes["SIDE"], 3]
    classes = array("i", (chance.randrange(10) for _ in range(rows)))
    pixels = cycled(chance.randbytes(1_000_003), math.prod(shape))
    return {"x": Tensor("U8", shape, pixels), "y": Tensor("I32", [rows], classes.tobytes())}


class Large:
    def __init__(self, machine: Machine, report: Report) -> None:
        self.machine, self.report = machine, report
        self.models = TINY if machine.simulated else FULL
        self.compiling: dict[str, Future[Any]] = {}

    def checks(self, action: Callable[[Model, Limit], str]) -> list[Check]:
        return [Check(model.name, partial(action, model)) for model in self.models]

    def gpu_words(self, model: Model, limit: Limit) -> list[object]:
        return [
            *model.step_words(),
            "--devices",
            "gpu:0",
            *weight_flags(self.machine, model.name, model.words(), limit),
        ]

    def rows(self, model: Model) -> Path:
        path = self.machine.scratch / f"{model.name}.rows.safetensors"
        return path if path.exists() else write_tensors(path, make_rows(model, random.Random(0)))

    def train(self, model: Model, way: str, steps: int, flags: Sequence[str], limit: Limit) -> str:
        """Of three epochs the first also compiles. Each batch comes from the host, as in any training.
        The time is kept whatever else is wrong."""
        steps = BATCHES if self.machine.simulated else steps
        words = ["train", *self.gpu_words(model, limit), "--data", self.rows(model)]
        words += ["--epochs", 3, "--steps-per-epoch", steps, *flags, "--allow-non-finite", "--json"]
        ended = self.machine.lockstep.attempt(words, limit).require_success()
        first, *later = map(float, re.findall(r"^epoch \d/3  ([\d.]+) s", ended.errors, re.MULTILINE))
        time = self.report.add_time(model.label, way, 1e3 * sum(later) / (len(later) * steps))
        losses = list(flatten(json.loads(ended.out)["history"]["loss"]))
        found = f"{time}; the first epoch took {first:.0f} s; the loss went from {losses[0]:.3f} to {losses[-1]:.3f}"
        if not losses[-1] < losses[0]:
            raise Failed(f"it does not learn: {found}")
        ended.require_no_stand_in(found)
        return found

    def measure(self, model: Model, limit: Limit) -> str:
        words = [
            "compile",
            *model.step_words(),
            "--replicas",
            1,
            "--arch",
            self.machine.arch,
            "--emit",
            "plan",
            "--json",
        ]
        plan = json.loads(self.machine.lockstep.run(words, limit).out)
        estimate = self.report.add_time(model.label, ESTIMATE, plan["estimate_ms"])
        return f"{estimate} for an {plan['card']}; {self.train(model, LOCKSTEP, 100, (), limit)}"

    def measure_own(self, model: Model, limit: Limit) -> str:
        return self.train(model, OWN, 20, OWN_KERNELS, limit)

    def profile(self, model: Model, limit: Limit) -> str:
        length = ["--repeat", 1 if self.machine.simulated else 10]
        words = ["bench", *self.gpu_words(model, limit), "--fused-only", "--profile", *length]
        text = self.machine.lockstep.attempt(words, limit).require_success().out
        self.report.append("profiles.txt", f"== {model.label}\n{text}")
        lines = [line for line in text.splitlines() if line]
        return "\n".join(["", *(lines[:PROFILE_LINES] if self.report.folder else lines), ""])

    def run_torch(self, model: Model, seconds: float, limit: Limit) -> dict[str, Any]:
        if not importlib.util.find_spec("torch"):
            raise Skipped("PyTorch is not installed")
        cache = self.machine.scratch / f"torch-{model.name}"
        env = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(cache), "TRITON_CACHE_DIR": str(cache / "triton")}
        settings = {"name": model.name, "batch": model.batch, "sizes": model.sizes, "seconds": seconds}
        settings["device"] = "cpu" if self.machine.simulated else "cuda"
        ended = execute([sys.executable, FOLDER / "large_in_torch.py", json.dumps(settings)], limit, env)
        return json.loads(ended.require_success().out.splitlines()[-1])

    def start_compiling(self, names: Sequence[str], limit: Limit) -> None:
        """PyTorch takes minutes to compile, so it fills its cache beside checks that time nothing."""
        pool = ThreadPoolExecutor(len(self.models))
        self.compiling = {m.name: pool.submit(self.run_torch, m, 0, limit) for m in self.models if m.name in names}
        pool.shutdown(wait=False)

    def measure_torch(self, model: Model, limit: Limit) -> str:
        for future in self.compiling.values():
            with suppress(Failed, Skipped):  # the run that follows meets the same fault
                future.result()
        # It chose among its kernels while others had the GPU too, and must do so again.
        for choice in (self.machine.scratch / f"torch-{model.name}").rglob("*.best_config"):
            choice.unlink()
        found = self.run_torch(model, 0.1 if self.machine.simulated else 3, limit)
        if "skipped" in found:
            raise Skipped(found["skipped"])
        own = sum(param["elements"] for param in find_params(self.machine, model.words(), limit))
        if found["parameters"] != own:
            raise Failed(f"PyTorch's model has {found['parameters']} parameters, and ours {own}")
        time = self.report.add_time(model.label, COMPILED, found["step_ms"])
        if found["skipped_graphs"]:
            raise Failed(f"{time}, but it left {found['skipped_graphs']} parts out of its CUDA graphs")
        return f"{time}; PyTorch {found['version']}; its last loss was {found['loss']:.3f}"
