"""Calling steps: the kinds of inputs and outputs, variables and errors."""

import gc
import importlib
import pickle
import tempfile
import unittest
import warnings
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import lockstep

DOUBLE = "step double(x: f32[batch, 2], k: f32 = 2) { y = x * k; total = sum(y); return y, total }"
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def interpreted(text, **options):
    return lockstep.loads(text, mode="interpreted", **options)


def optional(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        raise unittest.SkipTest(f"needs {name}") from None


class Foreign:
    """An array that shows itself through DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Exact(unittest.TestCase):
    def test_replicas_change_no_bit(self):
        x = np.random.default_rng(0).normal(size=(101, 2)).astype(np.float32)
        models = [lockstep.loads(DOUBLE, exact=True, replicas=replicas) for replicas in (1, 3, 7)]
        self.assertEqual(len({model.double(x)["total"].tobytes() for model in models}), 1)
        self.assertTrue(models[0].describe()["exact"])
        with self.assertRaisesRegex(lockstep.Misuse, "needs compiled code"):
            interpreted(DOUBLE, exact=True)


class Dense(unittest.TestCase):
    def test_inputs_go_by_position_or_by_name(self):
        for replicas in (1, 2):
            model = lockstep.loads(DOUBLE, replicas=replicas)
            self.assertEqual(model.describe()["replicas"], replicas)
            assert_array_equal(model.double(X)["y"], 2 * X)
            self.assertEqual(model.double(X, 3)["total"], 45)
            self.assertEqual(model.steps["double"](k=0.5, x=X)["total"], 7.5)

    def test_any_layout_or_type_that_fits_is_taken(self):
        model = interpreted(DOUBLE)
        unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(3, 2)
        forms = [X.tolist(), np.asfortranarray(X), X.repeat(2, 1)[:, ::2], unaligned, Foreign(X)]
        for x in forms + [X.astype(dtype) for dtype in ("f8", ">f4", "f2", "i2", "u8")]:
            assert_array_equal(model.double(x)["y"], 2 * X)

    def test_results_outlive_later_calls_and_the_model(self):
        with interpreted(DOUBLE) as model:
            first = model.double(X)["y"][1:]
            model.double(-X)
        gc.collect()
        assert_array_equal(first, 2 * X[1:])
        self.assertFalse(first.base.flags.owndata)
        self.assertRaisesRegex(lockstep.Misuse, "closed", model.double, X)

    def test_results_go_into_the_callers_arrays(self):
        model, y = lockstep.loads(DOUBLE), np.zeros_like(X)
        results = model.double.into({"y": y}, {"x": X})
        self.assertIs(results["y"], y)
        assert_array_equal(y, 2 * X)
        self.assertEqual(results["total"], 30)
        self.assertRaisesRegex(lockstep.Misuse, "contiguous", model.double.into, {"y": y[::-1]}, (X,))
        self.assertRaisesRegex(lockstep.Misuse, "no output 'z'", model.double.into, {"z": y}, (X,))
        self.assertRaisesRegex(lockstep.Invalid, "the result 'y'", model.double.into, {"y": y[:2]}, (X,))

    def test_each_replica_has_its_own_rows(self):
        model = lockstep.loads(DOUBLE, replicas=3)
        results = model.double.per_replica([{"x": X[:1]}, None, (X[1:],)])
        self.assertEqual([each["y"].tolist() for each in results], [[[0, 2]], [], [[4, 6], [8, 10]]])
        self.assertEqual([each["total"] for each in results], [30, 30, 30])

    def test_every_element_type_comes_back(self):
        types = {"bool": "?", "u8": "u1", "i32": "i4", "i64": "i8", "f16": "f2", "f64": "f8"}
        for name, dtype in types.items():
            y = interpreted(f"step s(x: {name}[batch]) {{ y = x[::-1]; return y }}").s(np.array([1, 0], dtype))["y"]
            self.assertEqual((y.dtype, y.tolist()), (np.dtype(dtype), [0, 1]))
        y = interpreted("step s(x: f32[2]) { y = bf16(x); return y }").s([1.5, -257])["y"]
        assert_array_equal(y.astype(np.float32), [1.5, -256])

    def test_a_dimension_is_bound_by_the_call_alone(self):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            model = interpreted("step s(x: f32[batch, T]) { y = x[:, 20]; return y }")
            self.assertEqual(model.s([range(30)])["y"].tolist(), [20])

    def check_arrays_of(self, convert, to_bfloat16):
        model = interpreted(DOUBLE)
        for x in (convert(X), convert(X.T.copy()).T, to_bfloat16(convert(X))):
            assert_array_equal(model.double(x)["y"], 2 * X)

    def test_jax(self):
        jnp = optional("jax.numpy")
        self.check_arrays_of(jnp.asarray, lambda x: x.astype(jnp.bfloat16))

    def test_torch(self):
        torch = optional("torch")
        self.check_arrays_of(torch.from_numpy, torch.Tensor.bfloat16)
        with self.assertRaisesRegex(lockstep.Invalid, "detach"):
            interpreted(DOUBLE).double(torch.ones(3, 2, requires_grad=True))


class OtherLayouts(unittest.TestCase):
    RAGGED = "step s(x: ragged i32[batch, 3]) { n = lengths(x); y = x + 0; return y, n }"
    SPARSE = "step s(x: sparse f32[batch, 3]) { y = to_dense(x); return y }"
    MATRIX = [[0, 1.5, 0], [0, 0, 0], [2, 0, 3]]

    def test_ragged(self):
        model = interpreted(self.RAGGED)
        for x in ([[1, 2], [], [3]], [np.array([1, 2]), (), [3]], lockstep.Ragged([9, 1, 2, 3], [1, 3, 3, 4])):
            self.assertEqual(model.s(x)["y"].tolist(), [[1, 2, 0], [0, 0, 0], [3, 0, 0]])
        self.assertEqual(model.s([[1, 2], [3, 4]])["n"].tolist(), [2, 2])
        self.assertEqual(model.s([[], []])["n"].tolist(), [0, 0])
        self.assertRaisesRegex(lockstep.Invalid, "capacity is 3", model.s, [[1, 2, 3, 4]])
        self.assertRaisesRegex(lockstep.Invalid, "list of rows", model.s, [1, 2])

    def test_offsets_may_not_leave_the_values(self):
        for offsets in ([0, 3], [0, 9, 2], [-1, 1], [], [0.5, 1]):
            self.assertRaises(lockstep.Invalid, interpreted(self.RAGGED).s, lockstep.Ragged([1, 2], offsets))
            self.assertRaises(lockstep.Invalid, interpreted(self.SPARSE).s, lockstep.Sparse([1, 2], [0, 1], offsets, 3))

    def test_sparse(self):
        model = interpreted(self.SPARSE)
        for x in (self.MATRIX, lockstep.Sparse([1.5, 2, 3], [1, 0, 2], [0, 1, 1, 3], width=3)):
            assert_array_equal(model.s(x)["y"], self.MATRIX)
        assert_array_equal(model.s([[0.0, 0, 0]])["y"], [[0, 0, 0]])
        for columns, message in (([3], "column 3"), ([2**32], "fit int32"), ([], "a column for each")):
            self.assertRaisesRegex(lockstep.Invalid, message, model.s, lockstep.Sparse([1], columns, [0, 1], 3))

    def test_scipy(self):
        sparse = optional("scipy.sparse")
        for form in (sparse.csr_matrix, sparse.coo_array, sparse.csc_array):
            assert_array_equal(interpreted(self.SPARSE).s(form(np.array(self.MATRIX)))["y"], self.MATRIX)

    def test_a_prompt_and_its_answer(self):
        with tempfile.TemporaryDirectory() as folder:
            tokenizer = '{"model": {"vocab": {"a": 0, "é": 1}, "merges": []}, "decoder": {"type": "Fuse"}}'
            Path(folder, "t.json").write_text(tokenizer, encoding="utf-8")
            text = """step swap(prompt: str[batch]) {
                        ids = tokenize(prompt, "t.json", 4)
                        answer = detokenize(1 - ids, "t.json", lengths(ids))
                        return answer
                      }"""
            model = interpreted(text, path=Path(folder, "m.mir"))
            self.assertEqual(model.swap(prompt="aaé")["answer"].tolist(), ["ééa"])
            self.assertEqual(model.swap(["é", ""])["answer"].tolist(), ["a", ""])
            self.assertEqual(model.swap([[0, 1]])["answer"].tolist(), ["éa"])

    def test_strings(self):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "words.txt").write_text("a\nnaïve\n", encoding="utf-8")
            text = """step one(s: str[batch]) { ids = lookup(s, "words.txt"); return ids }
                      step many(s: ragged str[batch, 2]) { ids = lookup(s, "words.txt"); return ids }"""
            model = interpreted(text, path=Path(folder, "m.mir"))
            words = ["naïve", "", "a"]
            for s in (words, np.array(words), np.array(words, object), [word.encode() for word in words]):
                self.assertEqual(model.one(s)["ids"].tolist(), [1, 2, 0])
            self.assertEqual(model.many([["b", "naïve"], []])["ids"].tolist(), [[2, 1], [0, 0]])
            self.assertEqual(model.many([[]])["ids"].tolist(), [[0, 0]])
            self.assertRaisesRegex(lockstep.Invalid, "NUL", model.one, ["a\0b"])
            self.assertRaisesRegex(lockstep.Invalid, "None", model.one, ["a", None])
            self.assertRaisesRegex(lockstep.Invalid, "list of rows", model.many, ["a b"])


class Variables(unittest.TestCase):
    TEXT = "const N = 2\nparam w: f32[N] = 1\nstate n = 0\nstep s() { n := n + 1; y = w * f32(n); return y }"

    def test_reading_copies_and_assigning_reaches_the_step(self):
        model = lockstep.loads(self.TEXT, replicas=2, define={"N": 3})
        before = dict(model.variables)
        model.variables["w"] = [1, 2, 3]
        self.assertEqual(model.s()["y"].tolist(), [1, 2, 3])
        self.assertEqual((before["w"].tolist(), before["n"], model.variables["n"]), ([1, 1, 1], 0, 1))
        self.assertRaises(ValueError, before["w"].fill, 0)
        self.assertRaises(KeyError, model.variables.__getitem__, "v")

    def test_an_update_is_whole_or_nothing(self):
        model = interpreted(self.TEXT)
        self.assertRaisesRegex(lockstep.Invalid, "no variable 'v'", model.variables.update, {"n": 5, "v": 1})
        self.assertEqual(model.variables["n"], 0)
        with self.assertWarnsRegex(lockstep.Note, "skipped a weight") as caught:
            model.variables.update({"n": 5, "v": 1}, partial=True)
        self.assertEqual((model.variables["n"], caught.filename), (5, __file__))

    def test_files_of_weights_must_set_every_param_together(self):
        text = "param a = 100.0\nparam b = 200.0\nstep s() { y = a + b; return y }"
        with tempfile.TemporaryDirectory() as folder:
            a, b = Path(folder, "a.npz"), Path(folder, "b.npz")
            np.savez(a, a=1.0)
            np.savez(b, b=2.0)
            self.assertEqual(interpreted(text, weights=[a, b]).s()["y"], 3)
            model = interpreted(text)
            self.assertRaisesRegex(lockstep.Invalid, "variables: b", model.load_weights, a)
            with self.assertWarnsRegex(lockstep.Note, "do not set 'b'"):
                model.load_weights(a, partial=True)
            self.assertEqual(model.s()["y"], 201)
            self.assertRaisesRegex(lockstep.Invalid, "trained weights", model.save_weights, b)

    def test_numpy_sees_just_the_variables_beside_any_number_of_labels(self):
        text = "param w = [1.0, 2.0]\nstep predict(y: i32[batch]) { n = y; return n }"
        for count in 2, 9000:
            labels = [f"class é{number}" for number in range(count)]
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "w.npz")
                interpreted(text, labels={"y": labels}).save_weights(path)
                with np.load(path) as file:
                    self.assertEqual({name: file[name].tolist() for name in file}, {"w": [1, 2]})
                self.assertEqual(interpreted(text, weights=path).predict({"y": labels[-1:]})["n"], count - 1)

    def test_weights_go_through_a_file(self):
        with tempfile.TemporaryDirectory() as folder:
            model = interpreted(self.TEXT)
            model.s()
            model.save_weights(Path(folder, "w.safetensors"))
            self.assertEqual(interpreted(self.TEXT, weights=f"{folder}/w.safetensors").s()["y"].tolist(), [2, 2])


class Errors(unittest.TestCase):
    def test_each_status_has_its_exception(self):
        self.assertRaisesRegex(lockstep.Invalid, "m.mir:1", lockstep.loads, "step {", path="m.mir")
        self.assertRaisesRegex(lockstep.FileError, "absent.mir", lockstep.load, "absent.mir")
        self.assertRaisesRegex(lockstep.Misuse, "no option 'replica'", lockstep.loads, DOUBLE, replica=2)
        model = interpreted("step s(x: f32[2], i: i32) { y = x[i]; return y }")
        self.assertRaises(lockstep.Failed, model.s, [1, 2], 2)
        self.assertEqual(model.s([1, 2], 1)["y"], 2)

    def test_mistakes_in_a_call_are_named(self):
        model = interpreted(DOUBLE)
        self.assertRaisesRegex(AttributeError, "its steps are: double", getattr, model, "triple")
        self.assertRaisesRegex(lockstep.Misuse, "given 3 inputs", model.double, X, 1, 2)
        self.assertRaisesRegex(lockstep.Misuse, "'x' twice", model.double, X, x=X)
        self.assertRaisesRegex(lockstep.Invalid, "no input 'z'", model.double, X, z=1)
        self.assertRaisesRegex(lockstep.Invalid, "'x' .* is missing", model.double)
        self.assertRaisesRegex(lockstep.Invalid, "complex64", model.double, X.astype("c8"))
        self.assertRaisesRegex(lockstep.Invalid, "no rows", model.double, X[:0])
        self.assertRaisesRegex(lockstep.Misuse, "pickled", pickle.dumps, model)


class Inside(unittest.TestCase):
    def test_descriptions(self):
        model = lockstep.loads(DOUBLE, devices=["cpu:0", "cpu:1"])
        model.check()
        self.assertEqual((model.worker, model.workers), (0, 1))
        model.double.prepare(batch=3)
        self.assertEqual(model.describe()["steps"][0]["capacity"], 3)
        self.assertIn("all_reduce", model.double.emit("replicated"))
        self.assertEqual(lockstep.devices()["version"], lockstep.version())

    def test_a_trace(self):
        model = lockstep.loads(DOUBLE, trace=True)
        model.double(X)
        with tempfile.TemporaryDirectory() as folder:
            model.write_trace(Path(folder, "trace.json"))
            self.assertIn("double", Path(folder, "trace.json").read_text())

    def test_a_bundle(self):
        with tempfile.TemporaryDirectory() as folder:
            lockstep.loads(DOUBLE, threads=2).export(folder, name="net")
            assert_array_equal(lockstep.load(Path(folder, "libnet.so")).double(X)["y"], 2 * X)
