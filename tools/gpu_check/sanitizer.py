"""Runs our own kernels under NVIDIA's compute-sanitizer."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from cases import OWN_KERNELS
from packed import Failed, Limit, Lockstep, Machine, Skipped
from probes import MODELS, PARTS, Probe, command, require_card
from report import Check

TOOLS = {"memcheck": ["--report-api-errors", "no"], "racecheck": []}  # Lockstep itself reports the calls that fail
FINDINGS = re.compile(r"Invalid __|Race reported|hazard detected|misaligned|out of bounds", re.IGNORECASE)
PLAINLY = ("--devices", "gpu:0", "--without", "graphs", *OWN_KERNELS)


def require_consent(machine: Machine, sanitized: Lockstep, limit: Limit) -> None:
    """A step of one addition that fails only under the sanitizer, and with no finding, shows that it can't run here."""
    words = ["run", machine.scratch / "trivial.mir", "--input", "x=1", *PLAINLY]
    ended = sanitized.attempt(words, limit)
    said = f"{ended.out}\n{ended.errors}"
    if ended.status == 0 or FINDINGS.search(said):
        return
    machine.lockstep.run(words, limit)
    reasons = [line.strip("= ") for line in said.splitlines() if re.search("error|not supported", line, re.IGNORECASE)]
    raise Skipped(f"the machine refuses it: {reasons[0][:100] if reasons else f'status {ended.status}'}")


def sanitize(machine: Machine, tool: str, probe: Probe, limit: Limit) -> None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if not program:
        raise Skipped("not installed")
    require_card(machine, probe)
    sanitized = replace(machine.lockstep, under=[program, "--tool", tool, "--error-exitcode", "9", *TOOLS[tool]])
    words = [*command(probe, True, machine.scratch), "--precision", probe.precision, *PLAINLY]
    ended = sanitized.attempt(words, limit)
    if ended.status != 0:
        require_consent(machine, sanitized, limit)
        lines = [line.strip("= ") for line in ended.out.splitlines() if line.startswith("=====")]
        raise Failed(f"status {ended.status}: {' | '.join(filter(None, lines))[:600]} {ended.errors.strip()[-300:]}")


def checks(machine: Machine) -> list[Check]:
    (machine.scratch / "trivial.mir").write_text("step s(x: f32) { y = x + 1; return y }\n")
    chosen = [probe for probe in (*PARTS, *MODELS) if (probe.own or probe.code) and probe.precision != "mixed_f16"]
    return [
        Check(f"{tool} of {probe.name}", partial(sanitize, machine, tool, probe)) for tool in TOOLS for probe in chosen
    ]
