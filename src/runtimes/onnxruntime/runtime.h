// ONNX Runtime's C API. The library is opened at run time, so no header or linker flag is needed.

#pragma once

#include "binding.h"

// Null on success.
typedef void *Status;
typedef const char *Text;

// Each has its position in OrtApi.
#define FUNCTIONS(F) \
    F(2, Text, GetErrorMessage, Status) \
    F(3, Status, CreateEnv, int, Text, Object *) \
    F(6, Status, DisableTelemetryEvents, Object) \
    F(7, Status, CreateSession, Object, Text, Object, Object *) \
    F(8, Status, CreateSessionFromArray, Object, const void *, size_t, Object, Object *) \
    F(9, Status, Run, Object, Object, const Text *, const Object *, size_t, const Text *, size_t, Object *) \
    F(10, Status, CreateSessionOptions, Object *) \
    F(13, Status, SetSessionExecutionMode, Object, int) \
    F(14, Status, EnableProfiling, Object, Text) \
    F(17, Status, DisableMemPattern, Object) \
    F(19, Status, DisableCpuMemArena, Object) \
    F(23, Status, SetSessionGraphOptimizationLevel, Object, int) \
    F(24, Status, SetIntraOpNumThreads, Object, int) \
    F(25, Status, SetInterOpNumThreads, Object, int) \
    F(30, Status, SessionGetInputCount, Object, size_t *) \
    F(31, Status, SessionGetOutputCount, Object, size_t *) \
    F(32, Status, SessionGetOverridableInitializerCount, Object, size_t *) \
    F(33, Status, SessionGetInputTypeInfo, Object, size_t, Object *) \
    F(34, Status, SessionGetOutputTypeInfo, Object, size_t, Object *) \
    F(36, Status, SessionGetInputName, Object, size_t, Object, char **) \
    F(37, Status, SessionGetOutputName, Object, size_t, Object, char **) \
    F(38, Status, SessionGetOverridableInitializerName, Object, size_t, Object, char **) \
    F(39, Status, CreateRunOptions, Object *) \
    F(48, Status, CreateTensorAsOrtValue, Object, const int64_t *, size_t, int, Object *) \
    F(49, Status, CreateTensorWithDataAsOrtValue, Object, void *, size_t, const int64_t *, size_t, int, Object *) \
    F(51, Status, GetTensorMutableData, Object, void **) \
    F(52, Status, FillStringTensor, Object, char *const *, size_t) \
    F(53, Status, GetStringTensorDataLength, Object, size_t *) \
    F(54, Status, GetStringTensorContent, Object, void *, size_t, size_t *, size_t) \
    F(60, Status, GetTensorElementType, Object, int *) \
    F(61, Status, GetDimensionsCount, Object, size_t *) \
    F(62, Status, GetDimensions, Object, int64_t *, size_t) \
    F(65, Status, GetTensorTypeAndShape, Object, Object *) \
    F(67, Status, GetValueType, Object, int *) \
    F(69, Status, CreateCpuMemoryInfo, int, int, Object *) \
    F(76, Status, AllocatorFree, Object, void *) \
    F(78, Status, GetAllocatorWithDefaultOptions, Object *) \
    F(80, Status, GetValue, Object, int, Object, Object *) \
    F(81, Status, GetValueCount, Object, size_t *) \
    F(82, Status, CreateValue, const Object *, size_t, int, Object *) \
    F(93, void, ReleaseStatus, Status) \
    F(94, void, ReleaseMemoryInfo, Object) \
    F(95, void, ReleaseSession, Object) \
    F(96, void, ReleaseValue, Object) \
    F(97, void, ReleaseRunOptions, Object) \
    F(98, void, ReleaseTypeInfo, Object) \
    F(99, void, ReleaseTensorTypeAndShapeInfo, Object) \
    F(100, void, ReleaseSessionOptions, Object) \
    F(111, Status, SessionGetModelMetadata, Object, Object *) \
    F(112, Status, ModelMetadataGetProducerName, Object, Object, char **) \
    F(113, Status, ModelMetadataGetGraphName, Object, Object, char **) \
    F(115, Status, ModelMetadataGetDescription, Object, Object, char **) \
    F(116, Status, ModelMetadataLookupCustomMetadataMap, Object, Object, Text, char **) \
    F(118, void, ReleaseModelMetadata, Object) \
    F(123, Status, ModelMetadataGetCustomMetadataMapKeys, Object, Object, char ***, int64_t *) \
    F(130, Status, AddSessionConfigEntry, Object, Text, Text) \
    F(133, Status, RunWithBinding, Object, Object, Object) \
    F(134, Status, CreateIoBinding, Object, Object *) \
    F(135, void, ReleaseIoBinding, Object) \
    F(136, Status, BindInput, Object, Text, Object) \
    F(138, Status, BindOutputToDevice, Object, Text, Object) \
    F(140, Status, GetBoundOutputValues, Object, Object, Object **, size_t *) \
    F(141, void, ClearBoundInputs, Object) \
    F(142, void, ClearBoundOutputs, Object) \
    F(144, Status, CreateAndRegisterAllocator, Object, Object, Object) \
    F(157, void, ReleaseArenaCfg, Object) \
    F(164, Status, CreateArenaCfgV2, const Text *, const size_t *, size_t, Object *) \
    F(165, Status, AddRunConfigEntry, Object, Text, Text) \
    F(192, Status, HasValue, Object, int *) \
    F(228, Status, RegisterCustomOpsLibrary_V2, Object, Text)

#define DECLARE_ENTRY(position, ...) DECLARE(__VA_ARGS__)
#define FIND_ENTRY(position, Result, name, ...) *(void **)&name = table[position];
FUNCTIONS(DECLARE_ENTRY)

enum { API_VERSION = 15, LOG_ONLY_FATAL = 4, DEVICE_ALLOCATOR = 0, ARENA_ALLOCATOR = 1, DEFAULT_MEMORY = 0 };
enum { TENSOR = 1, SEQUENCE = 2, MAP = 3 };

static const int onnx_numbers[ELEMENTS] = {9, 2, 4, 12, 13, 3, 5, 6, 7, 10, 1, 11, 8, 16};

static Object environment, allocator, cpu;

// `configure` may set these. An input that has a default is fed only if it is among the names.
static Text arenas_to_shrink;
static const Text *with_data;

static inline bool ok(Status status) {
    if (!status) return true;
    fail("%s", GetErrorMessage(status));
    return ReleaseStatus(status), false;
}

#define CALL(call) must(ok(call))

static inline void start(const char *library_path) {
    // Otherwise recent builds upload telemetry from the moment they are loaded.
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    struct Base { void **(*table)(uint32_t); } *(*base)(void);
    *(void **)&base = symbol(open_library(library_path, RTLD_LAZY), "OrtGetApiBase");
    void **table = base()->table(API_VERSION);
    must(table || fail("ONNX Runtime 1.%d or later is needed", API_VERSION));
    FUNCTIONS(FIND_ENTRY)
    CALL(CreateEnv(LOG_ONLY_FATAL, "", &environment));
    CALL(DisableTelemetryEvents(environment));
    CALL(GetAllocatorWithDefaultOptions(&allocator));
    CALL(CreateCpuMemoryInfo(DEVICE_ALLOCATOR, DEFAULT_MEMORY, &cpu));
}

// On the CPU, only an arena that the environment shares out can be given a strategy.
static inline void use_a_shared_arena(Object options, size_t strategy) {
    static bool is_registered;
    CALL(AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    if (is_registered) return;
    Object memory, arena;
    CALL(CreateCpuMemoryInfo(ARENA_ALLOCATOR, DEFAULT_MEMORY, &memory));
    CALL(CreateArenaCfgV2(&(Text){"arena_extend_strategy"}, &strategy, 1, &arena));
    CALL(CreateAndRegisterAllocator(environment, memory, arena));
    ReleaseArenaCfg(arena), ReleaseMemoryInfo(memory), is_registered = true;
}

static inline void release(void *block) {
    if (block) CALL(AllocatorFree(allocator, block));
}

// Values

// Memory of the caller's that a tensor points into. A binding keeps it too.
typedef struct {
    size_t users;
    uint64_t data[];
} Buffer;

static inline void let_go(Buffer *buffer) {
    if (buffer && --buffer->users == 0) free(buffer);
}

struct Tensor {
    // It is null for an input that is absent.
    Object value;
    Buffer *buffer;
    // What it was made from, if it is no plain tensor.
    Host *source;
};

static inline Tensor *adopt(Object value) { return NEW(Tensor, value, NULL, NULL); }

static inline void free_tensor(Tensor *tensor) {
    ReleaseValue(tensor->value);
    let_go(tensor->buffer);
    if (tensor->source) free_host(*tensor->source);
    free(tensor->source), free(tensor);
}

static inline bool is_plain(const Host *host) { return !*host->containers && !host->is_absent; }

static inline Tensor *empty_tensor(Element element, Shape shape) {
    Object value;
    CALL(CreateTensorAsOrtValue(allocator, shape.sizes, shape.rank, onnx_numbers[element], &value));
    return adopt(value);
}

// An item of a sequence, or the keys or the values of a map.
static inline Host part_of(const Host *host, size_t index) {
    if (*host->containers == 's') {
        const size_t count = host->count / (size_t)host->shape.sizes[0];
        const char *first = (char *)host->data + index * count * element_sizes[host->element];
        return within(host->containers + 1, filled(host->element, shape_with(host->shape.rank - 1, host->shape.sizes + 1), first, count));
    }
    if (index == 1) return within("", copy_of(host));
    const Host keys = blank(*host->containers == 'M' ? STRING : I64, shape_with(1, host->shape.sizes));
    for (size_t key = 0; key < keys.count; key++) {
        if (keys.element == I64) ((int64_t *)keys.data)[key] = (int64_t)key;
        if (keys.element == STRING) must(asprintf(&strings_in(&keys)[key], "%zu", key) > 0);
    }
    return keys;
}

static inline Tensor *tensor(const Host *host) {
    if (is_plain(host)) {
        Tensor *plain = empty_tensor(host->element, host->shape);
        return fill(plain, host), plain;
    }
    Tensor *whole = adopt(NULL);
    *(whole->source = zeroed(1, sizeof(Host))) = copy_of(host);
    if (host->is_absent) return whole;
    const bool is_sequence = *host->containers == 's';
    Tensors *parts = new_tensors(is_sequence ? (size_t)host->shape.sizes[0] : 2);
    Object *values = zeroed(parts->count, sizeof(Object));
    for (size_t at = 0; at < parts->count; at++) values[at] = (parts->at[at] = tensor_of(part_of(host, at)))->value;
    CALL(CreateValue(values, parts->count, is_sequence ? SEQUENCE : MAP, &whole->value));
    return free(values), free_tensors(parts), whole;
}

static inline void fill(Tensor *to, const Host *host) {
    void *data;
    if (!is_plain(host)) {
        // A sequence or a map cannot be written to.
        Tensor *other = tensor(host), old = *to;
        *to = *other, *other = old, free_tensor(other);
    } else if (host->count > 0 && host->element == STRING) {
        CALL(FillStringTensor(to->value, strings_in(host), host->count));
    } else if (host->count > 0) {
        CALL(GetTensorMutableData(to->value, &data));
        memcpy(data, host->data, host->bytes);
    }
}

static inline Tensor *borrowed_tensor(const Host *host) {
    if (host->element == STRING || !is_plain(host)) return tensor(host);
    Tensor *view = adopt(NULL);
    (view->buffer = zeroed(1, sizeof(Buffer) + host->bytes + 8))->users = 1;
    CALL(CreateTensorWithDataAsOrtValue(cpu, view->buffer->data, host->bytes, host->shape.sizes, host->shape.rank,
                                        onnx_numbers[host->element], &view->value));
    return fill(view, host), view;
}

static inline Tensors *borrow_inputs(const Tensors *inputs) { return remade(inputs, borrowed_tensor); }

// It is 0 for a value that is absent.
static inline int type_of(const Tensor *tensor) {
    int type = 0;
    if (tensor->value) CALL(HasValue(tensor->value, &type));
    if (type) CALL(GetValueType(tensor->value, &type));
    return type;
}

static inline Element element_and_shape(const Tensor *tensor, Shape *shape) {
    Object info;
    int number;
    CALL(GetTensorTypeAndShape(tensor->value, &info));
    CALL(GetTensorElementType(info, &number));
    CALL(GetDimensionsCount(info, &shape->rank));
    must(shape->rank <= MOST_AXES || fail("a tensor has %zu axes", shape->rank));
    CALL(GetDimensions(info, shape->sizes, shape->rank));
    return ReleaseTensorTypeAndShapeInfo(info), element_with(onnx_numbers, number);
}

// Of a sequence or a map, every part is read.
static inline Host to_host(const Tensor *tensor) {
    const int type = type_of(tensor);
    size_t count = 0;
    if (type != TENSOR) {
        if (type) CALL(GetValueCount(tensor->value, &count));
        for (size_t at = 0; at < count; at++) {
            Tensor *part = adopt(NULL);
            CALL(GetValue(tensor->value, (int)at, allocator, &part->value));
            free_host(to_host(part)), free_tensor(part);
        }
        return tensor->source ? copy_of(tensor->source) : absent();
    }
    Shape shape = {0, {0}};
    const Element element = element_and_shape(tensor, &shape);
    const Host host = blank(element, shape);
    void *data;
    if (element != STRING) {
        CALL(GetTensorMutableData(tensor->value, &data));
        if (host.bytes > 0) memcpy(host.data, data, host.bytes);
        return host;
    }
    size_t *starts = zeroed(host.count + 1, sizeof(size_t));
    CALL(GetStringTensorDataLength(tensor->value, &starts[host.count]));
    CALL(GetStringTensorContent(tensor->value, data = zeroed(starts[host.count], 1), starts[host.count], starts, host.count));
    for (size_t at = 0; at < host.count; at++) strings_in(&host)[at] = strndup((char *)data + starts[at], starts[at + 1] - starts[at]);
    return free(data), free(starts), host;
}

// Sessions

typedef struct {
    size_t count;
    char **at;
} Names;

struct Session {
    Object session, run_options;
    Names inputs, outputs;
};

// The model is the session.
typedef Session Model;

static inline Names names(Object session, Status (*count)(Object, size_t *), Status (*name)(Object, size_t, Object, char **)) {
    Names all;
    CALL(count(session, &all.count));
    all.at = zeroed(all.count, sizeof(char *));
    for (size_t at = 0; at < all.count; at++) CALL(name(session, at, allocator, &all.at[at]));
    return all;
}

static inline void free_names(Names all) {
    for (size_t at = 0; at < all.count; at++) release(all.at[at]);
    free(all.at);
}

static inline Names fed_inputs(Object session) {
    Names fed = names(session, SessionGetInputCount, SessionGetInputName);
    if (!with_data) return fed;
    const Names defaults = names(session, SessionGetOverridableInitializerCount, SessionGetOverridableInitializerName);
    fed.at = made(realloc(fed.at, (fed.count + defaults.count + 1) * sizeof(char *)));
    for (size_t at = 0; at < defaults.count; at++) {
        if (is_among(with_data, defaults.at[at])) fed.at[fed.count++] = defaults.at[at], defaults.at[at] = NULL;
    }
    return free_names(defaults), fed;
}

// From the file, unless there are bytes.
static inline Session *load_from(Bytes bytes) {
    Object options, session, run_options = NULL;
    CALL(CreateSessionOptions(&options));
    configure(options);
    const bool has_loaded = ok(bytes.data ? CreateSessionFromArray(environment, bytes.data, bytes.size, options, &session)
                                          : CreateSession(environment, model_path, options, &session));
    ReleaseSessionOptions(options);
    if (!has_loaded) return NULL;
    if (arenas_to_shrink) {
        CALL(CreateRunOptions(&run_options));
        CALL(AddRunConfigEntry(run_options, "memory.enable_memory_arena_shrinkage", arenas_to_shrink));
    }
    return NEW(Session, session, run_options, fed_inputs(session), names(session, SessionGetOutputCount, SessionGetOutputName));
}

static inline Session *load(void) { return load_from((Bytes){NULL, 0}); }

static inline void free_session(Session *session) {
    ReleaseSession(session->session), ReleaseRunOptions(session->run_options);
    free_names(session->inputs), free_names(session->outputs), free(session);
}

static inline void free_model(Model *model) { free_session(model); }

static inline bool describe(Session *session) {
    Object type;
    const Names inputs = names(session->session, SessionGetInputCount, SessionGetInputName);
    free_names(names(session->session, SessionGetOutputCount, SessionGetOutputName));
    for (size_t at = 0; at < inputs.count; at++) CALL(SessionGetInputTypeInfo(session->session, at, &type)), ReleaseTypeInfo(type);
    for (size_t at = 0; at < session->outputs.count; at++) CALL(SessionGetOutputTypeInfo(session->session, at, &type)), ReleaseTypeInfo(type);
    return free_names(inputs), true;
}

static inline bool read_metadata(Session *session) {
    Object data;
    char *text, **keys;
    int64_t count;
    CALL(SessionGetModelMetadata(session->session, &data));
    CALL(ModelMetadataGetProducerName(data, allocator, &text)), release(text);
    CALL(ModelMetadataGetGraphName(data, allocator, &text)), release(text);
    CALL(ModelMetadataGetDescription(data, allocator, &text)), release(text);
    CALL(ModelMetadataGetCustomMetadataMapKeys(data, allocator, &keys, &count));
    for (int64_t at = 0; at < count; at++) {
        CALL(ModelMetadataLookupCustomMetadataMap(data, allocator, keys[at], &text));
        release(text), release(keys[at]);
    }
    return release(keys), ReleaseModelMetadata(data), true;
}

static inline Text input_name(const Session *session, size_t at) {
    return must(at < session->inputs.count || fail("the model has fewer inputs")), session->inputs.at[at];
}

// Takes `outputs`. The runtime makes those that are null.
static inline Tensors *run_with(Session *session, const Tensors *inputs, Tensors *outputs) {
    Text *fed = zeroed(inputs->count, sizeof(Text));
    Object *from = zeroed(inputs->count, sizeof(Object)), *to = zeroed(outputs->count, sizeof(Object));
    size_t count = 0;
    for (size_t at = 0; at < inputs->count; at++) {
        if (inputs->at[at]->value) fed[count] = input_name(session, at), from[count++] = inputs->at[at]->value;
    }
    for (size_t at = 0; at < outputs->count; at++) to[at] = outputs->at[at] ? outputs->at[at]->value : NULL;
    const bool has_run = ok(Run(session->session, session->run_options, fed, from, count, (const Text *)session->outputs.at, outputs->count, to));
    for (size_t at = 0; has_run && at < outputs->count; at++) {
        if (!outputs->at[at]) outputs->at[at] = adopt(to[at]);
    }
    free(fed), free(from), free(to);
    return has_run ? outputs : (free_tensors(outputs), NULL);
}

static inline Tensors *run(Session *session, const Tensors *inputs) {
    return run_with(session, inputs, new_tensors(session->outputs.count));
}

// Runs once to learn the shapes of the outputs, and again into tensors of the caller's.
static inline Tensors *run_into(Session *session, const Tensors *inputs) {
    Tensors *first = made(run(session, inputs)), *given = new_tensors(first->count);
    for (size_t at = 0; at < first->count; at++) {
        if (type_of(first->at[at]) != TENSOR) continue;
        Shape shape = {0, {0}};
        const Element element = element_and_shape(first->at[at], &shape);
        given->at[at] = empty_tensor(element, shape);
    }
    given = run_with(session, inputs, given);
    return free_tensors(first), given;
}

// Bindings

typedef struct {
    Object binding;
    Session *session;
    // The runtime shares a bound tensor, but not the caller's memory behind one.
    size_t count;
    Buffer **buffers;
} Binding;

static inline Binding *new_binding(Session *session) {
    Object binding;
    return ok(CreateIoBinding(session->session, &binding)) ? NEW(Binding, binding, session, 0, NULL) : NULL;
}

static inline void drop_buffers(Binding *binding) {
    while (binding->count > 0) let_go(binding->buffers[--binding->count]);
    free(binding->buffers), binding->buffers = NULL;
}

static inline void free_binding(Binding *binding) { ReleaseIoBinding(binding->binding), drop_buffers(binding), free(binding); }

static inline bool bind(Binding *binding, const Tensors *inputs) {
    Buffer **buffers = zeroed(inputs->count, sizeof(Buffer *));
    for (size_t at = 0; at < inputs->count; at++) {
        // An input that is absent now may have been bound before.
        if (!inputs->at[at]->value) ClearBoundInputs(binding->binding);
        if ((buffers[at] = inputs->at[at]->buffer)) buffers[at]->users++;
    }
    for (size_t at = 0; at < inputs->count; at++) {
        if (inputs->at[at]->value) CALL(BindInput(binding->binding, input_name(binding->session, at), inputs->at[at]->value));
    }
    drop_buffers(binding);
    return binding->buffers = buffers, binding->count = inputs->count, true;
}

static inline bool clear_binding(Binding *binding) {
    return ClearBoundInputs(binding->binding), ClearBoundOutputs(binding->binding), drop_buffers(binding), true;
}

// The outputs are bound anew, or the last run's would be written over, whatever their shape.
static inline Tensors *run_binding(Binding *binding) {
    const Session *session = binding->session;
    Object *values = NULL;
    size_t count;
    for (size_t at = 0; at < session->outputs.count; at++) CALL(BindOutputToDevice(binding->binding, session->outputs.at[at], cpu));
    if (!ok(RunWithBinding(session->session, session->run_options, binding->binding))) return NULL;
    CALL(GetBoundOutputValues(binding->binding, allocator, &values, &count));
    Tensors *outputs = new_tensors(count);
    for (size_t at = 0; at < count; at++) outputs->at[at] = adopt(values[at]);
    return release(values), outputs;
}
