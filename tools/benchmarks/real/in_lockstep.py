"""Serves a workload in Lockstep. A language model is the one that was imported into the given folder."""

import sys
from pathlib import Path

import lockstep
from real import CONFIGS, NEW_TOKENS, WORKLOADS, serve


def main() -> None:
    workload = WORKLOADS[sys.argv[1]]
    path, define = Path(__file__).with_name(f"{workload.model}.mir"), workload.define
    if workload.model in CONFIGS:
        path = Path(sys.argv[2], workload.model, "model.mir")
        define = define | {"DROPOUT": "false", "STOP": "[]", "MAX_NEW_TOKENS": NEW_TOKENS}
    serve(workload, lockstep.load(path, define=define, precision=workload.precision).steps[workload.step])


if __name__ == "__main__":
    main()
