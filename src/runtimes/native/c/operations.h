// The operations that are the same for every runtime.

#pragma once

#include "runtime.h"

static inline Model *load_bytes(void) { return load_from(model_bytes()); }

static inline void load_cut_off(size_t size) {
    const Bytes whole = model_bytes();
    Model *model = load_from((Bytes){whole.data, size < whole.size ? size : whole.size});
    if (model) free_model(model);
}

static inline void load_damaged(size_t at, size_t byte) {
    const Bytes bytes = model_bytes();
    if (at >= bytes.size) return;
    const unsigned char sound = bytes.data[at];
    bytes.data[at] = (unsigned char)byte;
    load_cut_off(bytes.size);
    bytes.data[at] = sound;
}

static inline Tensors *tensors(size_t count, ...) {
    Tensors *all = new_tensors(count);
    va_list each;
    va_start(each, count);
    for (size_t at = 0; at < count; at++) all->at[at] = va_arg(each, Tensor *);
    va_end(each);
    return all;
}

static inline Shape shape_of(const Tensor *tensor) {
    const Host host = to_host(tensor);
    return free_host(host), host.shape;
}

static inline void replace(Tensor **tensor, Host host) {
    Tensor *next = tensor_of(host);
    free_tensor(*tensor);
    *tensor = next;
}

static inline void swap(Tensor **a, Tensor **b) {
    Tensor *first = *a;
    *a = *b;
    *b = first;
}

static inline Tensors *clone_inputs(const Tensors *inputs) { return remade(inputs, tensor); }

static inline bool copy_to_host(const Tensors *all) {
    for (size_t at = 0; at < all->count; at++) free_host(to_host(all->at[at]));
    return true;
}

static inline bool read_outputs(const Tensors *outputs) { return copy_to_host(outputs); }

static inline bool copy_from_host(Tensors *inputs) {
    for (size_t at = 0; at < inputs->count; at++) {
        const Host host = to_host(inputs->at[at]);
        fill(inputs->at[at], &host);
        free_host(host);
    }
    return true;
}

// A runtime need not copy between shapes, so such a tensor is replaced.
static inline bool copy_over(Tensors *to, const Tensors *from) {
    for (size_t at = 0; at < to->count; at++) {
        const Host host = to_host(from->at[at]);
        if (!are_equal(shape_of(to->at[at]), host.shape)) {
            replace(&to->at[at], host);
            continue;
        }
#ifdef COPY_TENSOR
        COPY_TENSOR(to->at[at], from->at[at]);
#else
        fill(to->at[at], &host);
#endif
        free_host(host);
    }
    return true;
}

static inline bool run_failing(Session *session, const Tensors *inputs) { return free_tensors(run(session, inputs)); }

// Takes the inputs.
static inline bool run_once(Session *session, Tensors *inputs) {
    const bool has_succeeded = run_failing(session, inputs);
    return free_tensors(inputs), has_succeeded;
}
