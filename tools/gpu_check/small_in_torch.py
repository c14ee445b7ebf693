"""Prints the median milliseconds of a benchmark's step in eager PyTorch: small_in_torch.py NAME BATCH [DEVICE].

As in Lockstep, a step is in f32 without TF32, takes its inputs from the host, and gives its loss back."""

from __future__ import annotations

import statistics
import sys
import time
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def dense(*widths: int) -> list[nn.Module]:
    return [layer for a, b in zip(widths, widths[1:]) for layer in (nn.Linear(a, b), nn.ReLU())]


def normed(before: int, after: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after))


class Residual(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = normed(before, after, stride), normed(after, after, 1)
        self.skip = nn.Conv2d(before, after, 1, stride, bias=False) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.skip(x) + self.second(F.relu(self.first(x))))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        gelu = partial(F.gelu, approximate="tanh")
        self.words, self.positions = nn.Embedding(256, 128), nn.Parameter(0.02 * torch.randn(128, 128))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(128, 4, 512, 0.0, gelu, batch_first=True, norm_first=True) for _ in range(4)
        )
        self.head = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 256))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(128))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.positions
        for block in self.blocks:
            x = block(x, self.mask, is_causal=True)
        return self.head(x)


class Translator(nn.Module):
    """A row is 16 source words, then the 10 target words that the decoder reads."""

    def __init__(self) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(9414, 256), nn.Embedding(4935, 256)
        self.encoder, self.decoder = nn.GRU(256, 1024, batch_first=True), nn.GRUCell(1280, 1024)
        self.keys, self.query, self.score, self.out = (nn.Linear(1024, n) for n in (1024, 1024, 1, 4935))

    def forward(self, rows: Tensor) -> Tensor:
        encoded, last = self.encoder(self.source(rows[:, :16]))
        keys, states = self.keys(encoded), [last[0]]
        for word in self.target(rows[:, 16:]).unbind(1):
            shares = self.score(torch.tanh(keys + self.query(states[-1])[:, None])).softmax(1)
            states.append(self.decoder(torch.cat([(shares * encoded).sum(1), word], 1), states[-1]))
        return self.out(torch.stack(states[1:], 1))


def workload(name: str, rows: int) -> tuple[nn.Module, Tensor, Tensor]:
    classes = torch.randint(10, [rows])
    if name == "mlp_bn":
        layers = [*dense(100, 256, 256, 256), nn.BatchNorm1d(256), nn.Linear(256, 16)]
        return nn.Sequential(*layers), torch.randn(rows, 100), torch.randn(rows, 16)
    if name == "mlp_wide":
        return nn.Sequential(*dense(784, 1024, 1024), nn.Linear(1024, 10)), torch.randn(rows, 784), classes
    if name == "mnist_cnn":
        layers = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)]
        layers += [nn.Flatten(), *dense(9216, 128), nn.Dropout(0.5), nn.Linear(128, 10)]
        return nn.Sequential(*layers), torch.randn(rows, 1, 28, 28), classes
    if name == "resnet8":
        layers = [normed(3, 16, 1), nn.ReLU(), Residual(16, 16, 1), Residual(16, 32, 2), Residual(32, 64, 2)]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)]
        return nn.Sequential(*layers), torch.randn(rows, 3, 32, 32), classes
    if name == "gpt":
        return Transformer(), torch.randint(256, [rows, 128]), torch.randint(256, [rows, 128])
    if name == "nmt":
        return Translator(), torch.randint(4935, [rows, 26]), torch.randint(4935, [rows, 10])
    raise SystemExit(f"there is no benchmark {name}")


def optimizer_for(name: str, model: nn.Module) -> torch.optim.Optimizer:
    if name in ("mlp_bn", "resnet8"):
        return torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, foreach=True)
    if name == "mnist_cnn":
        return torch.optim.RMSprop(model.parameters(), 1e-3, foreach=True)
    return torch.optim.Adam(model.parameters(), 1e-3, fused=True)


def main(name: str, rows: str, device: str = "cuda") -> None:
    if device == "cuda" and not torch.cuda.is_available():
        print("skipped (sees no GPU)")
        return
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    model, x, y = workload(name, int(rows))
    optimizer = optimizer_for(name, model.to(device))

    def step() -> float:
        start = time.perf_counter()
        got, wanted = model(x.to(device)), y.to(device)
        if wanted.is_floating_point():
            loss = F.mse_loss(got, wanted)
        else:
            loss = F.cross_entropy(got.flatten(0, -2), wanted.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        return time.perf_counter() - start

    times = [step() for _ in range(3)][-1:]
    while sum(times) < 0.5:
        times.append(step())
    print(f"{1e3 * statistics.median(times):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
