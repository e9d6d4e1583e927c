"""Read .toml, .tflite and .onnx files into graphs."""
