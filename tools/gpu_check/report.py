"""Runs checks, and writes each result as soon as it is there, so that a run that is cut short still leaves them."""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from packed import Failed, Limit, OutOfTime, Skipped

PASSED, SKIPPED, FAILED, LATE = "passed", "skipped", "FAILED", "OUT OF TIME"
MOST_REPEATED_FAILURES = 12


@dataclass(frozen=True)
class Check:
    name: str
    action: Callable[[Limit], str | None]  # gives what it found


@dataclass(frozen=True)
class Result:
    stage: str
    check: str
    outcome: str
    detail: str
    seconds: float

    def __str__(self) -> str:
        return f"{self.outcome:7}  {self.stage}: {self.check}" + (f" ({self.detail})" if self.detail else "")


def count_outcomes(results: Sequence[Result]) -> str:
    kinds = Counter(f"skipped ({r.detail})" if r.outcome == SKIPPED else r.outcome for r in results)
    return ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))


def tabulate(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)


class Report:
    def __init__(self, folder: Path | None) -> None:
        self.folder, self.start, self.lock = folder, time.monotonic(), threading.Lock()
        self.results: list[Result] = []
        self.times: dict[str, dict[str, float]] = {}  # milliseconds of a step, by model and then by way
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            for name in ("gpu-check.txt", "gpu-check.jsonl", "profiles.txt"):
                (folder / name).unlink(missing_ok=True)

    def append(self, name: str, text: str) -> None:
        if self.folder:
            with self.lock, (self.folder / name).open("a") as file:
                file.write(text + "\n")

    def say(self, text: str) -> None:
        with self.lock:
            print(text, flush=True)
        self.append("gpu-check.txt", text)

    def add_time(self, model: str, way: str, milliseconds: float) -> str:
        self.times.setdefault(model, {})[way] = milliseconds
        self.append("gpu-check.jsonl", json.dumps({"model": model, "way": way, "step_ms": milliseconds}))
        return f"{way} {milliseconds:.3f} ms"

    def attempt(self, stage: str, check: Check, limit: Limit, quiet: bool) -> None:
        start = time.monotonic()
        try:
            outcome, detail = PASSED, check.action(limit) or ""
        except Skipped as reason:
            outcome, detail = SKIPPED, str(reason)
        except OutOfTime:
            outcome, detail = LATE, ""
        except Failed as fault:
            outcome, detail = FAILED, str(fault)
        except Exception as fault:  # such as output that can't be read, which must not end the other checks
            outcome, detail = FAILED, repr(fault)
        result = Result(stage, check.name, outcome, detail, round(time.monotonic() - start, 2))
        self.results.append(result)
        self.append("gpu-check.jsonl", json.dumps(asdict(result)))
        if outcome == FAILED or not quiet:
            self.say(f"{time.monotonic() - self.start:4.0f} s  {result}")

    def of_stage(self, stage: str) -> list[Result]:
        return [result for result in self.results if result.stage == stage]

    def tabulate_times(self, ways: Sequence[str], peer: str) -> str:
        """The first of the ways is Lockstep's own."""
        rows = [["ms a step", *ways, f"{peer} / {ways[0]}"]]
        for model, times in self.times.items():
            if times.keys() & set(ways):
                ratio = f"{times[peer] / times[ways[0]]:.2f}" if times.get(ways[0]) and peer in times else ""
                rows.append([model, *(f"{times[way]:.3f}" if way in times else "" for way in ways), ratio])
        return tabulate(rows) if len(rows) > 1 else ""

    def conclude(self, tables: Sequence[str]) -> bool:
        """Gives whether all is well. It is short, since only the end of the output may be kept."""
        failures = [result for result in self.results if result.outcome == FAILED]
        late = sum(result.outcome == LATE for result in self.results)
        stages = dict.fromkeys(result.stage for result in self.results)
        repeated = "\n".join(" ".join(str(result).split())[:300] for result in failures[:MOST_REPEATED_FAILURES])
        outcomes = tabulate([[stage, count_outcomes(self.of_stage(stage))] for stage in stages])
        total = f"{len(failures)} failed and {late} out of time, in {time.monotonic() - self.start:.0f} s"
        self.say("\n" + "\n\n".join(filter(None, [repeated, outcomes, *tables, total])))
        return not failures and not late
