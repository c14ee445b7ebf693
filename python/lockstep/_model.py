"""Models, their steps and their variables."""

from __future__ import annotations

import json
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import byref, c_int, c_void_p
from typing import Any, TypeVar, Union

from . import _library as c
from ._errors import Invalid, Misuse, Unavailable
from ._events import Callback, History, Listener, observer
from ._interrupts import InterruptWatch, caught_in
from ._sources import Batches, Inputs, Path, Rows, Signature, Stream, is_stream, output_names
from ._tensors import Array, Data, numbers, series, tensors, view

_T = TypeVar("_T")
Weights = Union[Path, Sequence[Path]]


def load(path: Path, *, weights: Weights | None = None, exact: bool | None = None, **options: object) -> Model:
    """Opens a `.mir` file or an exported bundle. The options are lks_model_open's, such as `replicas=2`.

    With `exact`, results have the same bits on any replicas, threads, workers and CPU. A bundle remembers it.
    """
    handle = c_void_p()
    c.model_open(c.c_text(path), c.c_options({**options, "exact": exact}), byref(handle))
    return Model(handle, os.fspath(path), weights)


def loads(
    text: str, *, path: Path | None = None, weights: Weights | None = None, exact: bool | None = None, **options: object
) -> Model:
    """The same from a program's text. `path` names it in errors, and locates its imports."""
    handle = c_void_p()
    given = c.c_options({**options, "exact": exact})
    c.model_open_text(c.c_text(text), None if path is None else c.c_text(path), given, byref(handle))
    return Model(handle, "text" if path is None else os.fspath(path), weights)


def import_model(source: Path, folder: Path, **options: object) -> str:
    """Writes an ONNX file or a Hugging Face folder as a `.mir` file and its weights, and says what it wrote."""
    return c.take_text(c.import_model, c.c_text(source), c.c_text(folder), c.c_options(options))


class Model:
    """A program with its variables and devices, from `load` or `loads`. Each step is a method.

    Threads may share a model, and take turns.
    """

    def __init__(self, handle: c_void_p, name: str, weights: Weights | None) -> None:
        self._handle, self._name = handle, name
        self._close = weakref.finalize(self, c.model_close, handle)
        self._close.atexit = False  # a daemon thread may still be in a step
        self._lock = threading.RLock()
        self._cancelling = threading.RLock()
        self._running_in = 0  # the process whose thread is in the library
        self._listener = Listener()
        c.model_observe(handle, observer, self._listener.context)
        workers = c_int()
        self.worker: int = c.model_worker(handle, workers)  # this process's number in its job, from 0
        self.workers: int = workers.value
        self._signatures = c.read_steps(handle, Signature, signatures=True)
        if weights is not None:
            self.load_weights(weights)

    def __repr__(self) -> str:
        return f"<lockstep.Model {self._name}: {', '.join(self._signatures)}>"

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise Misuse("a model can't be copied or pickled: save its weights, and load it again")

    def __getattr__(self, name: str) -> Step:
        signatures = self.__dict__.get("_signatures", {})
        if name not in signatures:
            raise AttributeError(f"the model has no step '{name}'; its steps are: {', '.join(signatures)}")
        return Step(self, signatures[name])

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._signatures})

    @property
    def steps(self) -> dict[str, Step]:
        """Every step by name, those called `evaluate` and `predict` too."""
        return {name: Step(self, signature) for name, signature in self._signatures.items()}

    @property
    def variables(self) -> Variables:
        """Every variable by its full name."""
        return Variables(self)

    def fit(
        self,
        data: Rows | Batches,
        *,
        validation_data: Rows | None = None,
        inputs: Mapping[str, Any] | None = None,
        callbacks: Sequence[Callback] = (),
        step: str | None = None,
        **options: object,
    ) -> History:
        """Trains, and returns each metric's value in each epoch.

        `inputs` are the same in every step, as a learning rate is. The options are lks_model_train's, such as `epochs`,
        `batch` and `checkpoint`.
        """
        signature = self._find(step, "train")
        history, result = Data(), History()

        def train() -> None:
            rows = None if is_stream(data) else signature.fill(self._handle, data, inputs)
            validation = None
            if validation_data is not None:
                validation = self._signatures.get("evaluate", signature).fill(self._handle, validation_data)
            plan = c.c_options({**options, "step": signature.name, "validation_events": True})
            rest = validation and validation.handle, plan, history.handle
            self._listener.callbacks, self._listener.best_epoch = list(callbacks), None
            if rows:
                c.model_train(self._handle, rows.handle, *rest)
            else:
                stream = Stream(data, signature, inputs or {}, self._listener)  # type: ignore[arg-type]
                with caught_in(Stream.answer.__code__, self._listener.keep):
                    c.model_train_from(self._handle, c.Supplier(stream.answer), None, *rest)
            result.best_epoch = self._listener.best_epoch

        self._run(train)
        result.update(series(history.handle))
        return result

    def evaluate(
        self, data: Rows, *, inputs: Mapping[str, Any] | None = None, step: str | None = None, **options: object
    ) -> dict[str, float]:
        """Runs the step `evaluate` over the rows in batches, and returns its metrics."""
        metrics = self._run_batches(c.model_evaluate, self._find(step, "evaluate"), data, inputs, options)
        return numbers(metrics.handle)

    def predict(
        self, data: Rows, *, inputs: Mapping[str, Any] | None = None, step: str | None = None, **options: object
    ) -> dict[str, Array]:
        """Runs the step `predict` over the rows in batches, and returns each output that has a row for each.

        With the option `output`, they go to that file instead.
        """
        return self._run_batches(c.model_predict, self._find(step, "predict"), data, inputs, options).arrays()

    def load_weights(self, path: Weights, **options: object) -> None:
        """Sets the variables from a file, a checkpoint, a folder's newest checkpoint, or a list of those.

        Unless `partial=True`, only an optimizer's state may be absent.
        """
        paths = [path] if isinstance(path, (str, bytes, os.PathLike)) else list(path)
        if not paths:
            raise Misuse("the list of weights is empty")
        self._use(lambda: c.model_load(self._handle, c.c_text(paths[0]), c.c_options({"also": paths[1:], **options})))

    def save_weights(self, path: Path, **options: object) -> None:
        """Writes every variable, as safetensors unless `path` ends in .npz."""
        self._use(lambda: c.model_save(self._handle, c.c_text(path), c.c_options(options)))

    def check(self) -> None:
        """Types, places and differentiates every step, without generating code."""
        self._run(lambda: c.model_check(self._handle))

    def describe(self) -> dict[str, Any]:
        """The variables and the steps, as `lockstep summary --json` gives them."""
        return dict(json.loads(self._run(lambda: c.take_text(c.model_describe, self._handle, None))))

    def export(self, folder: Path, **options: object) -> None:
        """Writes a bundle that runs without a compiler, or one step as ONNX if the path ends in .onnx."""
        self._run(lambda: c.model_export(self._handle, c.c_text(folder), c.c_options(options)))

    def write_trace(self, path: Path) -> None:
        """Writes the timeline of a model that was loaded with `trace=True`."""
        self._run(lambda: c.model_write_trace(self._handle, c.c_text(path), None))

    def cancel(self) -> None:
        """Makes the call that another thread is in, if any, raise Cancelled."""
        with self._cancelling:
            if self._running_in:
                c.model_cancel(self._handle)

    def close(self) -> None:
        """Frees the model now, rather than with its last reference. Arrays that it gave stay valid."""
        self._acquire()
        try:
            if self._running_in:
                raise Misuse("a callback can't close the model that is training")
            self._close()
        finally:
            self._lock.release()

    def _find(self, name: str | None, default: str) -> Signature:
        if name is None and len(self._signatures) == 1:
            (name,) = self._signatures
        name = default if name is None else name
        if name not in self._signatures:
            raise Invalid(f"{self._name} has no step '{name}'; its steps are: {', '.join(self._signatures)}")
        return self._signatures[name]

    def _run_batches(
        self,
        function: Any,
        signature: Signature,
        data: Rows,
        more: Mapping[str, Any] | None,
        options: dict[str, object],
    ) -> Data:
        results = Data()
        kept = None if options.get("output") else results.handle

        def run_batches() -> None:
            rows = signature.fill(self._handle, data, more)
            function(self._handle, rows.handle, c.c_options({**options, "step": signature.name}), kept)

        self._run(run_batches)
        return results

    def _acquire(self) -> None:
        if self._running_in and self._running_in != os.getpid():
            raise Unavailable("the model was in use when this process was forked: load it again")
        self._lock.acquire()

    def _use(self, action: Callable[[], _T]) -> _T:
        """For what a callback may do too."""
        self._acquire()
        try:
            if self._running_in and not self._listener.in_callback:
                raise Misuse("a source of batches, or a signal handler, can't use the model that is running")
            return self._from_callback(action) if self._running_in else self._run(action)
        finally:
            self._lock.release()

    def _from_callback(self, action: Callable[[], _T]) -> _T:
        """The listener is busy with the callback, so another hears the notes."""
        listener = Listener()
        try:
            c.model_observe(self._handle, observer, listener.context)
            return action()
        finally:
            c.model_observe(self._handle, observer, self._listener.context)
            listener.finish()

    def _run(self, action: Callable[[], _T]) -> _T:
        """Runs `action` alone in the library, where Ctrl-C and `cancel` reach it."""
        self._acquire()
        try:
            if self._running_in:
                raise Misuse("the model is running: a callback may only read, set, load and save its variables")
            if not self._close.alive:
                raise Misuse("the model is closed")
            return self._watched(action)
        finally:
            self._lock.release()

    def _watched(self, action: Callable[[], _T]) -> _T:
        listener = self._listener
        watch = listener.watch = InterruptWatch(self.cancel)
        try:
            c.model_uncancel(self._handle)
            self._running_in = os.getpid()
            watch.start()
            return action()
        finally:
            with self._cancelling:
                self._running_in = 0
            watch.stop()
            listener.finish()


class Step:
    """A step of a model. Calling it runs it once, on all the rows given, and returns its outputs by name."""

    def __init__(self, model: Model, signature: Signature) -> None:
        self._model, self._signature = model, signature

    def __repr__(self) -> str:
        return f"<lockstep.Step {self._signature.name}({', '.join(self._signature.inputs)})>"

    def __call__(self, /, *positional: Any, **named: Any) -> dict[str, Array]:
        inputs = self._signature.name_inputs(positional)
        for name in named.keys() & inputs.keys():
            raise Misuse(f"step '{self._signature.name}' was given '{name}' twice")
        return self.into({}, {**inputs, **named})

    def into(self, outputs: Mapping[str, Array], inputs: Inputs) -> dict[str, Array]:
        """Calls the step, and has it write the named outputs straight into these arrays."""
        handle, signature = self._model._handle, self._signature
        results = Data()
        for name, array in outputs.items():
            if name not in self._output_names(inputs):
                raise Misuse(f"step '{signature.name}' has no output '{name}'")
            results.put_output(name, array)

        def call() -> None:
            given = signature.fill(handle, inputs)
            c.model_call(handle, signature.c_name, given.handle, results.handle)

        self._model._run(call)
        return {**results.arrays(), **outputs}

    def _output_names(self, inputs: Inputs) -> list[str]:
        """They are known only once the dimensions are bound."""
        signature = self._signature
        if signature.outputs is None:
            self.prepare(inputs, compile=False)
            outputs = self._model._run(lambda: c.read_steps(self._model._handle, output_names))
            signature.outputs = outputs[signature.name]
        return signature.outputs

    def per_replica(self, inputs: Sequence[Inputs | None]) -> list[dict[str, Array]]:
        """Calls the step with each replica's own rows, or None for none, and returns each replica's own results."""
        handle, signature = self._model._handle, self._signature
        results = [Data() for _ in inputs]
        sets = c_void_p * len(inputs)

        def call() -> None:
            given = [None if each is None else signature.fill(handle, each) for each in inputs]
            feeds = sets(*(data.handle if data else c_void_p() for data in given))
            c.model_call_replicas(handle, signature.c_name, len(inputs), feeds, sets(*(r.handle for r in results)))

        self._model._run(call)
        return [result.arrays() for result in results]

    def prepare(self, inputs: Inputs = (), **options: object) -> None:
        """Binds named dimensions from `inputs` and compiles, for up to `batch` rows, without running the step."""
        handle, signature = self._model._handle, self._signature

        def prepare() -> None:
            given = signature.fill(handle, inputs)
            c.model_prepare(handle, signature.c_name, given.handle, c.c_options(options))

        self._model._run(prepare)

    def emit(self, stage: str, **options: object) -> str:
        """The step as text at a stage of compilation, such as "ir", "fused" or "asm"."""
        arguments = self._model._handle, self._signature.c_name, c.c_text(stage), c.c_options(options)
        return self._model._run(lambda: c.take_text(c.model_emit, *arguments))


class Variables(Mapping[str, Array]):
    """A model's variables. Reading one gives a read-only copy, and assigning copies into the model."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"<lockstep.Variables {', '.join(self)}>"

    def _read(self, take: Callable[[Iterator[tuple[str, c.CTensor]]], _T]) -> _T:
        def read() -> _T:
            variables = c_void_p()
            c.model_get(self._model._handle, byref(variables))
            return take(tensors(variables))

        return self._model._use(read)

    def __iter__(self) -> Iterator[str]:
        return iter(self._read(lambda found: [name for name, _ in found]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(name == other for other in self)

    def __getitem__(self, name: str) -> Array:
        for copy in self._read(lambda found: [view(tensor).copy() for other, tensor in found if other == name]):
            copy.flags.writeable = False  # writing to it would not reach the model
            return copy
        raise KeyError(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, values: Mapping[str, Any], *, partial: bool = False) -> None:
        """Sets all of these variables, or none. `partial` skips those that don't fit, with a Note."""
        data = Data()
        for name, value in values.items():
            data.put(name, value)
        self._model._use(lambda: c.model_set(self._model._handle, data.handle, c.c_options({"partial": partial})))
