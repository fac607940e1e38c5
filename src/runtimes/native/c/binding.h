// What runtime.h defines for every runtime. A function that returns null or false has failed.

#pragma once

#include "host.h"

typedef struct Tensor Tensor;
typedef struct Session Session;

typedef struct {
    size_t count;
    Tensor *at[];
} Tensors;

static inline void start(const char *library_path);
static inline Tensor *tensor(const Host *host);
static inline Host to_host(const Tensor *tensor);
static inline void fill(Tensor *tensor, const Host *host);
static inline void free_tensor(Tensor *tensor);
static inline Tensors *run(Session *session, const Tensors *inputs);

// repro.c defines this. It gives the runtime the settings of the check.
static void configure(Object options);

// Each place begins as null.
static inline Tensors *new_tensors(size_t count) {
    Tensors *all = zeroed(1, sizeof(Tensors) + count * sizeof(Tensor *));
    return all->count = count, all;
}

static inline void append(Tensors **all, Tensor *tensor) {
    *all = made(realloc(*all, sizeof(Tensors) + ((*all)->count + 1) * sizeof(Tensor *)));
    (*all)->at[(*all)->count++] = tensor;
}

// Returns whether there were any, so that it can end a call that may fail.
static inline bool free_tensors(Tensors *all) {
    if (!all) return false;
    for (size_t at = 0; at < all->count; at++) {
        if (all->at[at]) free_tensor(all->at[at]);
    }
    return free(all), true;
}

// Takes the host's tensor.
static inline Tensor *tensor_of(Host host) {
    Tensor *made = tensor(&host);
    return free_host(host), made;
}

// Has `make` turn the data of each tensor into a new one.
static inline Tensors *remade(const Tensors *all, Tensor *(*make)(const Host *)) {
    Tensors *copies = new_tensors(all->count);
    for (size_t at = 0; at < all->count; at++) {
        const Host host = to_host(all->at[at]);
        copies->at[at] = make(&host);
        free_host(host);
    }
    return copies;
}
