"""Trains a small CNN on shapes that it draws itself, and writes it as int8 TFLite and ONNX.

It needs the converters, not bittrue. In a virtual environment of its own:

    pip install tensorflow-cpu tf2onnx onnxruntime
    python examples/shapes/train.py
"""

import tempfile
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from keras import layers
from onnxruntime import quantization

HERE = Path(__file__).parent
SIZE = 16
EPOCHS = 12
KEPT = 40  # held-out samples that are written beside the models

# Whether a point is inside each shape, in coordinates that make its radius 1.
SHAPES = {
    "disc": lambda u, v: np.hypot(u, v) < 1,
    "ring": lambda u, v: abs(np.hypot(u, v) - 0.8) < 0.2,
    "triangle": lambda u, v: (v > -0.5) & (v < 1 - 3**0.5 * abs(u)),
    "cross": lambda u, v: (np.minimum(abs(u), abs(v)) < 0.22) & (np.maximum(abs(u), abs(v)) < 1),
    "bar": lambda u, v: (abs(u) < 1) & (abs(v) < 0.25),
}


def draw(random, count):
    """Noisy RGB images in [0, 1] of a shape at any place, size, angle and colour, and labels."""
    labels = np.arange(count) % len(SHAPES)
    tests = list(SHAPES.values())
    y, x = np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2
    images = []
    for label in labels:
        centre = complex(*random.uniform(-2, 2, 2))
        pose = random.uniform(4, 6.5) * np.exp(2j * np.pi * random.random())
        point = (x + 1j * y - centre) / pose
        inside = tests[label](point.real, point.imag)[..., None]
        image = np.where(inside, random.uniform(0.4, 1, 3), random.uniform(0, 0.35, 3))
        images.append(image + random.normal(0, 0.12, image.shape))
    return (np.rint(np.clip(images, 0, 1) * 255) / 255).astype(np.float32), labels


def train(images, labels):
    image = keras.Input((SIZE, SIZE, 3))
    x = layers.Conv2D(16, 3, padding="same", activation="relu", name="stem")(image)
    skip = layers.MaxPooling2D(name="pool")(x)
    x = layers.DepthwiseConv2D(3, padding="same", activation="relu", name="depthwise")(skip)
    x = layers.Conv2D(16, 1, name="pointwise")(x)
    x = layers.Add(name="residual")([skip, x])
    x = layers.Conv2D(32, 3, strides=2, padding="same", activation="relu", name="reduce")(x)
    x = layers.GlobalAveragePooling2D(name="mean")(x)
    x = layers.Dense(len(SHAPES), activation="softmax", name="classify")(x)
    model = keras.Model(image, x, name="shapes")
    batch = 32
    rate = keras.optimizers.schedules.CosineDecay(0.01, EPOCHS * len(images) // batch)
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    model.fit(images, labels, batch, EPOCHS, verbose=2)
    return model


def write_tflite(model, calibration, path):
    """NHWC, int8 from the input to the output."""
    single = keras.Input((SIZE, SIZE, 3), batch_size=1, name="image")
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(single, model(single)))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in calibration)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.feeds = ({"image": image[None]} for image in images.transpose(0, 3, 1, 2))

    def get_next(self):
        return next(self.feeds, None)


def write_onnx(model, calibration, path):
    """NCHW, int8 in QDQ form, with a float input and output."""
    with tempfile.TemporaryDirectory() as folder:
        unquantized = Path(folder, "float.onnx")
        tf2onnx.convert.from_function(
            tf.function(lambda image: {"scores": model(image)}),
            [tf.TensorSpec((1, SIZE, SIZE, 3), name="image")],
            opset=17,
            inputs_as_nchw=["image"],
            output_path=str(unquantized),
        )
        quantization.quant_pre_process(unquantized, unquantized, skip_symbolic_shape=True)
        quantization.quantize_static(unquantized, path, Calibration(calibration), per_channel=True)


def run_tflite(path, images):
    """The images as the model takes them, and its scores."""
    interpreter = tf.lite.Interpreter(str(path))
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    inputs = np.clip(np.rint(images / scale) + zero_point, -128, 127).astype(np.int8)
    scores = []
    for sample in inputs:
        interpreter.set_tensor(source["index"], sample[None])
        interpreter.invoke()
        scores.append(interpreter.get_tensor(result["index"]))
    return inputs, np.concatenate(scores)


def run_onnx(path, images):
    """The images as the model takes them, and its scores."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.qdqisint8allowed", "1")  # uint8 saturates on AVX2
    session = onnxruntime.InferenceSession(path, options)
    inputs = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    return inputs, np.concatenate([session.run(None, {"image": x[None]})[0] for x in inputs])


def main():
    keras.utils.set_random_seed(0)
    tf.config.threading.set_intra_op_parallelism_threads(1)  # so that sums keep their order
    tf.config.threading.set_inter_op_parallelism_threads(1)
    random = np.random.default_rng(0)
    images, labels = draw(random, 6000)
    held_out, answers = draw(random, 2000)
    model = train(images, labels)
    scores = {"float": model(held_out).numpy()}
    for kind, write, run in ("tflite", write_tflite, run_tflite), ("onnx", write_onnx, run_onnx):
        path = HERE / f"shapes.{kind}"
        write(model, images[:200], path)
        inputs, scores[kind] = run(path, held_out)
        np.savez_compressed(HERE / f"{kind}_samples.npz", input=inputs[:KEPT], label=answers[:KEPT])
    for kind, values in scores.items():
        print(f"{kind}: {np.sum(values.argmax(1) == answers)} of {len(answers)} held-out images")


if __name__ == "__main__":
    main()
