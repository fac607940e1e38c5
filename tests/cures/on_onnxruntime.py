import numpy as np
import onnxruntime
from heap import live_bytes

session_options, run_options = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
# CURE
session = onnxruntime.InferenceSession("models/mlp.onnx", session_options)
before = live_bytes()
for rows in [1, 70_000, *range(3, 1001)]:
    session.run(None, {"x": np.ones((rows, 16), "f4")}, run_options)
print(live_bytes() - before)
