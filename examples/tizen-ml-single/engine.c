#include "engine.h"

#include <stdlib.h>

struct Engine {
    bool faulty;
    ml_single_h single;
    ml_tensors_info_h info; // Of the inputs, and also of the outputs.
    ml_tensors_data_h input, output;
};

void engine_close(Engine* engine) {
    if (engine->single) ml_single_close(engine->single);
    if (engine->info) ml_tensors_info_destroy(engine->info);
    if (engine->input) ml_tensors_data_destroy(engine->input);
    if (engine->output) ml_tensors_data_destroy(engine->output);
    free(engine);
}

Engine* engine_open(const char* model, ml_tensors_info_h info, bool faulty) {
    Engine* engine = calloc(1, sizeof *engine);
    if (!engine) return NULL;
    engine->faulty = faulty;
    if (ml_single_open(&engine->single, model, info, info, ML_NNFW_TYPE_CUSTOM_FILTER,
                       ML_NNFW_HW_ANY) ||
        ml_single_get_input_info(engine->single, &engine->info) ||
        ml_tensors_data_create(engine->info, &engine->input) ||
        ml_tensors_data_create(engine->info, &engine->output)) {
        engine_close(engine);
        return NULL;
    }
    return engine;
}

unsigned engine_count_tensors(const Engine* engine) {
    ml_tensors_info_h info = engine->info;
    // The first mistake: each query makes a handle, and nothing destroys it.
    if (engine->faulty && ml_single_get_input_info(engine->single, &info)) return 0;
    unsigned count = 0;
    ml_tensors_info_get_count(info, &count);
    return count;
}

// Gets the buffer of each input, and returns their total size.
size_t engine_get_buffers(Engine* engine) {
    unsigned count = 0;
    size_t total = 0, size;
    void* buffer;
    ml_tensors_info_get_count(engine->info, &count);
    if (engine->faulty) {
        ml_tensors_data_destroy(engine->input);
        engine->input = NULL;
    }
    for (unsigned i = 0; i < count; i++) {
        // The second: a handle for all the tensors is made for each one, and only the last is kept.
        if (engine->faulty && ml_tensors_data_create(engine->info, &engine->input)) return 0;
        if (ml_tensors_data_get_tensor_data(engine->input, i, &buffer, &size)) return 0;
        total += size;
    }
    return total;
}

bool engine_set_input(Engine* engine, unsigned index, float value) {
    return !ml_tensors_data_set_tensor_data(engine->input, index, &value, sizeof value);
}

bool engine_run(Engine* engine) {
    // The third: each run allocates an output, and overwrites the handle of the one before.
    if (engine->faulty) return !ml_single_invoke(engine->single, engine->input, &engine->output);
    return !ml_single_invoke_fast(engine->single, engine->input, engine->output);
}

bool engine_get_output(const Engine* engine, unsigned index, float* value) {
    void* buffer;
    size_t size;
    if (ml_tensors_data_get_tensor_data(engine->output, index, &buffer, &size)) return false;
    if (size < sizeof *value) return false;
    *value = *(float*)buffer;
    return true;
}
