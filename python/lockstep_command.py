"""The `lockstep` command of a wheel. It is outside the package so that starting it does not import NumPy."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "lockstep", "native", "lockstep")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and a program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["lockstep", *sys.argv[1:]])
