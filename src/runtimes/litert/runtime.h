// LiteRT's C API, with the ABI 1.7. The library is opened at run time, so no header or linker flag is needed.

#pragma once

#include "binding.h"

// Zero on success.
typedef int Status;
typedef const char *Text;

// LiteRtLayout and LiteRtRankedTensorType. The rank is in the low seven bits.
typedef struct {
    uint32_t bits;
    int32_t sizes[8];
    uint32_t strides[8];
} Layout;

typedef struct {
    int element;
    Layout layout;
} TensorType;

// LiteRtEnvOption, when it holds an integer.
typedef struct {
    int tag;
    struct {
        int type;
        int64_t value;
    } any;
} EnvironmentOption;

#define FUNCTIONS(F) \
    F(Status, LiteRtGetRuntimeAbiVersion, Text *) \
    F(Status, LiteRtCreateEnvironment, int, const EnvironmentOption *, Object *) \
    F(void, LiteRtDestroyEnvironment, Object) \
    F(Status, LiteRtCreateOptions, Object *) \
    F(Status, LiteRtSetOptionsHardwareAccelerators, Object, int) \
    F(Status, LiteRtCreateOpaqueOptions, Text, void *, void (*)(void *), Object *) \
    F(Status, LiteRtAddOpaqueOptions, Object, Object) \
    F(void, LiteRtDestroyOptions, Object) \
    F(Status, LiteRtCreateModelFromFile, Object, Text, Object *) \
    F(Status, LiteRtCreateModelFromBuffer, Object, const void *, size_t, Object *) \
    F(void, LiteRtDestroyModel, Object) \
    F(Status, LiteRtGetNumModelSignatures, Object, size_t *) \
    F(Status, LiteRtGetSignatureKey, Object, Text *) \
    F(Status, LiteRtGetModelSignature, Object, size_t, Object *) \
    F(Status, LiteRtGetNumSignatureInputs, Object, size_t *) \
    F(Status, LiteRtGetNumSignatureOutputs, Object, size_t *) \
    F(Status, LiteRtGetSignatureInputName, Object, size_t, Text *) \
    F(Status, LiteRtGetSignatureOutputName, Object, size_t, Text *) \
    F(Status, LiteRtGetSignatureInputTensorByIndex, Object, size_t, Object *) \
    F(Status, LiteRtGetSignatureOutputTensorByIndex, Object, size_t, Object *) \
    F(Status, LiteRtGetRankedTensorType, Object, TensorType *) \
    F(Status, LiteRtCreateCompiledModel, Object, Object, Object, Object *) \
    F(void, LiteRtDestroyCompiledModel, Object) \
    F(Status, LiteRtCompiledModelResizeInputTensor, Object, size_t, size_t, const int32_t *, size_t) \
    F(Status, LiteRtGetCompiledModelOutputTensorLayouts, Object, size_t, size_t, Layout *, bool) \
    F(Status, LiteRtGetCompiledModelInputBufferRequirements, Object, size_t, size_t, Object *) \
    F(Status, LiteRtGetCompiledModelOutputBufferRequirements, Object, size_t, size_t, Object *) \
    F(Status, LiteRtRunCompiledModel, Object, size_t, size_t, const Object *, size_t, const Object *) \
    F(Status, LiteRtCompiledModelGetErrorMessages, Object, char **) \
    F(Status, LiteRtCompiledModelClearErrors, Object) \
    F(Status, LiteRtCreateManagedTensorBuffer, Object, int, const TensorType *, size_t, Object *) \
    F(Status, LiteRtCreateTensorBufferFromHostMemory, const TensorType *, void *, size_t, void (*)(void *), Object *) \
    F(Status, LiteRtDuplicateTensorBuffer, Object) \
    F(Status, LiteRtLockTensorBuffer, Object, void **, int) \
    F(Status, LiteRtUnlockTensorBuffer, Object) \
    F(void, LiteRtDestroyTensorBuffer, Object)
FUNCTIONS(DECLARE)

enum { CPU = 1, HOST_MEMORY = 1, READ = 0, WRITE = 1 };
enum { INTEGER = 2, ACCELERATORS_TO_REGISTER = 24, LEAST_SEVERITY_TO_LOG = 25, SILENT = 4 };

static const int element_numbers[ELEMENTS] = {6, 3, 17, 16, 13, 9, 7, 2, 4, 10, 1, 11, -1, 19};

// `configure` may set these: the settings of the CPU, and the only signatures to run, up to a null.
static Text cpu_options = "";
static const Text *chosen_signatures;

static inline bool is_ok(Status status, Text call) { return status == 0 || fail("%s gave the status %d", call, status); }

#define OK(call) is_ok(call, #call)
#define CALL(call) must(is_ok(call, #call))

typedef struct {
    Object environment;
} Environment;

static Object environment;

// It logs nothing, and does not look for the libraries of GPUs and NPUs.
static inline Object make_environment(void) {
    const EnvironmentOption options[] = {{LEAST_SEVERITY_TO_LOG, {INTEGER, SILENT}}, {ACCELERATORS_TO_REGISTER, {INTEGER, CPU}}};
    Object made;
    return CALL(LiteRtCreateEnvironment(2, options, &made)), made;
}

static inline Environment *new_environment(void) { return NEW(Environment, make_environment()); }
static inline void free_environment(Environment *other) { LiteRtDestroyEnvironment(other->environment), free(other); }

static inline void start(const char *library_path) {
    void *library = open_library(library_path, RTLD_LAZY);
    Text abi;
    FUNCTIONS(FIND)
    CALL(LiteRtGetRuntimeAbiVersion(&abi));
    must(strncmp(abi, "1.7.", 4) == 0 || fail("this LiteRT has the ABI %s, and not 1.7", abi));
    environment = make_environment();
    configure(NULL);
}

// A copy of some bytes for LiteRT to borrow. It has spare bytes at its end, since XNNPACK reads past its data.
typedef struct {
    size_t users;
    _Alignas(64) char data[];
} Lent;

static inline Lent *lend(const void *data, size_t size) {
    const size_t whole = (size / 64 + 4) * 64;
    Lent *lent = memset(made(aligned_alloc(64, whole)), 0, whole);
    return memcpy(lent->data, data, size), lent->users = 1, lent;
}

static inline void let_go(Lent *lent) {
    if (lent && --lent->users == 0) free(lent);
}

// Tensors

struct Tensor {
    // It is null for an input of a signature that is not to run.
    Object buffer;
    TensorType type;
    Lent *lent;
};

static inline size_t rank_of(const Layout *layout) { return layout->bits & 0x7f; }

static inline TensorType type_of(const Host *host) {
    TensorType type = {element_numbers[host->element], {(uint32_t)host->shape.rank, {0}, {0}}};
    must(host->shape.rank <= 8 || fail("LiteRT takes no tensor with %zu axes", host->shape.rank));
    for (size_t axis = 0; axis < host->shape.rank; axis++) type.layout.sizes[axis] = (int32_t)host->shape.sizes[axis];
    return type;
}

// A buffer in LiteRT's own memory, which is yet to be filled.
static inline Tensor *new_buffer(TensorType type) {
    size_t bytes = element_sizes[element_with(element_numbers, type.element)];
    Object buffer;
    for (size_t axis = 0; axis < rank_of(&type.layout); axis++) {
        if (type.layout.sizes[axis] < 0) return fail("an axis has no size"), NULL;
        bytes *= (size_t)type.layout.sizes[axis];
    }
    return OK(LiteRtCreateManagedTensorBuffer(environment, HOST_MEMORY, &type, bytes, &buffer)) ? NEW(Tensor, buffer, type, NULL) : NULL;
}

static inline void free_tensor(Tensor *tensor) {
    if (tensor->buffer) LiteRtDestroyTensorBuffer(tensor->buffer);
    let_go(tensor->lent), free(tensor);
}

static inline void copy_bytes(const Tensor *tensor, const Host *host, int mode) {
    void *data;
    CALL(LiteRtLockTensorBuffer(tensor->buffer, &data, mode));
    if (host->bytes > 0) memcpy(mode == WRITE ? data : host->data, mode == WRITE ? host->data : data, host->bytes);
    CALL(LiteRtUnlockTensorBuffer(tensor->buffer));
}

static inline void fill(Tensor *tensor, const Host *host) {
    if (tensor->buffer) copy_bytes(tensor, host, WRITE);
}

static inline Tensor *tensor(const Host *host) {
    Tensor *buffer = host->is_absent ? NEW(Tensor, NULL, type_of(host), NULL) : made(new_buffer(type_of(host)));
    return fill(buffer, host), buffer;
}

static inline Host to_host(const Tensor *tensor) {
    if (!tensor->buffer) return absent();
    Shape shape = {rank_of(&tensor->type.layout), {0}};
    for (size_t axis = 0; axis < shape.rank; axis++) shape.sizes[axis] = tensor->type.layout.sizes[axis];
    const Host host = blank(element_with(element_numbers, tensor->type.element), shape);
    return copy_bytes(tensor, &host, READ), host;
}

static inline Tensor *borrowed_tensor(const Host *host) {
    if (host->is_absent) return tensor(host);
    Tensor *view = NEW(Tensor, NULL, type_of(host), lend(host->data, host->bytes));
    return CALL(LiteRtCreateTensorBufferFromHostMemory(&view->type, view->lent->data, host->bytes, NULL, &view->buffer)), view;
}

static inline Tensors *borrow_inputs(const Tensors *inputs) { return remade(inputs, borrowed_tensor); }

static inline Tensors *duplicate_inputs(const Tensors *inputs) {
    Tensors *copies = new_tensors(inputs->count);
    for (size_t at = 0; at < inputs->count; at++) {
        const Tensor *input = inputs->at[at];
        if (input->buffer) CALL(LiteRtDuplicateTensorBuffer(input->buffer));
        if (input->lent) input->lent->users++;
        copies->at[at] = NEW(Tensor, input->buffer, input->type, input->lent);
    }
    return copies;
}

// Models

typedef struct {
    size_t index, inputs, outputs;
    Object signature;
} Signature;

typedef struct {
    Object model;
    Lent *lent;
    // Those that are run.
    size_t count;
    Signature *signatures;
} Model;

static inline void free_model(Model *model) {
    LiteRtDestroyModel(model->model), let_go(model->lent), free(model->signatures), free(model);
}

static inline Model *with_signatures(Object loaded, Lent *lent) {
    size_t count = 0;
    bool is_sound = OK(LiteRtGetNumModelSignatures(loaded, &count));
    Model *model = NEW(Model, loaded, lent, 0, zeroed(count, sizeof(Signature)));
    for (size_t index = 0; is_sound && index < count; index++) {
        Signature it = {index, 0, 0, NULL};
        Text name;
        is_sound = OK(LiteRtGetModelSignature(loaded, index, &it.signature)) && OK(LiteRtGetSignatureKey(it.signature, &name)) &&
                   OK(LiteRtGetNumSignatureInputs(it.signature, &it.inputs)) && OK(LiteRtGetNumSignatureOutputs(it.signature, &it.outputs));
        if (is_sound && (!chosen_signatures || is_among(chosen_signatures, name))) model->signatures[model->count++] = it;
    }
    return is_sound ? model : (free_model(model), NULL);
}

static inline Model *load_path(Text path) {
    Object model;
    return OK(LiteRtCreateModelFromFile(environment, path, &model)) ? with_signatures(model, NULL) : NULL;
}

static inline Model *load(void) { return load_path(model_path); }
static inline void load_missing(void) { load_path("/dev/null/missing.tflite"); }

static inline Model *load_from(Bytes bytes) {
    Lent *lent = lend(bytes.data, bytes.size);
    Object model;
    return OK(LiteRtCreateModelFromBuffer(environment, lent->data, bytes.size, &model)) ? with_signatures(model, lent) : (let_go(lent), NULL);
}

static inline TensorType type_at(const Signature *it, bool is_input, size_t index) {
    Object tensor;
    TensorType type;
    CALL((is_input ? LiteRtGetSignatureInputName : LiteRtGetSignatureOutputName)(it->signature, index, &(Text){NULL}));
    CALL((is_input ? LiteRtGetSignatureInputTensorByIndex : LiteRtGetSignatureOutputTensorByIndex)(it->signature, index, &tensor));
    return CALL(LiteRtGetRankedTensorType(tensor, &type)), type;
}

// Compiled models

struct Session {
    Object compiled;
    const Model *model;
};

static inline void add_options(Object options, Text name, Text text) {
    Object part;
    CALL(LiteRtCreateOpaqueOptions(name, strdup(text), free, &part));
    CALL(LiteRtAddOpaqueOptions(options, part));
}

static inline Session *compile(const Model *model, Text cpu) {
    Object options, compiled;
    CALL(LiteRtCreateOptions(&options));
    CALL(LiteRtSetOptionsHardwareAccelerators(options, CPU));
    // Errors go to a buffer, and not to standard error.
    add_options(options, "runtime_options_string", "error_reporter_mode = 2\n");
    if (*cpu) add_options(options, "cpu_options", cpu);
    const bool has_compiled = OK(LiteRtCreateCompiledModel(environment, model->model, options, &compiled));
    return LiteRtDestroyOptions(options), has_compiled ? NEW(Session, compiled, model) : NULL;
}

static inline Session *open_session(const Model *model) { return compile(model, cpu_options); }
static inline void free_session(Session *session) { LiteRtDestroyCompiledModel(session->compiled), free(session); }

// Where a signature shows no free axis, each axis of a compiled model is tried with another size.
static inline bool describe(const Model *model) {
    Session *session = NULL;
    for (const Signature *it = model->signatures; it < model->signatures + model->count; it++) {
        bool shows_one = false;
        for (size_t at = 0; at < it->outputs; at++) type_at(it, false, at);
        for (size_t at = 0; at < it->inputs; at++) {
            const Layout layout = type_at(it, true, at).layout;
            for (size_t axis = 0; axis < rank_of(&layout); axis++) shows_one |= layout.sizes[axis] < 0;
        }
        if (!shows_one && !session) session = made(compile(model, "kernel_mode = \"builtin\"\n"));
        for (size_t at = 0; !shows_one && at < it->inputs; at++) {
            Layout layout = type_at(it, true, at).layout;
            for (size_t axis = 0; axis < rank_of(&layout); layout.sizes[axis++]--) {
                layout.sizes[axis]++;
                LiteRtCompiledModelResizeInputTensor(session->compiled, it->index, at, layout.sizes, rank_of(&layout));
            }
        }
    }
    if (session) free_session(session);
    return true;
}

static inline bool read_requirements(Session *session) {
    Object needs;
    for (const Signature *it = session->model->signatures; it < session->model->signatures + session->model->count; it++) {
        for (size_t at = 0; at < it->inputs; at++) CALL(LiteRtGetCompiledModelInputBufferRequirements(session->compiled, it->index, at, &needs));
        for (size_t at = 0; at < it->outputs; at++) CALL(LiteRtGetCompiledModelOutputBufferRequirements(session->compiled, it->index, at, &needs));
    }
    return true;
}

static inline bool invoke(Object compiled, const Signature *it, Tensor *const *inputs, size_t count, const Tensors *outputs) {
    Object *buffers = zeroed(count + outputs->count, sizeof(Object));
    for (size_t at = 0; at < count + outputs->count; at++) buffers[at] = (at < count ? inputs[at] : outputs->at[at - count])->buffer;
    const bool has_run = OK(LiteRtRunCompiledModel(compiled, it->index, count, buffers, outputs->count, buffers + count));
    return free(buffers), has_run;
}

// Where an output's shape depends on the data, LiteRT learns it only in a run, which fails if the
// buffer is too small. So a run that changes a shape is done again, with new buffers.
static inline Tensors *resize_and_run(Object compiled, const Signature *it, Tensor *const *inputs, size_t count) {
    for (size_t at = 0; at < count; at++) {
        const Layout *layout = &inputs[at]->type.layout;
        if (rank_of(layout) && !OK(LiteRtCompiledModelResizeInputTensor(compiled, it->index, at, layout->sizes, rank_of(layout)))) return NULL;
    }
    Layout *layouts = zeroed(it->outputs * 2, sizeof(Layout)), *learnt = layouts + it->outputs;
    Tensors *outputs = NULL;
    bool goes_on = OK(LiteRtGetCompiledModelOutputTensorLayouts(compiled, it->index, it->outputs, learnt, false));
    for (size_t tries = 0; goes_on && tries <= it->outputs; tries++) {
        bool has_run = true;
        memcpy(layouts, learnt, it->outputs * sizeof(Layout));
        outputs = new_tensors(it->outputs);
        for (size_t at = 0; has_run && at < it->outputs; at++) has_run = (outputs->at[at] = new_buffer((TensorType){type_at(it, false, at).element, layouts[at]}));
        has_run = has_run && invoke(compiled, it, inputs, count, outputs);
        goes_on = LiteRtGetCompiledModelOutputTensorLayouts(compiled, it->index, it->outputs, learnt, false) == 0 &&
                  memcmp(layouts, learnt, it->outputs * sizeof(Layout)) != 0;
        if (goes_on || !has_run) free_tensors(outputs), outputs = NULL;
    }
    return free(layouts), outputs;
}

// The inputs are those of all signatures. Each signature whose inputs are not absent is run.
static inline Tensors *run_each(Session *session, const Tensors *inputs, bool runs_twice) {
    Tensors *outputs = new_tensors(0);
    size_t first = 0;
    for (const Signature *it = session->model->signatures; it < session->model->signatures + session->model->count; it++) {
        const size_t count = it->inputs < inputs->count - first ? it->inputs : inputs->count - first;
        Tensor *const *own = inputs->at + first;
        first += count;
        // A signature with no inputs is run only together with all the others.
        size_t absent = 0;
        for (size_t at = 0; at < (it->inputs ? count : inputs->count); at++) absent += !(it->inputs ? own : inputs->at)[at]->buffer;
        if (absent > 0 && absent >= count) continue;
        Tensors *its = absent ? (fail("a signature is given only some of its inputs"), NULL) : resize_and_run(session->compiled, it, own, count);
        if (its && runs_twice) must(invoke(session->compiled, it, own, count, its));
        char *messages = NULL;
        if (!its) LiteRtCompiledModelGetErrorMessages(session->compiled, &messages);
        if (messages && *messages) fail("%s", messages);
        free(messages);
        CALL(LiteRtCompiledModelClearErrors(session->compiled));
        if (!its) return free_tensors(outputs), NULL;
        for (size_t at = 0; at < its->count; at++) append(&outputs, its->at[at]);
        free(its);
    }
    return outputs;
}

static inline Tensors *run(Session *session, const Tensors *inputs) { return run_each(session, inputs, false); }

// Runs, and runs again into the same outputs, as a caller does who keeps its buffers.
static inline Tensors *run_into(Session *session, const Tensors *inputs) { return run_each(session, inputs, true); }
