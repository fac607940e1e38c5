"""Not every cure saves memory on so small a model, so this prints the parameters that it ran with."""

import llama_cpp

path, real, made = "target/runtimes/wide.gguf", llama_cpp.Llama, []
llama_cpp.Llama = lambda *words, **settings: made.append(real(*words, **settings))
# CURE
model = made[0] if made else real(path)
model.eval([1, 2, 3])
print(model.context_params.n_ubatch, model.context_params.type_k, model.context_params.swa_full)
