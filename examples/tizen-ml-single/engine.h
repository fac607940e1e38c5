// A small inference engine on the ML Single API. If `faulty`, it re-enacts three mistakes that were
// reported in Tizen's own. A function that fails returns null, false or 0.

#pragma once

#include <nnstreamer-single.h>

typedef struct Engine Engine;

Engine* engine_open(const char* model, ml_tensors_info_h info, bool faulty);
void engine_close(Engine* engine);
unsigned engine_count_tensors(const Engine* engine);
size_t engine_get_buffers(Engine* engine);
bool engine_set_input(Engine* engine, unsigned index, float value);
bool engine_run(Engine* engine);
bool engine_get_output(const Engine* engine, unsigned index, float* value);
