// The model: an NNStreamer custom filter that copies its inputs, of any shape, to its outputs.

#include <string.h>
#include <tensor_filter_custom.h>

static void* start(const GstTensorFilterProperties* properties) {
    (void)properties;
    return NULL;
}

static void stop(void* state, const GstTensorFilterProperties* properties) {
    (void)state, (void)properties;
}

static int reshape(void* state, const GstTensorFilterProperties* properties,
                   const GstTensorsInfo* in, GstTensorsInfo* out) {
    (void)state, (void)properties;
    if (in->num_tensors > NNS_TENSOR_MEMORY_MAX) {
        return -1;
    }
    out->num_tensors = in->num_tensors;
    for (unsigned i = 0; i < in->num_tensors; i++) {
        out->info[i].type = in->info[i].type;
        memcpy(out->info[i].dimension, in->info[i].dimension, sizeof(tensor_dim));
    }
    return 0;
}

static int invoke(void* state, const GstTensorFilterProperties* properties,
                  const GstTensorMemory* in, GstTensorMemory* out) {
    (void)state;
    for (unsigned i = 0; i < properties->input_meta.num_tensors; i++) {
        memcpy(out[i].data, in[i].data, in[i].size);
    }
    return 0;
}

static NNStreamer_custom_class filter = {
    .initfunc = start, .exitfunc = stop, .setInputDim = reshape, .invoke = invoke};

NNStreamer_custom_class* NNStreamer_custom = &filter;
