"""An application of the first release's Python package."""

import numpy as np

import lockstep


def show(results):
    for name, values in results.items():
        print(name, np.asarray(values).tolist())


x = np.array([[1, 2], [2, 1], [0, 3]], np.float32)
y = np.array([1, 0, 1], np.int32)

model = lockstep.load("model.mir", replicas=2, seed=1, define={"WIDTH": 4})
model.load_weights("weights.safetensors")
show(model.evaluate("rows.csv"))
show(model.predict(x, as_labels="label"))
show(model.train(x, y, lr=0.05))
show(model.steps["predict"].per_replica([(x[:1],), (x[1:],)])[1])
show(model.fit({"x": x, "y": y}, validation_data=(x, y), epochs=2, batch=2, schedule={"lr": "0.1,0.01"}))
model.variables["out.b"] = np.zeros(2, np.float32)
show({name: model.variables[name] for name in ["out.b", "adam.t"]})
model.save_weights("saved.safetensors")

layouts = lockstep.loads(
    "step s(a: ragged i32[batch, 2], b: sparse f32[batch, 3]) { n = lengths(a); d = to_dense(b); return n, d }",
    mode="interpreted",
)
show(layouts.s([[1, 2], [3]], lockstep.Sparse([1.0, 2.0], [0, 2], [0, 1, 2], 3)))

try:
    lockstep.loads("step")
except lockstep.Invalid as error:
    print("refused", isinstance(error, lockstep.Error))
