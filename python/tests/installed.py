"""What python/check-install runs in a fresh environment, from an empty folder."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import lockstep

Path("line.mir").write_text("""
import nn
import optim
step train(x: f32[batch, 1], y: f32[batch, 1]) {
  loss = mean((nn.dense(x, 1) - y) ** 2)
  optim.sgd(grads(loss), 0.3)
  return loss
}
""")
x = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
np.savez("rows.npz", x=x, y=2 * x + 1)

model = lockstep.load("line.mir", replicas=2)
history = model.fit((x, 2 * x + 1), epochs=30)
np.testing.assert_allclose([model.variables["dense.w"].item(), model.variables["dense.b"].item()], [2, 1], atol=1e-3)

command = [Path(sys.prefix, "bin", "lockstep"), "train", "line.mir", "--data", "rows.npz", "--epochs", "30"]
ran = subprocess.run([*command, "--replicas", "2", "--json"], capture_output=True, text=True)
assert ran.returncode == 0, ran.stderr
np.testing.assert_allclose(json.loads(ran.stdout)["history"]["loss"], history["loss"], rtol=1e-5)

package = Path(lockstep.__file__).resolve().parent
assert (package / "py.typed").exists()
maps = Path("/proc/self/maps").read_text().splitlines()
loaded = {Path(line.split(maxsplit=5)[5]) for line in maps if "/liblockstep" in line}
assert loaded == {package / "native/liblockstep.so", package / "native/liblockstep-llvm.so"}, loaded
