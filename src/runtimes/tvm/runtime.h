// TVM's runtime, through the C interface of tvm-ffi. The library is opened at run time, so no header
// or linker flag is needed.

#pragma once

#include "binding.h"

// TVMFFIAny, with the type indices of tvm/ffi/c_api.h.
typedef struct {
    int32_t kind;
    uint32_t small_length;
    uint64_t word;
} Any;

enum { NONE, INT = 1, POINTER = 4, DATA_TYPE = 5, DEVICE = 6, C_STRING = 8, FIRST_OBJECT = 64, FUNCTION = 68, TENSOR = 70, ARRAY = 71 };
enum { CPU = 1, NAIVE = 1, POOLED = 2 };
// An object's own fields follow its counts, type and deleter.
enum { HEADER_BYTES = 24 };

#define FUNCTIONS(F) \
    F(int, TVMFFIFunctionGetGlobal, const Bytes *, uint64_t *) \
    F(int, TVMFFIFunctionCall, uint64_t, const Any *, int32_t, Any *) \
    F(int, TVMFFIObjectDecRef, uint64_t) \
    F(void, TVMFFIErrorMoveFromRaised, uint64_t *)
FUNCTIONS(DECLARE)

// DLPack's code for each element, and above that its bits.
static const int data_types[ELEMENTS] = {0x0806, 0x0801, 0x1001, 0x2001, 0x4001, 0x0800, 0x1000, 0x2000, 0x4000, 0x1002, 0x2002, 0x4002, -1, 0x1004};

// `configure` may set this.
static int allocator = POOLED;

static inline Any number(int64_t value) { return (Any){INT, 0, (uint64_t)value}; }
static inline Any text(const char *value) { return (Any){C_STRING, 0, (uintptr_t)value}; }
static inline const void *fields(uint64_t object) { return (const char *)(uintptr_t)object + HEADER_BYTES; }

static inline void release(Any value) {
    if (value.kind >= FIRST_OBJECT) TVMFFIObjectDecRef(value.word);
}

static inline bool ok(int status) {
    uint64_t error = 0;
    if (status == 0) return true;
    TVMFFIErrorMoveFromRaised(&error);
    if (!error) return fail("TVM failed without saying why");
    // Its fields begin with its kind and its message.
    const Bytes message = ((const Bytes *)fields(error))[1];
    fail("%.*s", (int)message.size, message.data);
    return TVMFFIObjectDecRef(error), false;
}

// Takes the function. The result is the caller's to release.
static inline Any call_with(Any function, const Any *arguments, size_t count) {
    Any result = {NONE, 0, 0};
    must(function.kind == FUNCTION || fail("a function is missing"));
    must(ok(TVMFFIFunctionCall(function.word, arguments, (int32_t)count, &result)));
    return release(function), result;
}

#define CALL(function, ...) call_with(function, (Any[]){__VA_ARGS__}, sizeof((Any[]){__VA_ARGS__}) / sizeof(Any))

static inline Any global(const char *name) {
    uint64_t function = 0;
    must(ok(TVMFFIFunctionGetGlobal(&(Bytes){(unsigned char *)name, strlen(name)}, &function)));
    return must(function || fail("this TVM has no function %s", name)), (Any){FUNCTION, 0, function};
}

static inline Any function_of(Any module, const char *name) {
    return CALL(global("ffi.ModuleGetFunction"), module, text(name), number(1));
}

static inline void start(const char *library_path) {
    // A module needs their symbols to be global. A Python package keeps the first one elsewhere.
    const int flags = RTLD_NOW | RTLD_GLOBAL;
    if (!dlopen(beside(library_path, "libtvm_ffi.so"), flags)) dlopen(beside(library_path, "../../tvm_ffi/lib/libtvm_ffi.so"), flags);
    void *library = open_library(library_path, flags);
    // From 0.27 on, what a module calls for sort, topk and random is in a library of its own.
    dlopen(beside(library_path, "libtvm_runtime_extra.so"), flags);
    FUNCTIONS(FIND)
    configure(NULL);
}

// Tensors

struct Tensor {
    Any value;
};

static inline void free_tensor(Tensor *tensor) { release(tensor->value), free(tensor); }

static inline void copy_bytes(const char *function, const Tensor *tensor, const Host *host) {
    CALL(global(function), tensor->value, {POINTER, 0, (uintptr_t)host->data}, number((int64_t)host->bytes));
}

static inline void fill(Tensor *tensor, const Host *host) { copy_bytes("runtime.TVMTensorCopyFromBytes", tensor, host); }

#define COPY_TENSOR(to, from) CALL(global("runtime.TVMTensorCopyFromTo"), (from)->value, (to)->value)

static inline Tensor *tensor(const Host *host) {
    Any sizes[MOST_AXES] = {{NONE, 0, 0}};
    for (size_t axis = 0; axis < host->shape.rank; axis++) sizes[axis] = number(host->shape.sizes[axis]);
    const Any shape = call_with(global("ffi.Shape"), sizes, host->shape.rank);
    const Any of_one_lane = {DATA_TYPE, 0, (uint64_t)data_types[host->element] | 1 << 16};
    Tensor *made = NEW(Tensor, CALL(global("runtime.TVMTensorAllocWithScope"), shape, of_one_lane, {DEVICE, 0, CPU}, {NONE, 0, 0}));
    return release(shape), fill(made, host), made;
}

static inline Host to_host(const Tensor *tensor) {
    // The first fields of a DLTensor.
    const struct { void *data; int32_t device[2], rank; uint16_t type, lanes; const int64_t *sizes; } *layout = fields(tensor->value.word);
    const Host host = blank(element_with(data_types, layout->type), shape_with((size_t)layout->rank, layout->sizes));
    return copy_bytes("runtime.TVMTensorCopyToBytes", tensor, &host), host;
}

// Modules

typedef struct {
    Any module;
} Model;

static inline Model *load_path(const char *path) {
    const Any load = global("ffi.ModuleLoadFromFile"), argument = text(path);
    Any module = {NONE, 0, 0};
    const bool has_loaded = ok(TVMFFIFunctionCall(load.word, &argument, 1, &module));
    return release(load), has_loaded ? NEW(Model, module) : NULL;
}

// A bare name would be looked for among the system's libraries.
static inline Model *load(void) {
    char *path = realpath(model_path, NULL);
    Model *model = load_path(path ? path : model_path);
    return free(path), model;
}

static inline Model *load_from(Bytes bytes) { return (void)bytes, fail("TVM loads a module only from a file"), NULL; }
static inline void load_missing(void) { load_path("/no/such/module.so"); }
static inline void find_missing(Model *model) { release(function_of(model->module, "no_such_function")); }
static inline void free_model(Model *model) { release(model->module), free(model); }
static inline Any new_vm(Model *model) { return call_with(function_of(model->module, "vm_load_executable"), NULL, 0); }

static inline bool describe(Model *model) {
    const Any vm = new_vm(model), count = CALL(function_of(vm, "get_function_arity"), text("main"));
    for (int64_t at = 0; at < (int64_t)count.word; at++) release(CALL(function_of(vm, "get_function_param_name"), text("main"), number(at)));
    return release(vm), true;
}

// Virtual machines

struct Session {
    Any vm, main;
};

static inline Session *open_session(Model *model) {
    const Any vm = new_vm(model);
    CALL(function_of(vm, "vm_initialization"), number(CPU), number(0), number(allocator));
    return NEW(Session, vm, function_of(vm, "main"));
}

static inline void free_session(Session *session) { release(session->main), release(session->vm), free(session); }

// Takes a result, which may be a tuple.
static inline void collect(Any value, Tensors **outputs) {
    const int64_t count = value.kind == ARRAY ? (int64_t)CALL(global("ffi.ArraySize"), value).word : 0;
    for (int64_t at = 0; at < count; at++) collect(CALL(global("ffi.ArrayGetItem"), value, number(at)), outputs);
    value.kind == TENSOR ? append(outputs, NEW(Tensor, value)) : release(value);
}

static inline Tensors *run(Session *session, const Tensors *inputs) {
    Any *arguments = zeroed(inputs->count, sizeof(Any)), result = {NONE, 0, 0};
    for (size_t at = 0; at < inputs->count; at++) arguments[at] = inputs->at[at]->value;
    Tensors *outputs = ok(TVMFFIFunctionCall(session->main.word, arguments, (int32_t)inputs->count, &result)) ? new_tensors(0) : NULL;
    if (outputs) collect(result, &outputs);
    return free(arguments), outputs;
}
