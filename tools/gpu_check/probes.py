"""Small checks of one part each against the interpreter. A stand-in would give the right result too, so each also
shows which path ran, and fails if that is not the one that it is there for."""

from __future__ import annotations

import random
import re
import tempfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from cases import OWN_KERNELS, require_close, results
from packed import FOLDER, Failed, Limit, Machine, Skipped
from report import Check
from tensors import Tensor, write_tensors

# Of a tensor's norm: a few roundings of the type.
TOLERANCES = {"f32": 2e-5, "tf32": 3e-3, "mixed_f16": 3e-3, "mixed_bf16": 2e-2}
LIBRARY_WORK = ("cublasGemm", "cublasLtMatmul ", "cudnnConvolution", "cudnnBackendExecute", "ncclAll", "upload ")
LEAST_FOR_TENSOR_CORES = 80


@dataclass(frozen=True)
class Probe:
    name: str
    step: str  # of parts.mir, or else a file's name
    precision: str = "f32"
    own: bool = False  # it does without cuBLAS and cuDNN
    logged: tuple[str, ...] = ()  # what $LOCKSTEP_GPU_LOG must hold
    code: tuple[str, ...] = ()  # and the kernels' source
    tolerance: float | None = None
    batch: int = 2
    devices: str = "gpu:0"
    env: dict[str, str] = field(default_factory=dict)

    def model(self, small: bool) -> list[object]:
        own, parts = FOLDER / "probes" / f"{self.step}.mir", FOLDER / "probes" / "parts.mir"
        path, step = (own, []) if own.exists() else (parts, ["--step", self.step])
        shrunk = ["-D", "SMALL=true"] if small and "const SMALL" in path.read_text() else []
        return [path, *step, *shrunk, "--batch", self.batch]

    def flags(self) -> list[object]:
        return ["--precision", self.precision, *(OWN_KERNELS if self.own else ())]


HALVES = ("mixed_bf16", "mixed_f16")
CONVOLUTIONS = tuple(f"cudnnConvolution{kind}" for kind in ("Forward", "BackwardData", "BackwardFilter"))
LONE_RANK = {"LOCKSTEP_LONE_RANK": "1"}
TILED, MMA = ("attention::",), ("multiply_add<",)

PARTS = [
    *(Probe(f"cuDNN's attention, {p}", "attention", p, logged=("cudnnBackendExecute",)) for p in HALVES),
    *(Probe(f"our attention, {p}", "attention", p, own=True, code=TILED) for p in (*HALVES, "f32")),
    Probe("our attention with a mask and dropout", "masked_attention", "mixed_bf16", own=True, code=TILED),
    *(Probe(f"our tensor-core product, {p}", "product", p, own=True, code=MMA) for p in HALVES),
    Probe("our tensor-core convolution", "convolution", "mixed_bf16", own=True, code=MMA),
    *(Probe(f"cuBLASLt's bias, {p}", "biased", p, logged=("cublasLtMatmul",)) for p in (*HALVES, "f32")),
    *(Probe(f"cuBLAS, {p}", "product", p, logged=("cublasGemmStridedBatchedEx",)) for p in TOLERANCES),
    *(Probe(f"cuDNN's convolution, {p}", "convolution", p, logged=CONVOLUTIONS) for p in TOLERANCES),
    Probe("math functions, f32", "functions"),
    Probe(
        "the special function unit, bf16", "half_functions", code=("estimate::",), tolerance=TOLERANCES["mixed_bf16"]
    ),
    Probe("rounding to half types", "rounding", code=("halves::",), tolerance=0),
    Probe(
        "uploads of bytes during the step", "uploads", logged=("upload ahead", "upload widened"), tolerance=0, batch=8
    ),
    Probe("sorts and top-k", "sorts", code=("sorting::merge_runs", "sorting::select"), tolerance=0),
    Probe("scatters and cumsum", "scatters", code=("scattering::add_runs", "scanning::run_totals"), tolerance=0),
    Probe("a sparse product's gradient", "sparse_gradient", code=("scattering::add_entries",), batch=700),
    *(
        Probe(f"NCCL on one rank, {p}", "transformer", p, logged=("ncclAllReduce",), env=LONE_RANK)
        for p in ("f32", "mixed_bf16")
    ),
]

MODELS = [
    Probe(
        f"{model}, {precision}, {devices}" + (", our kernels" if own else ""),
        model,
        precision,
        own,
        batch=5,
        devices=devices,
    )
    for model in ("transformer", "residual")
    for precision, own, devices in (
        *((p, False, "gpu:0") for p in (*HALVES, "tf32")),
        ("mixed_bf16", True, "gpu:0"),
        ("mixed_bf16", False, "gpu:0,gpu:0"),
        ("mixed_bf16", False, "gpu:0,gpu:1"),
    )
]


def command(probe: Probe, small: bool, folder: Path) -> list[object]:
    """Only the second call is a graph. Uploads go ahead only in training, whose last batch is short here."""
    if probe.step != "uploads":
        return ["run", *probe.model(small), "--random-inputs", "--repeat", 2]
    rows = 5 * probe.batch + 3
    pixels = Tensor("U8", [rows, 20, 1000], random.Random(0).randbytes(rows * 20000))
    return [
        "train",
        *probe.model(small),
        "--epochs",
        2,
        "--data",
        write_tensors(folder / "x.safetensors", {"x": pixels}),
    ]


def require_card(machine: Machine, probe: Probe) -> None:
    machine.require_devices(probe.devices)
    wants_tensor_cores = probe.precision != "f32" and (probe.logged or probe.code)
    if wants_tensor_cores and int(machine.arch.removeprefix("sm_")) < LEAST_FOR_TENSOR_CORES:
        raise Skipped(f"needs sm_{LEAST_FOR_TENSOR_CORES}")


def last_calls(log: str) -> str:
    """Less those that clean up after a failure."""
    lines = [line for line in log.splitlines() if not re.search("Destroy|Free|Release|Unload|cuCtx", line)]
    return ", ".join(lines[-4:]) or "none"


def find_path(machine: Machine, probe: Probe, log: str, limit: Limit) -> str:
    succeeded = [line.split(" ", 1)[1][:-1] for line in log.splitlines() if line.endswith(" 0")]
    calls = sorted({call.strip() for call in succeeded if call.startswith(LIBRARY_WORK)})
    emit = ["compile", *probe.model(machine.simulated), *probe.flags(), "--replicas", 1, "--arch", machine.arch]
    source = machine.lockstep.run([*emit, "--emit", "cuda"], limit).out if probe.code else ""
    path = ", ".join([*calls, *(words.strip(":<") for words in probe.code if words in source)]) or "our kernels"
    absent = [call for call in (*probe.logged, "cuGraphLaunch") if f"{call} " not in succeeded]
    absent += [words for words in probe.code if words not in source]
    if absent:
        refused = sorted({line for line in log.splitlines() if not line.endswith(" 0") or "declined" in line})
        raise Failed(
            "; ".join([f"the results are right, but came by {path}, and without {', '.join(absent)}", *refused])
        )
    return path


def run(machine: Machine, probe: Probe, limit: Limit) -> str:
    require_card(machine, probe)
    with tempfile.TemporaryDirectory() as folder:
        words, log = command(probe, machine.simulated, Path(folder)), Path(folder, "log")
        rounding = ["--precision", probe.precision] if probe.precision in HALVES else []
        replicas = probe.devices.count(",") + 1
        wanted = results(machine.lockstep, [*words, *rounding, "--interpret", "--replicas", replicas], limit)
        words += [*probe.flags(), "--devices", probe.devices]
        lockstep = machine.lockstep.with_env(**probe.env, LOCKSTEP_GPU_LOG=str(log))
        log.touch()
        try:
            got = results(lockstep, words, limit)
        except Failed as fault:
            fault.args = (f"{fault}; the last calls that returned: {last_calls(log.read_text())}",)
            raise
        error = require_close(got, wanted, TOLERANCES[probe.precision] if probe.tolerance is None else probe.tolerance)
        path = find_path(machine, probe, log.read_text(), limit)
        try:
            require_close(results(lockstep, words, limit), got, 0)
        except Failed as fault:
            fault.args = (f"in a second run, which must give the same bits: {fault}",)
            raise
    if probe.precision == "tf32" and probe.step == "product" and error <= TOLERANCES["f32"]:
        raise Failed(f"an error of only {error:.2g} shows that TF32 was not used")
    return f"by {path}; off by {error:.2g}"


def checks(machine: Machine, probes: list[Probe]) -> list[Check]:
    return [Check(probe.name, partial(run, machine, probe)) for probe in probes]
