"""The workloads of real_models.py, and the loop that serves one's calls. This file imports neither library."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

NEW_TOKENS = 64
CONFIGS: dict[str, dict[str, Any]] = {
    "distilgpt2": {"model_type": "gpt2", "n_layer": 6},
    "smollm2": {
        "model_type": "llama",
        "vocab_size": 49152,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "tie_word_embeddings": True,
    },
}

Step = Callable[..., object]


@dataclass
class Workload:
    model: str  # a key of CONFIGS, or a .mir file of this folder
    step: str
    shape: tuple[int, ...]  # of its first input
    precision: str = "f32"
    define: dict[str, object] = field(default_factory=dict)
    grows: bool = False  # each call has a length that is new

    def inputs(self, call: int) -> list[Any]:
        random = np.random.default_rng(call)
        if self.model in CONFIGS or self.step == "embedding":
            limit = 49152 if self.model in CONFIGS else 1000000
            return [random.integers(3, limit, (self.shape[0], self.shape[1] + call * self.grows), np.int32)]
        labels = [random.integers(0, 1000, self.shape[0], np.int32)] if self.step == "train" else []
        return [random.standard_normal(self.shape, np.float32), *labels]


WORKLOADS = {
    "gpt2": Workload("distilgpt2", "train", (4, 257)),
    "gpt2_bf16": Workload("distilgpt2", "train", (4, 257), "mixed_bf16"),
    "gpt2_lengths": Workload("distilgpt2", "train", (2, 65), grows=True),
    "llama_lora": Workload("smollm2", "train", (2, 257), define={"LORA": 8}),
    "llama_lora_bf16": Workload("smollm2", "train", (2, 257), define={"LORA": 8, "DTYPE": "bf16"}),
    "llama_decode_bf16": Workload("smollm2", "generate", (1, 32), define={"DTYPE": "bf16"}),
    "resnet18": Workload("resnet18", "train", (16, 224, 224, 3)),
    "resnet18_bf16": Workload("resnet18", "train", (16, 224, 224, 3), "mixed_bf16"),
    "attention": Workload("parts", "attention", (1, 4096, 256)),
    "embedding": Workload("parts", "embedding", (256, 8)),
    "pool": Workload("parts", "pool", (8, 20, 20, 256)),
    "select": Workload("parts", "select", (64, 50000)),
    "one_row": Workload("parts", "one_row", (1, 2048)),
}


def serve(workload: Workload, step: Step) -> None:
    """For each line of input, prints the best ms among calls that take 0.3 s together, and the peak MiB so far."""
    calls = 0
    for _ in sys.stdin:
        times: list[float] = []
        while not times or (sum(times) < 0.3 and not workload.grows):
            inputs = workload.inputs(calls)
            start = time.perf_counter()
            step(*inputs)
            times.append(time.perf_counter() - start)
            calls += 1
        print(1e3 * min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, flush=True)
