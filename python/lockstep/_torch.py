"""Models that come from PyTorch modules, and whose weights can go back."""

from __future__ import annotations

import pathlib
import tempfile
from collections.abc import Mapping
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from . import _library as c
from ._errors import Invalid, Unavailable
from ._model import Model, import_model
from ._torch_text import MODULES, Program, kind_of, type_of


def _variables_of(module: Any) -> dict[str, Any]:
    """Parameters and buffers. One that is tied has its first name."""
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


class TorchModel(Model):
    """A model from `from_torch`. `source` is its `.mir` text."""

    def __init__(self, module: Any, source: str, path: pathlib.Path, options: Mapping[str, object]) -> None:
        handle = c_void_p()
        c.model_open_text(c.c_text(source), c.c_text(path), c.c_options(options), byref(handle))
        super().__init__(handle, type(module).__name__, None)
        self._module, self.source = module, source
        tensors = _variables_of(module)
        self._names = [name for name in self.variables if name in tensors]
        self.variables.update({name: tensors[name].detach().cpu().contiguous() for name in self._names})

    def write_back(self, module: Any = None) -> None:
        """Copies the variables into the parameters and buffers of the module, or of another one like it."""
        import torch

        tensors = _variables_of(self._module if module is None else module)
        values = {name: self.variables[name] for name in self._names}
        for name, value in values.items():
            if name not in tensors or tensors[name].shape != value.shape:
                raise Invalid(f"the module has no parameter or buffer '{name}' of the shape {list(value.shape)}")
        with torch.no_grad():
            for name, value in values.items():
                tensors[name].copy_(torch.tensor(value.astype(np.float32) if value.dtype.name == "bfloat16" else value))


def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    loss: str | None = None,
    optimizer: str = "adam",
    optimizer_args: Mapping[str, object] | None = None,
    lr: float = 0.001,
    steps: str | None = None,
    batch_axis: int = 0,
    exact: bool | None = None,
    **options: object,
) -> TorchModel:
    """A model with the module's weights under the module's names, and the steps `train`, `evaluate` and `predict`.

    `steps` is `.mir` text that takes their place, and may call `forward(inputs..., training)`. The options are
    `load`'s.
    """
    try:
        from . import _torch_graphs as graphs
    except ImportError as error:
        raise Unavailable(f"from_torch needs the packages torch and onnxscript: {error}") from error

    example = graphs.Example(module, example_inputs, batch_axis)
    variables = {name: tensor for name, tensor in _variables_of(module).items() if type_of(tensor)}
    with tempfile.TemporaryDirectory() as temporary:
        folder, exported = pathlib.Path(temporary), {}
        for training, name in MODULES.items():
            exported[training] = graphs.export(module, variables, example, folder / f"{name}.onnx", training)
            used = exported[training].used
            kinds = {kind: [each for each in used if kind_of(variables[each]) == kind] for kind in ("param", "state")}
            import_model(folder / f"{name}.onnx", folder / name, keep_modes=True, **kinds)
            (folder / name / f"{name}.mir").rename(folder / f"{name}.mir")
        program = Program(example.inputs, example.rows, exported)
        source = program.forward(variables) + (steps or program.steps(loss, optimizer, optimizer_args or {}, lr))
        return TorchModel(module, source, folder / "model.mir", {**options, "exact": exact})
