"""Loads a Keras 3 model's weights into keras_weights.mir, and compares the two models' predictions.

    pip install . keras jax
    KERAS_BACKEND=jax python examples/keras_weights.py

`weights_of` works for any model whose layers have the same names on both sides.
"""

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

import lockstep

# The shapes and the order of the gates are the same, so only the names change.
NAMES = {
    "kernel": "w",
    "recurrent_kernel": "u",
    "bias": "b",
    "embeddings": "table",
    "gamma": "gamma",
    "beta": "beta",
    "moving_mean": "mean",
    "moving_variance": "variance",
}


def weights_of(model: keras.Model) -> dict[str, np.ndarray]:
    return {f"{layer.name}.{NAMES[weight.name]}": weight.numpy() for layer in model.layers for weight in layer.weights}


def build() -> keras.Model:
    image, words = keras.Input((12, 12, 3)), keras.Input((None,), dtype="int32")
    seen = layers.Conv2D(8, 3, strides=2, padding="same", name="conv")(image)
    seen = layers.MaxPooling2D(2)(layers.ReLU()(layers.BatchNormalization(name="norm")(seen)))

    read = layers.Embedding(50, 16, name="embedding")(words)
    read = layers.GRU(12, return_sequences=True, name="gru")(read)
    read = layers.LSTM(10, name="lstm")(read)

    both = layers.Concatenate()([layers.Flatten()(seen), read])
    hidden = layers.LayerNormalization(name="layer_norm")(layers.Dense(20, "tanh", name="hidden")(both))
    return keras.Model([image, words], layers.Dense(5, name="out")(hidden))


def main() -> int:
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    theirs = build()
    # In place of training: a bias of 0 or a variance of 1 would hide a weight that went to the wrong place.
    theirs.set_weights([weight + random.uniform(-0.3, 0.3, weight.shape) for weight in theirs.get_weights()])
    image, words = random.normal(size=(37, 12, 12, 3)).astype("float32"), random.integers(0, 50, (37, 9), "int32")
    expected = theirs.predict([image, words], batch_size=37, verbose=0)

    ours = lockstep.load(Path(__file__).with_suffix(".mir"), replicas=2, dim={"T": 9})
    weights = weights_of(theirs)
    if missing := ours.variables.keys() - weights.keys():
        sys.exit(f"Keras has no weight for {', '.join(sorted(missing))}")
    ours.variables.update(weights)
    found = ours.predict((image, words))["logits"]

    difference = np.abs(found - expected).max()
    print(f"{len(weights)} weights; logits up to {np.abs(expected).max():.2f} differ by at most {difference:.1e}")
    return 0 if difference < 1e-5 else 1


if __name__ == "__main__":
    sys.exit(main())
