"""Makes up a model's matrices and filters. Without LLVM the interpreter would compute them, which takes minutes."""

from __future__ import annotations

import json
import random
from array import array
from collections.abc import Sequence
from typing import Any

from packed import Limit, Machine
from tensors import Tensor, write_tensors


def cycled(pattern: bytes, length: int) -> bytes:
    return (pattern * (length // len(pattern) + 1))[:length]


def find_params(machine: Machine, model: Sequence[object], limit: Limit) -> list[dict[str, Any]]:
    described = json.loads(machine.lockstep.run(["check", *model, "--replicas", 1, "--json"], limit).out)
    return [variable for variable in described["variables"] if variable["trained"]]


def make_weights(params: Sequence[dict[str, Any]]) -> dict[str, Tensor]:
    chance = random.Random(0)
    normals = array("f", (chance.gauss(0, 0.02) for _ in range(100_003))).tobytes()
    weights = {}
    for param in params:
        if len(param["shape"]) > 1:
            start = 4 * chance.randrange(len(normals) // 4)
            raw = cycled(normals[start:] + normals[:start], param["bytes"])
            weights[param["name"]] = Tensor("F32", param["shape"], raw)
    return weights


def weight_flags(machine: Machine, name: str, model: Sequence[object], limit: Limit) -> list[object]:
    path = machine.scratch / f"{name}.weights.safetensors"
    if not path.exists():
        weights = make_weights(find_params(machine, model, limit))
        if not weights:
            return []
        write_tensors(path, weights)
    return ["--weights", path, "--weights-partial"]
