#!/usr/bin/env python3
"""Plants one fault at a time in a scratch copy of the project, and checks that the random programs find it."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = "tests/end_to_end/random/random-programs"
EXACT = ("--exact",)


class Fault(NamedTuple):
    path: str
    right: str  # occurs once in the file
    wrong: str
    flags: tuple[str, ...] = ()


FAULTS = {
    "fusion-through-transpose": Fault(
        "passes/fuse/groups.c",
        "|| node->op == LKS_OP_RESHAPE)",
        "|| node->op == LKS_OP_RESHAPE || node->op == LKS_OP_TRANSPOSE)",
    ),
    "fusion-of-unlike-reductions": Fault("passes/fuse/groups.c", "we_reduce != they_reduce || ", ""),
    "fusion-through-any-broadcast": Fault(
        "passes/fuse/groups.c", "reduces_alike(group, &node->attrs.type, &added) ?", "added.count > 0 ?"
    ),
    "fusion-orders-in-a-cycle": Fault(
        "passes/fuse/groups.c", "if (!leads_to_marked(g, writer, reader->mark)) order_before", "order_before"
    ),
    "variables-exchanged-in-turn": Fault(
        "backends/plan/flatten.c",
        "if (k != i && ranges[i]->slot == slots[k])",
        "if (k != i && !slots[k]->index && ranges[i]->slot == slots[k])",
    ),
    "replicas-each-add-a-term": Fault(
        "passes/spmd/replicate/replicate.c",
        "lks_where(b, first, x, lks_number(b, x->type.dtype, 0))",
        "first ? x : NULL",
    ),
    "replicas-each-accumulate": Fault(
        "passes/analysis/axis_labels.c",
        "    case LKS_OP_UNFOLD:",
        "    case LKS_OP_CUMSUM: return axis;\n    case LKS_OP_UNFOLD:",
    ),
    "replicas-add-their-minima": Fault("passes/spmd/replicate/replicate.c", " || old->op == LKS_OP_MIN", ""),
    "memory-reused-too-soon": Fault(
        "backends/plan/place.c",
        "other->born <= t.dies && t.born <= other->dies",
        "other->born < t.dies && t.born < other->dies",
    ),
    "memory-reused-within-a-loop": Fault(
        "backends/plan/flatten.c", "if (loop) LKS_PUSH(", "if (loop && !cell->value) LKS_PUSH("
    ),
    "memory-overwritten-in-place": Fault(
        "backends/plan/coalesce.c",
        "range->value && lks_may_overwrite(later->kernel, later->result, range->value)",
        "true",
    ),
    "memory-stored-before-a-check": Fault("backends/plan/coalesce.c", "<= plan->last_check", "<= -plan->last_check"),
    "memory-written-while-read": Fault(
        "backends/plan/barriers.c", "(!earlier->writes && !later->writes)", "!earlier->writes"
    ),
    "exact-sums-cut-between-replicas": Fault(
        "passes/spmd/replicate/plan.c", "return !p->graph->module->exact || ", "return p->graph || ", EXACT
    ),
    "exact-nans-of-the-device": Fault(
        "passes/lower/settle_nans.c",
        "if (!graph->module->exact) return",
        "if (graph) return",
        (*EXACT, "--emulate", "neon"),
    ),
}


def copy_project(scratch: Path) -> None:
    """Leaves equal files alone, so that a second run builds little."""
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True)
    for name in filter(None, listed.stdout.split("\0")):
        source, copy = ROOT / name, scratch / name
        if not copy.exists() or copy.read_bytes() != source.read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    if not (scratch / "build/build.ninja").exists():
        subprocess.run(["meson", "setup", "build", "-Ddebug=false"], cwd=scratch, check=True, stdout=subprocess.DEVNULL)


def is_found(scratch: Path, name: str, count: int) -> bool:
    fault = FAULTS[name]
    file = scratch / fault.path
    text = file.read_text()
    if text.count(fault.right) != 1:
        sys.exit(f"{name}: {fault.path} has changed; bring this fault up to date")
    file.write_text(text.replace(fault.right, fault.wrong))
    try:
        targets = [PROGRAM, "liblockstep-llvm.so", "tests/emulators/aarch64-server"]
        subprocess.run(["ninja", "--quiet", "-C", "build", *targets], cwd=scratch, check=True)
    finally:
        file.write_text(text)
    command = [f"build/{PROGRAM}", *fault.flags, "--count", str(count), "--stop", "--keep", f"found/{name}"]
    output = subprocess.run(command, cwd=scratch, check=False, capture_output=True, text=True).stdout
    findings = [line for line in output.splitlines() if "FAULT" in line or "shrunk to" in line]
    print(f"{name}:", "\n".join(findings) if findings else f"NOT FOUND in {count} programs", flush=True)
    return bool(findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help="all of them, if none is named: " + ", ".join(FAULTS))
    parser.add_argument("--scratch", type=Path, default=ROOT / "build/planted", help="the folder for the copy")
    parser.add_argument("--count", type=int, default=1000, help="the most programs for each fault")
    arguments = parser.parse_args()
    for name in set(arguments.faults) - set(FAULTS):
        parser.error(f"there is no fault named {name}")
    copy_project(arguments.scratch)
    found = [is_found(arguments.scratch, name, arguments.count) for name in arguments.faults or FAULTS]
    sys.exit(0 if all(found) else 1)


if __name__ == "__main__":
    main()
