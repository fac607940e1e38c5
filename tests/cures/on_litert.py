from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuKernelMode  # noqa: F401
from ai_edge_litert.options import Options
from heap import live_bytes

options = Options()
# CURE
before = live_bytes()
model = CompiledModel.from_file("target/runtimes/mediapipe/mediapipe/modules/face_detection/face_detection_short_range.tflite", options=options)
inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
model.run_by_index(0, inputs, outputs)
print(live_bytes() - before)
