#!/usr/bin/env python3
"""Times ResNet-18's inference beside ONNX Runtime's, as in docs/performance.md. Run nothing else meanwhile.

Its Python needs numpy and onnxruntime. The weights are random. ONNX Runtime runs the model as Lockstep exports it, and
Lockstep runs both the source and that file, imported again.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from speed import BUILD, HERE, heading, row

os.environ.setdefault("LOCKSTEP_LIBRARY", str(BUILD / "liblockstep.so"))
sys.path.insert(0, str(BUILD.parent / "python"))

import lockstep

PAUSE_SECONDS = 0.05  # for the last one's threads to stop spinning


def best_ms(call: Callable[[], object], seconds: float) -> float:
    time.sleep(PAUSE_SECONDS)
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def compare(batch: int, folder: Path, turns: int, seconds: float) -> None:
    exported = folder / "resnet18.onnx"
    source = lockstep.load(HERE / "real" / "resnet18.mir")
    source.export(exported, step="predict")
    lockstep.import_model(exported, folder / "imported")
    imported = lockstep.load(next(folder.glob("imported/*.mir")), weights=next(folder.glob("imported/*.safetensors")))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(exported, options)
    images = np.random.default_rng(0).standard_normal((batch, 224, 224, 3), np.float32)
    calls: list[Callable[[], object]] = [
        lambda: source.steps["predict"](images)["logits"],
        lambda: imported.steps["predict"](images)["logits"],
        lambda: session.run(None, {"images": images})[0],
    ]
    *ours, theirs = (np.asarray(call()) for call in calls)
    for logits in ours:
        np.testing.assert_allclose(logits, theirs, atol=1e-4 * abs(theirs).max())
    times = [[best_ms(call, seconds) for call in calls] for _ in range(turns)]
    own, again, peer = (min(way) for way in zip(*times, strict=True))
    row(str(batch), own, again, peer, peer / own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches", nargs="*", type=int, default=[1, 16], help="default: 1 16")
    parser.add_argument("--turns", type=int, default=4, help="that each way gets; its best call counts")
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    args = parser.parse_args()
    heading("Inference", "batch", "Lockstep, ms", "imported, ms", "ONNX Runtime, ms", "ratio")
    for batch in args.batches:
        with TemporaryDirectory() as folder:
            compare(batch, Path(folder), args.turns, args.seconds)


if __name__ == "__main__":
    main()
