"""Runs the packed `lockstep`, and other programs, within a deadline."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
LONGEST_SECONDS = 90


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def execute(words: Sequence[str], deadline: float, env: dict[str, str] | None = None) -> tuple[str, str]:
    """Gives standard output and standard error."""
    seconds = min(deadline - time.monotonic(), LONGEST_SECONDS)
    if seconds <= 0:
        raise Skipped("out of time")
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdout=pipe, stderr=pipe, text=True, env=env, start_new_session=True) as child:
        try:
            out, errors = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise (Failed(f"no end in {seconds} s") if seconds == LONGEST_SECONDS else Skipped("out of time")) from None
        finally:
            if child.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
    if child.returncode != 0:
        raise Failed(f"status {child.returncode}: {errors.strip()[-600:]} {out.strip()[:600]}".strip())
    return out, errors


class Lockstep:
    def __init__(self, cache: Path) -> None:
        # Where there is no toolkit, PyTorch's packages may have brought NVIDIA's libraries.
        wheels = [str(lib) for root in sys.path for lib in sorted(Path(root).glob("nvidia/*/lib"))]
        folders = ":".join(filter(None, [str(FOLDER / "lib"), os.environ.get("LD_LIBRARY_PATH"), *wheels]))
        self.env = {**os.environ, "LD_LIBRARY_PATH": folders, "LOCKSTEP_CACHE": str(cache)}
        self.words = [str(FOLDER / "lockstep")]
        try:
            self.run(["--version"], time.monotonic() + 10)
        except (Failed, OSError):
            loader = next((FOLDER / "libc").glob("ld-linux*"))
            self.words = [str(loader), "--library-path", f"{FOLDER / 'libc'}:{folders}", *self.words]

    def run(self, words: Sequence[object], deadline: float, under: Sequence[str] = ()) -> str:
        out, errors = execute([*under, *self.words, *map(str, words)], deadline, self.env)
        for line in errors.splitlines():
            if "goes on without" in line:
                raise Failed(line)
        return out
