"""Published models through `lockstep import FOLDER`: outputs, a training step's gradients, and text."""

from __future__ import annotations

import json
from pathlib import Path

import hub_reference as reference
import numpy as np
import peft
import torch
import transformers
from common import ROOT, Run

import lockstep

MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "distilbert": "distilbert/distilbert-base-uncased",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "vit": "google/vit-base-patch16-224",
}
ILL_CONDITIONED = {"smollm2", "vit"}  # docs/hugging-face.md has the figures
TEXTS = ["The capital of France is", "A gripping, funny and deeply moving film, which I will see again", "Café 東京"]


def as_arguments(inputs: reference.Arrays, *left_out: str) -> reference.Arrays:
    arguments = {name: value for name, value in inputs.items() if not name.startswith(left_out)}
    if "input_ids_lengths" in arguments:
        arguments["input_ids"] = [row[:n] for row, n in zip(inputs["input_ids"], arguments.pop("input_ids_lengths"))]
    return arguments


def check_numbers(run: Run, case: str, source: Path, folder: Path) -> None:
    inputs, expected = reference.compute(source, 12)
    program = folder / ("model.mir" if case == "vit" else "ids.mir")
    for replicas in 1, 3:
        label = f"{case} on {replicas}"
        weights, dim = folder / "weights.safetensors", {} if case == "vit" else {"T": 12}
        with lockstep.load(program, weights=weights, replicas=replicas, define={"DROPOUT": "false"}, dim=dim) as model:
            ours = model.steps["predict"](**as_arguments(inputs, "label", "positive"))
            reference.compare_outputs(run, label, ours, expected, inputs)
            run.close(f"{label}: loss", model.train(**as_arguments(inputs))["loss"], expected["loss"])
            # After one step, Adam's first moment is a tenth of the gradient.
            moments = [name for name in model.variables if name.startswith("adamw.m.")]
            gradients = {name.replace("adamw.m.", "grad."): 10 * model.variables[name] for name in moments}
            reference.compare_gradients(run, label, gradients, expected, each=case not in ILL_CONDITIONED)


@torch.no_grad()
def check_text(run: Run, case: str, source: Path, folder: Path) -> None:
    net, tokenizer = reference.load(source), transformers.AutoTokenizer.from_pretrained(source)

    def call(step: str, *flags: str, program: str = "model.mir") -> reference.Arrays:
        weights = folder / "weights.safetensors"
        return json.loads(run.lockstep("run", folder / program, "--step", step, "--weights", weights, "--json", *flags))

    if net.can_generate():
        ours = call("generate", f"--input=prompt={json.dumps(TEXTS)}", "-D", "MAX_NEW_TOKENS=32", "-D", "LENGTH=16")
        for prompt, text in zip(TEXTS, ours["text"]):
            rows = tokenizer(prompt, return_tensors="pt")
            ids = net.generate(**rows, do_sample=False, max_new_tokens=32)[0, rows.input_ids.shape[1] :]
            run.expect(f"{case}: greedy text", text == tokenizer.decode(ids, skip_special_tokens=True), repr(text[:40]))
    elif case == "distilbert":
        rows = tokenizer("The capital of [MASK] is Paris.", return_tensors="pt")
        ids = torch.where(rows.input_ids == tokenizer.mask_token_id, net(**rows).logits.argmax(-1), rows.input_ids)
        ours = call("predict", "--input", "text=The capital of [MASK] is Paris.")
        run.expect(f"{case}: filled", ours["filled"] == tokenizer.batch_decode(ids, skip_special_tokens=True), ours)
    elif case == "reranker":
        pairs = f"--input=text={json.dumps(TEXTS)}", f"--input=pair={json.dumps(TEXTS[::-1])}"
        theirs = net(**tokenizer(TEXTS, TEXTS[::-1], padding=True, return_tensors="pt")).logits
        run.close(f"{case}: logits of pairs", call("predict", *pairs, program="pairs.mir")["logits"], theirs)
    else:
        rows = tokenizer(TEXTS, padding=True, return_tensors="pt")
        name, outputs = (
            ("embedding", reference.embed(net, source, rows)) if case == "minilm" else ("logits", net(**rows))
        )
        ours = call("predict", f"--input=text={json.dumps(TEXTS)}")
        run.close(f"{case}: {name} of texts", np.array(ours[name]), outputs[name])


@torch.no_grad()
def check_tutorial(run: Run, source: Path, folder: Path) -> None:
    """Tunes as docs/fine-tuning.md does, and gives the result back to transformers and peft."""
    files, model, tuned = ROOT / "examples/fine_tune", folder / "model.mir", run.fresh("tuned.safetensors")
    flags = ["-D", "LORA=8", "--replicas", 2, "--epochs", 20, "--input", "lr=0.002", "--save", tuned]
    run.lockstep("train", model, "--weights", folder / "weights.safetensors", "--data", files / "notes.txt", *flags)
    answers = run.lockstep("run", model, "--step", "generate", "--weights", tuned, "--input", files / "questions.jsonl")
    run.expect("tutorial: the answers are the notes'", "Marta Quill" in answers and "Admiral Biscuit" in answers)

    whole, adapter, text = run.fresh("whole"), run.fresh("adapter"), "Who keeps the lighthouse?"
    run.lockstep("export", model, "--weights", tuned, "--as", "hugging-face", "-o", whole)
    run.lockstep("export", model, "--weights", tuned, "-D", "LORA=8", "--as", "peft", "-o", adapter)
    ours = json.loads(
        run.lockstep("run", model, "--step=predict", "--weights", tuned, f"--input=text={text}", "--json")
    )
    rows = transformers.AutoTokenizer.from_pretrained(whole)(text, return_tensors="pt")
    merged = transformers.AutoModelForCausalLM.from_pretrained(whole)
    for label, net in ("merged", merged), ("adapter", peft.PeftModel.from_pretrained(reference.load(source), adapter)):
        run.close(f"tutorial: logits of the {label} folder", ours["logits"], net(**rows).logits[:, -1])


def check(run: Run) -> None:
    for case, name in MODELS.items():
        if not run.wants(case):
            continue
        source, folder = run.download(name), run.fresh("imported")
        run.lockstep("import", source, "-o", folder)
        check_numbers(run, case, source, folder)
        if case != "vit":
            check_text(run, case, source, folder)
    if run.wants("tutorial"):
        source, folder = run.download(MODELS["smollm2"]), run.fresh("imported")
        run.lockstep("import", source, "-o", folder)
        check_tutorial(run, source, folder)
