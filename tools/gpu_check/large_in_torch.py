"""Times a model of tools/benchmarks/gpu under torch.compile with CUDA graphs. It takes and prints one JSON object.

PyTorch gets its best case: bf16 autocast, its fused attention and optimizers, cuDNN's fastest algorithms in
channels-last, inputs that are on the GPU already, and no wait between the steps."""

from __future__ import annotations

import json
import statistics
import sys
import time
from typing import Any

import torch
from torch import Tensor, nn
from torch._dynamo.utils import counters
from torch.nn import functional as F

STEPS_AT_ONCE = 10
WARM_UP_STEPS = 4  # the first compiles, and the second is recorded


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.qkv, self.project = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.norm2, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        x = x + self.project(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt2(nn.Module):
    def __init__(self, sizes: dict[str, Any]) -> None:
        super().__init__()
        self.table = nn.Parameter(0.02 * torch.randn(sizes["WORDS"], sizes["WIDTH"]))
        self.positions = nn.Parameter(0.02 * torch.randn(sizes["T"], sizes["WIDTH"]))
        self.blocks = nn.Sequential(*(Block(sizes["WIDTH"], sizes["HEADS"]) for _ in range(sizes["LAYERS"])))
        self.norm = nn.LayerNorm(sizes["WIDTH"])

    def forward(self, tokens: Tensor, wanted: Tensor) -> Tensor:
        logits = F.linear(self.norm(self.blocks(F.embedding(tokens, self.table) + self.positions)), self.table)
        return F.cross_entropy(logits.flatten(0, 1), wanted.flatten())


def normed_conv(before: int, after: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


class Bottleneck(nn.Module):
    def __init__(self, before: int, width: int, stride: int) -> None:
        super().__init__()
        self.a, self.b = normed_conv(before, width, 1), normed_conv(width, width, 3, stride)
        self.c = normed_conv(width, 4 * width, 1)
        self.shortcut = nn.Identity() if before == 4 * width else normed_conv(before, 4 * width, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.shortcut(x) + self.c(F.relu(self.b(F.relu(self.a(x))))))


class ResNet(nn.Module):
    def __init__(self, sizes: dict[str, Any]) -> None:
        super().__init__()
        layers, channels = [normed_conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
        for stage, count in enumerate(sizes["BLOCKS"]):
            for i in range(count):
                layers.append(Bottleneck(channels, 64 << stage, 2 if stage > 0 and i == 0 else 1))
                channels = 256 << stage
        self.layers, self.out = nn.Sequential(*layers), nn.Linear(channels, 1000)

    def forward(self, x: Tensor, wanted: Tensor) -> Tensor:
        return F.cross_entropy(self.out(self.layers(x).mean((2, 3))), wanted)


def workload(name: str, batch: int, sizes: dict[str, Any]) -> tuple[nn.Module, torch.optim.Optimizer, list[Tensor]]:
    if name == "gpt2":
        model = Gpt2(sizes)
        words = (sizes["WORDS"] ** torch.rand(2, batch, sizes["T"])).long() - 1
        return model, torch.optim.Adam(model.parameters(), 1e-3, fused=True), [part.clone() for part in words]
    model = ResNet(sizes).to(memory_format=torch.channels_last)
    images = torch.randn(batch, 3, sizes["SIDE"], sizes["SIDE"]).contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=True)
    return model, optimizer, [images, torch.randint(10, [batch])]


def main(name: str, batch: int, sizes: dict[str, Any], seconds: float, device: str) -> dict[str, Any]:
    if device == "cuda" and not torch.cuda.is_available():
        return {"skipped": "PyTorch sees no GPU"}
    torch.backends.cudnn.benchmark = True
    with torch.device(device):
        model, optimizer, inputs = workload(name, batch, sizes)
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)

    def run(steps: int) -> tuple[float, float]:
        start = time.perf_counter()
        for _ in range(steps):
            torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16):
                loss = compiled(*inputs)
            loss.backward()
            optimizer.step()
        last = loss.item()  # which waits for the stream
        return (time.perf_counter() - start) / steps, last

    runs = [run(WARM_UP_STEPS)]
    while len(runs) < 2 or STEPS_AT_ONCE * sum(step for step, _ in runs[1:]) < seconds:
        runs.append(run(STEPS_AT_ONCE))
    return {
        "step_ms": 1e3 * statistics.median(step for step, _ in runs[1:]),
        "loss": runs[-1][1],
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "skipped_graphs": counters["inductor"]["cudagraph_skips"] if device == "cuda" else 0,
        "version": torch.__version__,
    }


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
