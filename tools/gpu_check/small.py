"""Times the models of tools/benchmarks in f32: fused, unfused and in eager PyTorch."""

from __future__ import annotations

import importlib.util
import json
import re
import sys
from functools import partial
from pathlib import Path

from packed import FOLDER, Limit, Machine, execute
from report import Check, Report
from weights import weight_flags

FUSED, UNFUSED, EAGER = "fused", "unfused", "eager PyTorch"


def measure(machine: Machine, report: Report, path: Path, limit: Limit) -> str:
    heading = path.read_text().partition("\n")[0]
    batch, paired = re.findall(r"\d+", heading)[0], "two replicas" in heading
    devices = f"gpu:0,gpu:{min(1, len(machine.gpus) - 1)}" if paired else "gpu:0"
    label = f"{path.stem}, batch {batch}, {devices}"
    words = ["bench", path, "--batch", batch, "--devices", devices, "--seconds", 0.5, "--json"]
    words += weight_flags(machine, path.stem, [path], limit)
    forms = json.loads(machine.lockstep.run(words, limit).out)
    found = [report.add_time(label, form, forms[form]["step_ms"]) for form in (FUSED, UNFUSED)]
    if not paired and importlib.util.find_spec("torch"):
        said = execute([sys.executable, FOLDER / "small_in_torch.py", path.stem, batch], limit).require_success().out
        found.append(f"{EAGER} {said.strip()}" if "skipped" in said else report.add_time(label, EAGER, float(said)))
    return ", ".join(found)


def checks(machine: Machine, report: Report) -> list[Check]:
    paths = sorted(FOLDER.glob("benchmarks/*.mir"))
    return [Check(path.stem, partial(measure, machine, report, path)) for path in paths]
