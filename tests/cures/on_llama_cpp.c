/* Not every cure saves memory on so small a model, so this prints the parameters that it ran with. */
#include <llama.h>

#include "heap.h"

int main(void) {
    struct llama_model_params model_params = llama_model_default_params();
    struct llama_context_params context_params = llama_context_default_params();
    // CURE
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file("target/runtimes/wide.gguf", model_params);
    struct llama_context *context = llama_init_from_model(model, context_params);
    llama_token tokens[] = {1, 2, 3};
    OK(!context || llama_decode(context, llama_batch_get_one(tokens, 3)));
    printf("%u %d %d %d\n", llama_n_ubatch(context), context_params.type_k, context_params.swa_full,
           model_params.use_extra_bufts);
}
