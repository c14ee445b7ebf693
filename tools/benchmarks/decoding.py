#!/usr/bin/env python3
"""Times greedy decoding of an imported Llama model beside llama.cpp, with weights of the same type.

It needs the packages `gguf` and `safetensors`, and `llama-bench` on the PATH. Build that for this machine:
conda-forge's uses no AVX. Run nothing else meanwhile.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray
from speed import BUILD, heading, row

sys.path.insert(0, str(BUILD.parent / "python"))
os.environ.setdefault("LOCKSTEP_LIBRARY", str(BUILD / "liblockstep.so"))
import lockstep

TYPES = ["bf16", "f16", "f32"]
CALLS = 3


def read_weights(folder: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for path in sorted(folder.glob("*.safetensors")):
        for name, tensor in safetensors.deserialize(path.read_bytes()):
            stored = gguf.GGMLQuantizationType[tensor["dtype"]]
            yield name, gguf.dequantize(np.frombuffer(tensor["data"], np.uint8), stored).reshape(tensor["shape"])


def write_gguf(folder: Path, dtype: str, path: Path) -> None:
    """It serves only for timing: it has no tokenizer, and the rows of q and k keep Hugging Face's order."""
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in read_weights(folder):
        stored = gguf.GGMLQuantizationType[dtype.upper() if values.ndim > 1 else "F32"]
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def time_llama_cpp(path: Path, prompt: int, new: int, threads: int) -> float:
    """The better of its two attentions. The first new token comes from the prompt's pass."""
    flags = f"-p 0 -n 0 -pg {prompt},{new - 1} -t {threads} -r {CALLS} -fa 0,1 -o json".split()
    runs = json.loads(subprocess.check_output(["llama-bench", "-m", str(path), *flags], stderr=subprocess.DEVNULL))
    return float(min(min(run["samples_ns"]) for run in runs)) / 1e9


def time_lockstep(model: lockstep.Model, prompt: int) -> float:
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        model.steps["generate"]([list(range(100, 100 + prompt))])
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a Hugging Face folder, such as SmolLM2-135M's")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--prompt", type=int, default=16, help="tokens")
    parser.add_argument("--new", type=int, default=64, help="tokens")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="the two take turns, and the best call counts")
    args = parser.parse_args()
    heading("Decoding", "weights", "Lockstep, tokens/s", "llama.cpp, tokens/s", "ratio")
    with TemporaryDirectory() as scratch:
        imported, converted = Path(scratch, "imported"), Path(scratch, "model.gguf")
        subprocess.check_call([BUILD / "lockstep", "import", args.folder, "-o", imported], stdout=sys.stderr)
        for dtype in args.types:
            write_gguf(args.folder, dtype, converted)
            define = {"DTYPE": dtype, "MAX_NEW_TOKENS": args.new, "STOP": "[]"}
            options = {"define": define, "dim": {"T": args.prompt}, "threads": args.threads}
            with lockstep.load(imported / "ids.mir", weights=imported / "weights.safetensors", **options) as model:
                turns = [
                    (time_lockstep(model, args.prompt), time_llama_cpp(converted, args.prompt, args.new, args.threads))
                    for _ in range(args.rounds)
                ]
            ours, theirs = (min(times) for times in zip(*turns, strict=True))
            row(dtype, args.new / ours, args.new / theirs, theirs / ours)


if __name__ == "__main__":
    main()
