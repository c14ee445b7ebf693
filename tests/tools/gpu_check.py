#!/usr/bin/env python3
"""What tools/gpu-check concludes, on the simulated GPU. Its folder is put together here, around the build's command."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT, BUILD = Path(__file__).resolve().parents[2], Path(os.environ["LOCKSTEP_BUILD"])
sys.dont_write_bytecode = True
sys.path.insert(0, str(ROOT / "tools" / "gpu_check"))

import check  # noqa: E402
import packed  # noqa: E402
import report  # noqa: E402

CHEAP = "parts: rounding"


class GpuCheck(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        (self.root / "tools").mkdir()
        shutil.copy(ROOT / "tools" / "gpu-check", self.root / "tools")
        self.folder = self.root / "build-gpu-check"
        shutil.copytree(ROOT / "tools" / "gpu_check", self.folder)
        shutil.copytree(ROOT / "tools" / "benchmarks" / "gpu", self.folder / "benchmarks" / "gpu")
        (self.folder / "lockstep").symlink_to(BUILD / "lockstep")
        (self.folder / "run").symlink_to("check.py")

    def run_tool(self, status: int, *flags: str, **env: str) -> str:
        words = [str(self.root / "tools" / "gpu-check"), *flags]
        ended = subprocess.run(words, env={**os.environ, "OUT": "", **env}, capture_output=True, text=True)
        self.assertEqual(ended.returncode, status, ended.stdout + ended.stderr)
        return ended.stdout + ended.stderr

    def test_each_part_takes_its_path(self) -> None:
        sample = "^parts: (cuDNN's att.*bf16|our tensor-core product.*bf16|cuBLASLt.*bf16|uploads|NCCL.*f32)"
        only = "^(parts|precisions|large models):" if os.environ.get("LOCKSTEP_TEST_ALL") else sample
        said = self.run_tool(0, "--only", only, "--seconds", "5000", OUT=str(self.root / "out"))
        self.assertIn("SIMULATED GPU", said)
        self.assertEqual((self.root / "out" / "gpu-check.txt").read_text(), said)
        rows = map(json.loads, (self.root / "out" / "gpu-check.jsonl").read_text().splitlines())
        self.assertGreaterEqual(sum(row.get("stage") == "parts" and row["outcome"] == "passed" for row in rows), 5)

    def test_a_stand_in_does_not_pass_for_the_library(self) -> None:
        said = self.run_tool(1, "--only", "cuBLASLt's bias, f32", LOCKSTEP_SIM_NO_ALGORITHM="15")
        self.assertRegex(said, "the results are right, but .* without cublasLtMatmul")

    def test_a_wrong_result_fails_and_the_rest_runs(self) -> None:
        said = self.run_tool(
            1, "--only", f"our attention, f32|{CHEAP}", LOCKSTEP_SIM_DROP_BARRIER="all", LOCKSTEP_SIM_RACES="allow"
        )
        self.assertIn("is off by", said)
        self.assertIn("1 FAILED, 1 passed", said)

    def test_a_missing_library_fails(self) -> None:
        for name in ("cublas", "cudnn"):
            path = f"{BUILD}/tests/gpu/without/{name}:{os.environ['LD_LIBRARY_PATH']}"
            said = self.run_tool(1, "--only", CHEAP, LD_LIBRARY_PATH=path, CUDA_HOME=str(self.root))
            self.assertRegex(said, f"FAILED +libraries: {name}")
            self.assertRegex(said, f"passed +{CHEAP}")

    def test_want_of_time_fails(self) -> None:
        self.assertRegex(self.run_tool(1, "--seconds", "0"), r"0 failed and \d\d+ out of time")

    def test_choosing_nothing_fails(self) -> None:
        self.assertIn("no check is named like", self.run_tool(1, "--only", "nothing"))

    def test_it_says_how_to_pack(self) -> None:
        shutil.rmtree(self.folder)
        self.assertIn("tools/gpu-check pack", self.run_tool(1))
        self.assertEqual([path.name for path in self.root.iterdir()], ["tools"])

    def under_sanitizer(self, status: int, script: str) -> str:
        mock = self.root / "compute-sanitizer"
        mock.write_text(f"#!/bin/sh\n{script}\n")
        mock.chmod(0o755)
        return self.run_tool(status, "--only", "memcheck of sorts", PATH=f"{self.root}:{os.environ['PATH']}")

    def test_a_refused_sanitizer_is_skipped(self) -> None:
        said = self.under_sanitizer(0, "echo '========= Error: Device not supported'; exit 1")
        self.assertIn("1 skipped (the machine refuses it: Error: Device not supported)", said)

    def test_a_sanitizers_finding_fails(self) -> None:
        self.assertIn("Invalid __", self.under_sanitizer(1, "echo '========= Invalid __global__ read'; exit 9"))
        self.assertIn("Odd", self.under_sanitizer(1, "case $* in *parts.mir*) echo '========= Odd'; exit 9; esac"))

    def test_a_hang_or_a_crash_hides_nothing(self) -> None:
        written = self.root / "gpu-check.jsonl"
        checks = [
            report.Check("hangs", lambda limit: packed.execute(["sleep", 600], limit).out),
            report.Check("crashes", lambda _: json.loads("?")),
            report.Check("reads", lambda _: f"{len(written.read_text().splitlines())} so far"),
        ]
        results = report.Report(self.root)
        check.run_stage(check.Stage("s", checks, 0, timed=True), results, packed.Limit(time.monotonic() + 500, 0.1))
        self.assertEqual([result.outcome for result in results.results], ["FAILED", "FAILED", "passed"])
        self.assertEqual([results.results[i].detail for i in (0, 2)], ["no end in 0.1 s", "2 so far"])


if __name__ == "__main__":
    unittest.main(buffer=True)
