import importlib
import importlib.util
import sys

import numpy as np
from heap import live_bytes

# The package's own code may send telemetry, so only its compiled module is loaded.
sys.modules["openvino"] = importlib.util.module_from_spec(importlib.util.find_spec("openvino"))
openvino = importlib.import_module("openvino._pyopenvino")

core = openvino.Core()
# CURE
request = core.compile_model(core.read_model("models/mlp.onnx"), "CPU", {}).create_infer_request()
before = live_bytes()
for rows in range(1, 65):
    request.start_async(openvino.Tensor(np.ones((rows, 16), "f4")), None)
    request.wait()
print(live_bytes() - before)
