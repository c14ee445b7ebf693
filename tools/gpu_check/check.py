#!/usr/bin/env python3
"""Checks Lockstep on this machine's GPUs. The status is 1 if a check failed, or was not done for want of time."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cases
import exact
import large
import probes
import sanitizer
import small
from packed import FOLDER, Failed, Limit, Machine, end_group, find_machine, running
from report import Check, Report, count_outcomes

SECONDS = 560
MOST_AT_ONCE = 12  # processes on the GPU, each with about 1 GB of it
PEER = large.COMPILED


@dataclass(frozen=True)
class Stage:
    name: str
    checks: list[Check]
    seconds: float  # that earlier stages must leave it, of SECONDS
    patience: float = 40  # for one program
    timed: bool = False  # so its checks have the GPU to themselves
    quiet: bool = False  # only its failures are printed one by one


def require_library(machine: Machine, name: str, _: Limit) -> None:
    if name in machine.missing:
        raise Failed(machine.missing[name])


def list_stages(machine: Machine, report: Report, models: large.Large) -> list[Stage]:
    """What has been tried least and decides most comes first. The seconds are guesses for an H100 with 16 cores."""
    needed = [Check(name, partial(require_library, machine, name)) for name in ("nvrtc", "cublas", "cudnn", "nccl")]
    return [
        Stage("libraries", needed, 0, quiet=True),
        Stage("parts", probes.checks(machine, probes.PARTS), 30),
        Stage("large models", models.checks(models.measure), 60, patience=90, timed=True),
        Stage("precisions", probes.checks(machine, probes.MODELS), 15),
        Stage("exact bits", exact.checks(machine), 15, quiet=True),
        Stage("cases", cases.checks(machine, "gpu:0"), 15, quiet=True),
        Stage("cases by our kernels", cases.checks(machine, "gpu:0", cases.OWN_KERNELS), 15, quiet=True),
        Stage("cases on gpu:0,gpu:0", cases.checks(machine, "gpu:0,gpu:0"), 15, quiet=True),
        Stage("cases on gpu:0,gpu:1", cases.checks(machine, "gpu:0,gpu:1"), 15 * (len(machine.gpus) > 1), quiet=True),
        Stage("compute-sanitizer", sanitizer.checks(machine), 25, quiet=True),
        Stage(PEER, models.checks(models.measure_torch), 110, patience=240, timed=True),
        Stage("profiles", models.checks(models.profile), 40, patience=90, timed=True),
        Stage("large models by our kernels", models.checks(models.measure_own), 35, patience=90, timed=True),
        Stage("small models", small.checks(machine, report), 50, patience=60, timed=True),
    ]


def run_stage(stage: Stage, report: Report, limit: Limit) -> None:
    with ThreadPoolExecutor(1 if stage.timed else min(MOST_AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        list(pool.map(lambda check: report.attempt(stage.name, check, limit, stage.quiet), stage.checks))
    if stage.quiet:
        report.say(
            f"{time.monotonic() - report.start:4.0f} s  {stage.name}: {count_outcomes(report.of_stage(stage.name))}"
        )


def run_stages(stages: list[Stage], report: Report, models: large.Large, seconds: float) -> None:
    """A stage may take all the time that the later ones are not owed."""

    def limit_of(i: int) -> Limit:
        owed = sum(stage.seconds for stage in stages[i + 1 :])
        return Limit(report.start + seconds - owed * seconds / SECONDS, stages[i].patience * max(1, seconds / SECONDS))

    peer = next((i for i, stage in enumerate(stages) if stage.name == PEER), 0)
    first_beside = peer
    while first_beside > 0 and not stages[first_beside - 1].timed:
        first_beside -= 1
    for i, stage in enumerate(stages):
        if i == first_beside < peer:
            models.start_compiling([check.name for check in stages[peer].checks], limit_of(peer))
        run_stage(stage, report, limit_of(i))


def check(scratch: Path, report: Report, only: re.Pattern[str], seconds: float) -> bool:
    machine = find_machine(scratch)
    commit = (FOLDER / "commit").read_text().strip() if (FOLDER / "commit").exists() else "unknown"
    heading = f"Lockstep at commit {commit}, on {', '.join(machine.gpus)} ({machine.arch})"
    if machine.simulated:
        heading += "\nSIMULATED GPU: this says nothing about hardware, the models are tiny, and the times mean nothing."
    report.say(heading)
    models = large.Large(machine, report)
    libraries, *stages = list_stages(machine, report, models)
    chosen = [replace(s, checks=[c for c in s.checks if only.search(f"{s.name}: {c.name}")]) for s in stages]
    if not any(stage.checks for stage in chosen):
        raise Failed(f"no check is named like '{only.pattern}'")
    run_stages([libraries, *(stage for stage in chosen if stage.checks)], report, models, seconds)
    large_times = report.tabulate_times([large.LOCKSTEP, large.ESTIMATE, large.OWN, large.COMPILED], large.COMPILED)
    small_times = report.tabulate_times([small.FUSED, small.UNFUSED, small.EAGER], small.EAGER)
    return report.conclude([heading, large_times, small_times])


def stop(scratch: str, number: int, _: object) -> None:
    """The programs are in sessions of their own, so the signal has not reached them."""
    for leader in list(running):
        end_group(leader)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(128 + number)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the checks whose 'stage: name' matches")
    parser.add_argument("--seconds", type=float, default=SECONDS, help=f"the deadline (default {SECONDS})")
    parser.add_argument("--out", default=os.environ.get("OUT"), metavar="DIR", help="for the results (default $OUT)")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, partial(stop, scratch))
        try:
            report = Report(Path(flags.out) if flags.out else None)
            return 0 if check(Path(scratch), report, re.compile(flags.only), flags.seconds) else 1
        except (Failed, OSError, re.error) as fault:
            print(f"error: {fault}", file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
