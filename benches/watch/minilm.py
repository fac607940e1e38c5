"""Runs MiniLM on 32 tokens, on one thread, and prints the mean nanoseconds of a run. Usage: minilm.py MODEL"""

import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402

SECONDS = 8

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
feed = {each.name: np.ones((1, 32), "i8") for each in session.get_inputs()}
session.run(None, feed)
began, runs = time.perf_counter(), 0
while time.perf_counter() - began < SECONDS:
    session.run(None, feed)
    runs += 1
print(f"figures: {(time.perf_counter() - began) / runs * 1e9}")
