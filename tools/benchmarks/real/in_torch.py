"""Serves a workload in PyTorch, `eager` or `compiled`. With `save`, writes its language model to a folder instead."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import peft
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from real import CONFIGS, NEW_TOKENS, WORKLOADS, Step, Workload, serve

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

Trainer = Callable[[Callable[..., Tensor], torch.optim.Optimizer], Step]


def language_model(workload: Workload) -> Any:
    dtype = torch.bfloat16 if "DTYPE" in workload.define else torch.float32
    config = transformers.AutoConfig.for_model(**CONFIGS[workload.model])
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def language_step(workload: Workload, trainer: Trainer) -> Step:
    model = language_model(workload)
    if "LORA" in workload.define:
        model = peft.get_peft_model(model, peft.LoraConfig(r=workload.define["LORA"]))

    def loss(ids: Tensor) -> Tensor:
        logits = model(ids[:, :-1], use_cache=False).logits
        return functional.cross_entropy(logits.flatten(0, 1).float(), ids[:, 1:].flatten())

    @torch.inference_mode()
    def generate(ids: Tensor) -> None:
        past = None
        for _ in range(NEW_TOKENS):
            output = model(ids, past_key_values=past, logits_to_keep=1)
            ids, past = output.logits.argmax(-1), output.past_key_values

    if workload.step == "generate":
        return generate
    return trainer(loss, torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 5e-5, fused=True))


def resnet_step(trainer: Trainer) -> Step:
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    model = transformers.ResNetForImageClassification(config).to(memory_format=torch.channels_last).train()
    return trainer(
        lambda images, labels: functional.cross_entropy(model(images.permute(0, 3, 1, 2)).logits, labels),
        torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True),
    )


def part_step(name: str, trainer: Trainer) -> Step:
    if name == "attention":
        layers = nn.ModuleList(nn.Linear(256, 256) for _ in range(3))

        def attend(x: Tensor) -> Tensor:
            q, k, v = (layer(x).unflatten(-1, (4, 64)).transpose(1, 2) for layer in layers)
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True).square().mean()

        return trainer(attend, torch.optim.SGD(layers.parameters(), 1e-3))
    if name == "embedding":
        table = nn.Embedding(1000000, 64, sparse=True)
        return trainer(lambda ids: table(ids).mean(1).square().mean(), torch.optim.Adagrad(table.parameters()))
    if name == "pool":
        gain = nn.Parameter(torch.ones(256))
        return trainer(
            lambda x: functional.max_pool2d((gain * x).permute(0, 3, 1, 2), 13, 1, 6).square().mean(),
            torch.optim.SGD([gain], 1e-3),
        )
    if name == "select":
        return lambda x: x.topk(5)
    network: Step = torch.inference_mode()(nn.Sequential(nn.Linear(2048, 4096), nn.ReLU(), nn.Linear(4096, 2048)))
    return network


def main() -> None:
    workload, way = WORKLOADS[sys.argv[1]], sys.argv[2]
    if way == "save":
        language_model(workload).save_pretrained(sys.argv[3])
        return
    libc = ctypes.CDLL(None)  # keeps freed memory, which spares a step its page faults
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    libc.mallopt(M_MMAP_MAX, 0)

    def trainer(loss: Callable[..., Tensor], optimizer: torch.optim.Optimizer) -> Step:
        measure = torch.compile(loss) if way == "compiled" else loss

        def train(*inputs: Tensor) -> None:
            with torch.autocast("cpu", enabled=workload.precision == "mixed_bf16"):
                value = measure(*inputs)
            value.backward()
            optimizer.step()
            optimizer.zero_grad()

        return train

    if workload.model in CONFIGS:
        step = language_step(workload, trainer)
    else:
        step = resnet_step(trainer) if workload.model == "resnet18" else part_step(workload.step, trainer)
    serve(
        workload,
        lambda *arrays: step(
            *(torch.from_numpy(x) if x.dtype.kind == "f" else torch.from_numpy(x).long() for x in arrays)
        ),
    )


if __name__ == "__main__":
    main()
