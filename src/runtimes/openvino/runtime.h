// OpenVINO's C API. The library is opened at run time, so no header or linker flag is needed.

#pragma once

#include "binding.h"

// Zero on success.
typedef int Status;
typedef const char *Text;

// ov_shape_t and ov_partial_shape_t.
typedef struct {
    int64_t rank, *sizes;
} Sizes;

typedef struct {
    int64_t rank[2], *axes;
} PartialShape;

#define FUNCTIONS(F) \
    F(void, ov_free, Text) \
    F(Text, ov_get_error_info, Status) \
    F(Status, ov_core_create, Object *) \
    F(Status, ov_core_get_property, Object, Text, Text, Text *) \
    F(Status, ov_core_set_property, Object, Text, ...) \
    F(Status, ov_core_read_model, Object, Text, Text, Object *) \
    F(Status, ov_core_compile_model, Object, Object, Text, size_t, Object *, ...) \
    F(void, ov_core_free, Object) \
    F(Status, ov_model_inputs_size, Object, size_t *) \
    F(Status, ov_model_outputs_size, Object, size_t *) \
    F(Status, ov_model_const_input_by_index, Object, size_t, Object *) \
    F(Status, ov_model_const_output_by_index, Object, size_t, Object *) \
    F(void, ov_model_free, Object) \
    F(Status, ov_port_get_any_name, Object, Text *) \
    F(Status, ov_port_get_element_type, Object, int *) \
    F(Status, ov_port_get_partial_shape, Object, PartialShape *) \
    F(void, ov_partial_shape_free, PartialShape *) \
    F(void, ov_output_const_port_free, Object) \
    F(Status, ov_compiled_model_outputs_size, Object, size_t *) \
    F(Status, ov_compiled_model_create_infer_request, Object, Object *) \
    F(void, ov_compiled_model_free, Object) \
    F(Status, ov_infer_request_set_input_tensor_by_index, Object, size_t, Object) \
    F(Status, ov_infer_request_get_output_tensor_by_index, Object, size_t, Object *) \
    F(Status, ov_infer_request_infer, Object) \
    F(Status, ov_infer_request_start_async, Object) \
    F(Status, ov_infer_request_wait, Object) \
    F(void, ov_infer_request_free, Object) \
    F(Status, ov_tensor_create, int, Sizes, Object *) \
    F(Status, ov_tensor_get_element_type, Object, int *) \
    F(Status, ov_tensor_get_shape, Object, Sizes *) \
    F(Status, ov_tensor_get_byte_size, Object, size_t *) \
    F(Status, ov_tensor_data, Object, void **) \
    F(void, ov_tensor_free, Object) \
    F(Status, ov_shape_free, Sizes *)

// Older releases lack these. The last is ov::InferRequest::reset_state.
#define NEWER_FUNCTIONS(F) \
    F(Status, ov_core_read_model_from_memory_buffer, Object, const void *, size_t, Object, Object *) \
    F(Text, ov_get_last_err_msg, void) \
    F(Status, ov_core_add_extension, Object, Text) \
    F(Status, ov_tensor_create_from_string_array, char *const *, size_t, Sizes, Object *) \
    F(void, _ZN2ov12InferRequest11reset_stateEv, Object)

#define FIND_IF_THERE(Result, name, ...) *(void **)&name = dlsym(library, #name);
FUNCTIONS(DECLARE)
NEWER_FUNCTIONS(DECLARE)

enum { INVALID_ARGUMENT = -14 };

static int element_numbers[ELEMENTS];

static inline bool ok(Status status) {
    if (status == 0) return true;
    const Text message = ov_get_last_err_msg ? ov_get_last_err_msg() : NULL;
    fail("%s: %s", ov_get_error_info(status), message && status != INVALID_ARGUMENT ? message : "");
    if (message) ov_free(message);
    return false;
}

#define CALL(call) must(ok(call))
#define NEWER(function) (must(function || fail("this OpenVINO has no " #function)), function)

// Releases have added and removed types in the middle of ov_element_type_e, but have kept the order of
// the others. So each has the next number whose tensors are of its size.
static inline void number_elements(void) {
    const Element order[] = {BOOL, BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    Object sample;
    for (int number = 0, next = 0; number < 32 && next < 13; number++) {
        size_t bytes = 0;
        // Eight elements fill whole bytes even if each is a single bit.
        if (ov_tensor_create(number, (Sizes){1, &(int64_t){8}}, &sample) != 0) continue;
        ov_tensor_get_byte_size(sample, &bytes), ov_tensor_free(sample);
        if (bytes / 8 == element_sizes[order[next]]) element_numbers[order[next++]] = number;
    }
    element_numbers[STRING] = -1;
    if (!ov_tensor_create_from_string_array) return;
    CALL(ov_tensor_create_from_string_array(&(char *){""}, 1, (Sizes){1, &(int64_t){1}}, &sample));
    CALL(ov_tensor_get_element_type(sample, &element_numbers[STRING]));
    ov_tensor_free(sample);
}

static inline void start(const char *library_path) {
    void *library = open_library(library_path, RTLD_LAZY);
    FUNCTIONS(FIND)
    NEWER_FUNCTIONS(FIND_IF_THERE)
    number_elements();
}

// Tensors

struct Tensor {
    Object tensor;
};

static inline void free_tensor(Tensor *tensor) { ov_tensor_free(tensor->tensor), free(tensor); }
static inline bool has_strings(const Host *host) { return host->element == STRING && host->count > 0; }
static inline Sizes sizes_of(const Host *host) { return (Sizes){(int64_t)host->shape.rank, (int64_t *)host->shape.sizes}; }

static inline void fill(Tensor *tensor, const Host *host) {
    void *data;
    if (has_strings(host)) {
        if (tensor->tensor) ov_tensor_free(tensor->tensor);
        CALL(NEWER(ov_tensor_create_from_string_array)(strings_in(host), host->count, sizes_of(host), &tensor->tensor));
    } else if (host->bytes > 0) {
        CALL(ov_tensor_data(tensor->tensor, &data));
        memcpy(data, host->data, host->bytes);
    }
}

static inline Tensor *tensor(const Host *host) {
    Tensor *made = NEW(Tensor, NULL);
    if (!has_strings(host)) CALL(ov_tensor_create(element_numbers[host->element], sizes_of(host), &made->tensor));
    return fill(made, host), made;
}

static inline Host to_host(const Tensor *tensor) {
    int number;
    size_t bytes;
    void *data = NULL;
    Sizes sizes = {0, NULL};
    CALL(ov_tensor_get_element_type(tensor->tensor, &number));
    CALL(ov_tensor_get_byte_size(tensor->tensor, &bytes));
    if (bytes > 0) CALL(ov_tensor_data(tensor->tensor, &data));
    // Recent releases call a scalar an invalid argument, and leave its shape empty.
    const Status status = ov_tensor_get_shape(tensor->tensor, &sizes);
    if (status != INVALID_ARGUMENT) CALL(status);
    const Host host = blank(element_with(element_numbers, number), shape_with((size_t)sizes.rank, sizes.sizes));
    ov_shape_free(&sizes);
    if (host.element != STRING && data) memcpy(host.data, data, host.bytes);
    // The data is then an array of std::string, and the first word of each points to its text.
    for (size_t at = 0; host.element == STRING && at < host.count; at++) {
        strings_in(&host)[at] = strdup(*(Text *)((char *)data + at * (bytes / host.count)));
    }
    return host;
}

// Cores and models

typedef struct {
    Object core;
} Core;

typedef struct {
    Object model;
} Model;

typedef struct {
    Object compiled;
} Compiled;

static inline bool read_property(const Core *core) {
    Text value;
    return ok(ov_core_get_property(core->core, "CPU", "SUPPORTED_PROPERTIES", &value)) && (ov_free(value), true);
}

static inline Core *new_core(void) {
    Core *core = NEW(Core, NULL);
    CALL(ov_core_create(&core->core));
    // This loads the device's plugin.
    must(read_property(core));
    return configure(core->core), core;
}

static inline void free_core(Core *core) { ov_core_free(core->core), free(core); }

// Most programs have one core for all their models.
static inline const Core *shared_core(void) {
    static Core *core;
    return core ? core : (core = new_core());
}

static inline Model *read_model(const Core *core, Text path) {
    Object model;
    return ok(ov_core_read_model(core->core, path, NULL, &model)) ? NEW(Model, model) : NULL;
}

static inline Model *load(void) { return read_model(shared_core(), model_path); }
static inline void load_missing(const Core *core) { read_model(core, "/dev/null/missing.xml"); }
static inline void free_model(Model *model) { ov_model_free(model->model), free(model); }

static inline Model *load_from(Bytes bytes) {
    Object model;
    if (!ov_core_read_model_from_memory_buffer) return fail("this OpenVINO reads no binary model from memory"), NULL;
    return ok(ov_core_read_model_from_memory_buffer(shared_core()->core, bytes.data, bytes.size, NULL, &model)) ? NEW(Model, model) : NULL;
}

static inline void describe_ports(const Model *model, Status (*size)(Object, size_t *), Status (*get)(Object, size_t, Object *)) {
    size_t count;
    CALL(size(model->model, &count));
    for (size_t at = 0; at < count; at++) {
        Object port;
        Text name;
        PartialShape shape = {{0, 0}, NULL};
        CALL(get(model->model, at, &port));
        // A port need not have a name.
        if (ok(ov_port_get_any_name(port, &name))) ov_free(name);
        CALL(ov_port_get_element_type(port, &(int){0}));
        CALL(ov_port_get_partial_shape(port, &shape));
        ov_partial_shape_free(&shape), ov_output_const_port_free(port);
    }
}

static inline bool describe(const Model *model) {
    describe_ports(model, ov_model_inputs_size, ov_model_const_input_by_index);
    return describe_ports(model, ov_model_outputs_size, ov_model_const_output_by_index), true;
}

static inline Compiled *compile_on(const Core *core, const Model *model) {
    Object compiled;
    return ok(ov_core_compile_model(core->core, model->model, "CPU", 0, &compiled)) ? NEW(Compiled, compiled) : NULL;
}

static inline Compiled *compile(const Model *model) { return compile_on(shared_core(), model); }
static inline void free_compiled(Compiled *compiled) { ov_compiled_model_free(compiled->compiled), free(compiled); }

static inline void compile_wrong_option(const Model *model) {
    Object compiled;
    if (ok(ov_core_compile_model(shared_core()->core, model->model, "CPU", 2, &compiled, "NO_SUCH_PROPERTY", "1"))) ov_compiled_model_free(compiled);
}

// Requests

struct Session {
    Object request, compiled;
};

static inline Session *open_session(const Compiled *compiled) {
    Object request;
    return ok(ov_compiled_model_create_infer_request(compiled->compiled, &request)) ? NEW(Session, request, compiled->compiled) : NULL;
}

static inline void free_session(Session *session) { ov_infer_request_free(session->request), free(session); }

static inline Tensors *run_with(Session *session, const Tensors *inputs, bool is_async) {
    const Object request = session->request;
    size_t count;
    // A server resets a model's state between requests. The C API's request begins with a pointer to that of C++.
    if (_ZN2ov12InferRequest11reset_stateEv) _ZN2ov12InferRequest11reset_stateEv(*(Object *)request);
    for (size_t at = 0; at < inputs->count; at++) {
        if (!ok(ov_infer_request_set_input_tensor_by_index(request, at, inputs->at[at]->tensor))) return NULL;
    }
    if (is_async ? !ok(ov_infer_request_start_async(request)) || !ok(ov_infer_request_wait(request)) : !ok(ov_infer_request_infer(request))) return NULL;
    CALL(ov_compiled_model_outputs_size(session->compiled, &count));
    Tensors *outputs = new_tensors(count);
    // An output is a view of the request's memory, which the next run overwrites or moves.
    for (size_t at = 0; at < count; at++) {
        Tensor view;
        CALL(ov_infer_request_get_output_tensor_by_index(request, at, &view.tensor));
        outputs->at[at] = tensor_of(to_host(&view));
        ov_tensor_free(view.tensor);
    }
    return outputs;
}

static inline Tensors *run(Session *session, const Tensors *inputs) { return run_with(session, inputs, false); }
static inline Tensors *run_async(Session *session, const Tensors *inputs) { return run_with(session, inputs, true); }
