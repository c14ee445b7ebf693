"""Runs the packed `lockstep`, and other programs, within a deadline."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

FOLDER = Path(__file__).resolve().parent
running: set[int] = set()


class Failed(Exception):
    pass


class Skipped(Exception):
    """The machine lacks something that it need not have."""


class OutOfTime(Failed):
    def __init__(self) -> None:
        super().__init__("not done, for want of time")


@dataclass(frozen=True)
class Limit:
    deadline: float  # by time.monotonic()
    patience: float  # the seconds after which one program is taken to hang


@dataclass(frozen=True)
class Ended:
    status: int
    out: str
    errors: str

    def require_success(self) -> Ended:
        if self.status != 0:
            raise Failed(f"status {self.status}: {self.errors.strip()[-600:]} {self.out.strip()[:600]}".strip())
        return self

    def require_no_stand_in(self, found: str = "") -> Ended:
        """Doing without a library or without graphs gives the right result, and must not pass for that."""
        for line in self.errors.splitlines():
            if "goes on without" in line or "exchange by copies" in line:
                raise Failed(f"{found}; {line}" if found else line)
        return self


def end_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def read_all(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def execute(words: Sequence[object], limit: Limit, env: dict[str, str] | None = None) -> Ended:
    """A program that is stuck in the driver may outlive its kill, so nothing waits for its end or for its pipes."""
    left = limit.deadline - time.monotonic()
    if left <= 0:
        raise OutOfTime
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            list(map(str, words)), stdin=subprocess.DEVNULL, stdout=out, stderr=errors, env=env, start_new_session=True
        )
        running.add(child.pid)
        try:
            return Ended(child.wait(min(left, limit.patience)), read_all(out), read_all(errors))
        except subprocess.TimeoutExpired:
            end_group(child.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(1)
            if left < limit.patience:
                raise OutOfTime from None
            raise Failed(f"no end in {limit.patience:g} s: {read_all(errors).strip()[-300:]}".rstrip(": ")) from None
        finally:
            running.discard(child.pid)


@dataclass(frozen=True)
class Lockstep:
    words: list[str]
    env: dict[str, str]
    under: list[str] = field(default_factory=list)  # a program that runs it

    def with_env(self, **settings: str) -> Lockstep:
        return replace(self, env={**self.env, **settings})

    def attempt(self, words: Sequence[object], limit: Limit) -> Ended:
        return execute([*self.under, *self.words, *words], limit, self.env)

    def run(self, words: Sequence[object], limit: Limit) -> Ended:
        return self.attempt(words, limit).require_success().require_no_stand_in()


def find_lockstep(cache: Path) -> Lockstep:
    # Where there is no toolkit, PyTorch's packages may have brought NVIDIA's libraries.
    wheels = [str(lib) for root in sys.path for lib in sorted(Path(root).glob("nvidia/*/lib"))]
    folders = ":".join(filter(None, [str(FOLDER / "lib"), os.environ.get("LD_LIBRARY_PATH"), *wheels]))
    env = {**os.environ, "LD_LIBRARY_PATH": folders, "LOCKSTEP_CACHE": str(cache)}
    lockstep = Lockstep([str(FOLDER / "lockstep")], env)
    with contextlib.suppress(Failed, OSError):
        lockstep.run(["--version"], Limit(time.monotonic() + 20, 20))
        return lockstep
    for loader in FOLDER.glob("libc/ld-linux*"):
        return Lockstep([str(loader), "--library-path", f"{FOLDER / 'libc'}:{folders}", *lockstep.words], env)
    return lockstep


@dataclass(frozen=True)
class Machine:
    lockstep: Lockstep
    scratch: Path
    gpus: list[str]
    arch: str
    missing: dict[str, str]  # why, by the back end's name

    @property
    def simulated(self) -> bool:
        return "Simulated" in self.gpus[0]

    def require_devices(self, devices: str) -> None:
        if "gpu:1" in devices and len(self.gpus) < 2:
            raise Skipped("one GPU")
        if "cpu:0" in devices and "llvm" in self.missing:
            raise Skipped("no LLVM")


def find_machine(scratch: Path) -> Machine:
    lockstep = find_lockstep(scratch / "cache")
    facts = json.loads(lockstep.run(["devices", "--json"], Limit(time.monotonic() + 90, 60)).out)
    missing = {part["name"]: part["detail"] for part in facts["back_ends"] if not part["available"]}
    if not facts["gpus"]:
        raise Failed(f"there is no GPU to check: {missing.get('cuda', 'the driver has none')}")
    return Machine(lockstep, scratch, [gpu["name"] for gpu in facts["gpus"]], facts["gpus"][0]["arch"], missing)
