"""From a run to a checked ONNX bundle."""
