"""Files of safetensors, with Python's own library alone."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

FORMATS = {"F64": "d", "F32": "f", "F16": "e", "BF16": "H", "I64": "q", "I32": "i", "U8": "B", "BOOL": "B"}


class Tensor(NamedTuple):
    dtype: str
    shape: Sequence[int]
    raw: bytes

    def numbers(self) -> list[float]:
        numbers = [number for (number,) in struct.iter_unpack("<" + FORMATS[self.dtype], self.raw)]
        if self.dtype != "BF16":
            return numbers
        return [struct.unpack("<f", struct.pack("<I", bits << 16))[0] for bits in numbers]


def read_tensors(path: Path) -> dict[str, Tensor]:
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    entries, body = json.loads(data[8:end]), data[end:]
    entries.pop("__metadata__", None)
    return {name: Tensor(e["dtype"], e["shape"], body[slice(*e["data_offsets"])]) for name, e in entries.items()}


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> Path:
    entries, end = {}, 0
    for name, (dtype, shape, raw) in tensors.items():
        entries[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": [end, end + len(raw)]}
        end += len(raw)
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with path.open("wb") as file:
        file.writelines([len(header).to_bytes(8, "little"), header, *(tensor.raw for tensor in tensors.values())])
    return path
