"""KServe serves an ONNX model as `mlp`. Usage: python kserve_model.py MODEL PORT"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
path, port = sys.argv[1:]
# KServe reads the command line as it is imported.
del sys.argv[1:]

import kserve  # noqa: E402
import onnxruntime as ort  # noqa: E402
import uvicorn  # noqa: E402

# KServe has no setting for this, and would listen on every interface.
Config = uvicorn.Config
uvicorn.Config = lambda *words, **settings: Config(*words, **{**settings, "host": "127.0.0.1"})


class Model(kserve.Model):
    def __init__(self):
        super().__init__("mlp")
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.ready = True

    def predict(self, request, headers=None):
        y = self.session.run(None, {"x": request.inputs[0].as_numpy()})[0]
        output = kserve.InferOutput("y", list(y.shape), "FP32", y.ravel().tolist())
        return kserve.InferResponse(request.id or "", self.name, [output])


kserve.ModelServer(http_port=int(port), enable_grpc=False).start([Model()])
