// llama.cpp's C API. The library is opened at run time, so no header or linker flag is needed.

#pragma once

#include "binding.h"

#include <sys/mman.h>

typedef const char *Text;

// A struct that goes by value, with room for that of any build.
typedef struct {
    _Alignas(8) unsigned char bytes[1024];
} Opaque;

// The fields of llama_model_params and llama_context_params. A build is known by the last number of the
// release of llama-cpp-python 0.3 that has it.
typedef struct {
    Text name;
    bool is_of_context;
    size_t size;
    bool has_default;
    int64_t by_default;
    int first_release, last_release;
} Field;

#include "fields.h"

#define FUNCTIONS(F) \
    F(Opaque, llama_model_default_params, void) \
    F(Opaque, llama_context_default_params, void) \
    F(void, llama_log_set, void (*)(int, Text, void *), void *) \
    F(void *, ggml_set_abort_callback, void (*)(Text)) \
    F(size_t, ggml_backend_dev_count, void) \
    F(void, ggml_backend_load_all_from_path, Text) \
    F(void, llama_backend_init, void) \
    F(Object, llama_model_load_from_file, Text, Opaque) \
    F(void, llama_model_free, Object) \
    F(bool, llama_model_has_encoder, Object) \
    F(int32_t, llama_model_n_ctx_train, Object) \
    F(int32_t, llama_model_n_embd_out, Object) \
    F(uint32_t, llama_model_n_cls_out, Object) \
    F(int32_t, llama_model_meta_count, Object) \
    F(int32_t, llama_model_meta_key_by_index, Object, int32_t, char *, size_t) \
    F(int32_t, llama_model_meta_val_str_by_index, Object, int32_t, char *, size_t) \
    F(Text, llama_model_chat_template, Object, Text) \
    F(int32_t, llama_chat_apply_template, Text, const Text *, size_t, bool, char *, int32_t) \
    F(Object, llama_model_get_vocab, Object) \
    F(int, llama_vocab_type, Object) \
    F(int32_t, llama_vocab_n_tokens, Object) \
    F(int32_t, llama_tokenize, Object, Text, int32_t, int32_t *, int32_t, bool, bool) \
    F(int32_t, llama_detokenize, Object, const int32_t *, int32_t, char *, int32_t, bool, bool) \
    F(Object, llama_init_from_model, Object, Opaque) \
    F(void, llama_free, Object) \
    F(uint32_t, llama_n_ctx, Object) \
    F(uint32_t, llama_n_batch, Object) \
    F(uint32_t, llama_n_ubatch, Object) \
    F(int, llama_pooling_type, Object) \
    F(void, llama_set_embeddings, Object, bool) \
    F(Opaque, llama_batch_get_one, int32_t *, int32_t) \
    F(int32_t, llama_encode, Object, Opaque) \
    F(int32_t, llama_decode, Object, Opaque) \
    F(const float *, llama_get_logits_ith, Object, int32_t) \
    F(const float *, llama_get_embeddings_ith, Object, int32_t) \
    F(const float *, llama_get_embeddings_seq, Object, int32_t) \
    F(Object, llama_get_memory, Object) \
    F(void, llama_memory_clear, Object, bool) \
    F(bool, llama_memory_can_shift, Object) \
    F(int32_t, llama_memory_seq_pos_max, Object, int32_t) \
    F(bool, llama_memory_seq_rm, Object, int32_t, int32_t, int32_t) \
    F(void, llama_memory_seq_add, Object, int32_t, int32_t, int32_t, int32_t) \
    F(size_t, llama_state_get_size, Object) \
    F(size_t, llama_state_get_data, Object, void *, size_t) \
    F(size_t, llama_state_set_data, Object, const void *, size_t) \
    F(Object, llama_sampler_chain_init, bool) \
    F(void, llama_sampler_chain_add, Object, Object) \
    F(Object, llama_sampler_init_grammar, Object, Text, Text) \
    F(Object, llama_sampler_init_top_k, int32_t) \
    F(Object, llama_sampler_init_penalties, int32_t, float, float, float) \
    F(Object, llama_sampler_init_dist, uint32_t) \
    F(Object, llama_sampler_clone, Object) \
    F(void, llama_sampler_reset, Object) \
    F(int32_t, llama_sampler_sample, Object, Object, int32_t) \
    F(void, llama_sampler_free, Object)
FUNCTIONS(DECLARE)

// From this release on, llama_sampler_init_penalties takes the size of the vocabulary first.
enum { NEWER_PENALTIES = 35 };
static Object (*newer_penalties)(int32_t, int32_t, float, float, float);

enum { LOG_ERROR = 4, NO_POOLING = 0, RANKING = 4, FULL = 1 };

static int release;
// Those of a model, and those of a context.
static Opaque params[2];

// Where a field is in this release. It is null if the release lacks it.
static inline unsigned char *place_of(const Field *wanted) {
    size_t end = 0;
    for (const Field *field = fields; field->name; field++) {
        if (field->is_of_context != wanted->is_of_context || release < field->first_release || release > field->last_release) continue;
        const size_t offset = (end + field->size - 1) / field->size * field->size;
        if (field == wanted) return params[field->is_of_context].bytes + offset;
        end = offset + field->size;
    }
    return NULL;
}

// A field that is added or removed moves those after it, so the defaults tell the release.
static inline bool has_its_defaults(void) {
    for (const Field *field = fields; field->name; field++) {
        if (field->has_default && place_of(field) && memcmp(place_of(field), &field->by_default, field->size) != 0) return false;
    }
    return true;
}

static inline void set_field(Text name, int64_t value) {
    for (const Field *field = fields; field->name; field++) {
        if (strcmp(field->name, name) == 0 && place_of(field)) memcpy(place_of(field), &value, field->size);
    }
}

static inline void keep_errors(int level, Text line, void *context) {
    if ((void)context, level == LOG_ERROR) fail("%s", line);
}

// Without this, a failed assertion starts a debugger to print the stack before it aborts.
static inline void print_assertion(Text message) { fprintf(stderr, "%s\n", message); }

static inline void start(const char *library_path) {
    static void *no_devices[1];
    void *library = open_library(library_path, RTLD_LAZY);
    FUNCTIONS(FIND)
    *(void **)&newer_penalties = symbol(library, "llama_sampler_init_penalties");
    params[0] = llama_model_default_params(), params[1] = llama_context_default_params();
    for (release = fields->last_release; !has_its_defaults(); release--) {
        must(release > fields->first_release || fail("this llama.cpp lays out its parameters in another way: see fields.h"));
    }
    llama_log_set(keep_errors, NULL);
    ggml_set_abort_callback(print_assertion);
    // Some builds have even the CPU's backend as a plugin, beside the library.
    if (ggml_backend_dev_count() == 0) ggml_backend_load_all_from_path(beside(library_path, ""));
    llama_backend_init();
    set_field("devices", (int64_t)(intptr_t)no_devices);
    configure(NULL);
}

// llama.cpp takes and gives plain arrays, so a tensor is the host's.
struct Tensor {
    Host host;
};

static inline Tensor *tensor(const Host *host) { return NEW(Tensor, copy_of(host)); }
static inline Host to_host(const Tensor *tensor) { return copy_of(&tensor->host); }
static inline void fill(Tensor *tensor, const Host *host) { free_host(tensor->host), tensor->host = copy_of(host); }
static inline void free_tensor(Tensor *tensor) { free_host(tensor->host), free(tensor); }

// Models

typedef struct {
    Object model, vocabulary;
} Model;

static inline Model *load_path(Text path) {
    const Object model = llama_model_load_from_file(path, params[0]);
    return model ? NEW(Model, model, llama_model_get_vocab(model)) : NULL;
}

static inline Model *load(void) { return load_path(model_path); }
static inline void free_model(Model *model) { llama_model_free(model->model), free(model); }
static inline bool describe(const Model *model) { return model != NULL; }

// llama.cpp reads only files, so the bytes go into one that is in memory.
static inline Model *load_from(Bytes bytes) {
    char path[32];
    FILE *file = fdopen(memfd_create("model.gguf", MFD_CLOEXEC), "w");
    must((file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && !fflush(file)) || fail("no file can be made in memory"));
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
    Model *model = load_path(path);
    return fclose(file), model;
}

static inline bool read_metadata(const Model *model) {
    char text[256];
    for (int32_t at = 0; at < llama_model_meta_count(model->model); at++) {
        llama_model_meta_key_by_index(model->model, at, text, sizeof text);
        llama_model_meta_val_str_by_index(model->model, at, text, sizeof text);
    }
    return true;
}

// llama.cpp aborts on anything but a vector of ids that are in the vocabulary.
static inline const Host *prompt_in(const Model *model, const Tensors *inputs) {
    const Host *prompt = inputs->count == 1 ? &inputs->at[0]->host : NULL;
    if (!prompt || prompt->element != I32 || prompt->shape.rank != 1 || prompt->count == 0) return fail("the input is no prompt"), NULL;
    for (size_t at = 0; at < prompt->count; at++) {
        const int32_t token = ((int32_t *)prompt->data)[at];
        if (token < 0 || token >= llama_vocab_n_tokens(model->vocabulary)) return fail("there is no token %d", token), NULL;
    }
    return prompt;
}

static inline bool has_text(const Model *model) { return llama_vocab_type(model->vocabulary) != 0; }

// The result is for `free`. Given too little room, llama.cpp returns the room that it needs, negated.
static inline Bytes text_of(const Model *model, const Tensors *inputs, Text ending) {
    const Host *prompt = has_text(model) ? prompt_in(model, inputs) : NULL;
    if (!prompt) return (Bytes){NULL, 0};
    const int32_t room = abs(llama_detokenize(model->vocabulary, prompt->data, (int32_t)prompt->count, &(char){0}, 0, false, true));
    char *text = zeroed((size_t)room + strlen(ending) + 1, 1);
    const int32_t length = llama_detokenize(model->vocabulary, prompt->data, (int32_t)prompt->count, text, room, false, true);
    return (Bytes){(unsigned char *)text, (size_t)(stpcpy(text + (length > 0 ? length : 0), ending) - text)};
}

static inline void detokenize(const Model *model, const Tensors *inputs) { free(text_of(model, inputs, "").data); }

static inline void tokenize(const Model *model, const Tensors *inputs) {
    const Bytes text = text_of(model, inputs, " Où est 東京?");
    if (!text.data) return;
    const int32_t room = abs(llama_tokenize(model->vocabulary, (Text)text.data, (int32_t)text.size, &(int32_t){0}, 0, true, true));
    int32_t *tokens = zeroed((size_t)room, sizeof(int32_t));
    llama_tokenize(model->vocabulary, (Text)text.data, (int32_t)text.size, tokens, room, true, true);
    free(tokens), free(text.data);
}

static inline void apply_chat_template(const Model *model) {
    char text[1024];
    llama_chat_apply_template(llama_model_chat_template(model->model, NULL), (Text[]){"user", "Why does my process grow?"}, 1, true, text, sizeof text);
}

static inline void try_grammar(const Model *model, Text grammar) {
    const Object sampler = has_text(model) ? llama_sampler_init_grammar(model->vocabulary, grammar, "root") : NULL;
    if (sampler) llama_sampler_free(sampler);
}

static inline void parse_grammar(const Model *model) { try_grammar(model, "root ::= word ([ ,] word){0,8}\nword ::= [a-z]+"); }
static inline void parse_bad_grammar(const Model *model) { try_grammar(model, "root ::= word ([ ,] word){0,8}"); }

// Samplers

typedef struct {
    Object chain;
    // The last token that it chose, which is the next to be decoded.
    int32_t token;
} Sampler;

static inline Sampler *new_sampler(const Model *model) {
    const Object chain = llama_sampler_chain_init(true);
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(40));
    llama_sampler_chain_add(chain, release < NEWER_PENALTIES ? llama_sampler_init_penalties(64, 1.1f, 0, 0)
                                                             : newer_penalties(llama_vocab_n_tokens(model->vocabulary), 64, 1.1f, 0, 0));
    llama_sampler_chain_add(chain, llama_sampler_init_dist(1));
    return NEW(Sampler, chain, 0);
}

static inline Sampler *clone_sampler(const Sampler *sampler) { return NEW(Sampler, made(llama_sampler_clone(sampler->chain)), sampler->token); }
static inline bool reset_sampler(Sampler *sampler) { return llama_sampler_reset(sampler->chain), true; }
static inline void free_sampler(Sampler *sampler) { llama_sampler_free(sampler->chain), free(sampler); }

// Contexts. All their tokens are in sequence 0.

struct Session {
    Object context;
    // It is null for an encoder, which sees a prompt all at once, and gives an embedding.
    Object memory;
    const Model *model;
};

static inline Session *open_session(const Model *model) {
    const Object context = llama_init_from_model(model->model, params[1]);
    if (!context) return NULL;
    const Object memory = llama_model_has_encoder(model->model) ? NULL : llama_get_memory(context);
    return llama_set_embeddings(context, !memory), NEW(Session, context, memory, model);
}

static inline void free_session(Session *session) { llama_free(session->context), free(session); }

static inline int32_t process(Session *session, int32_t *tokens, size_t count) {
    return (session->memory ? llama_decode : llama_encode)(session->context, llama_batch_get_one(tokens, (int32_t)count));
}

// Forgets earlier tokens, and gives the logits after this prompt, or else its embedding.
static inline Tensors *run(Session *session, const Tensors *inputs) {
    const Object context = session->context, model = session->model->model;
    const Host *prompt = prompt_in(session->model, inputs);
    if (!prompt) return NULL;
    // llama.cpp aborts on a batch that is too long, and an encoder's cannot be split.
    const size_t batch = session->memory ? llama_n_batch(context) : prompt->count;
    if (session->memory) llama_memory_clear(session->memory, false);
    if (session->memory ? prompt->count > llama_n_ctx(context) : batch > llama_n_ubatch(context) || batch > (size_t)llama_model_n_ctx_train(model)) {
        return fail("the prompt is too long"), NULL;
    }
    for (size_t at = 0; at < prompt->count; at += batch) {
        if (process(session, (int32_t *)prompt->data + at, batch < prompt->count - at ? batch : prompt->count - at) != 0) return NULL;
    }
    const int pooling = llama_pooling_type(context);
    const float *floats = session->memory         ? llama_get_logits_ith(context, -1)
                          : pooling == NO_POOLING ? llama_get_embeddings_ith(context, -1)
                                                  : llama_get_embeddings_seq(context, 0);
    const int64_t count = session->memory      ? llama_vocab_n_tokens(session->model->vocabulary)
                          : pooling == RANKING ? (int32_t)llama_model_n_cls_out(model)
                                               : llama_model_n_embd_out(model);
    if (!floats) return NULL;
    Tensors *outputs = new_tensors(1);
    return outputs->at[0] = NEW(Tensor, filled(F32, shape_with(1, &count), floats, (size_t)count)), outputs;
}

static inline void decode_bad_token(Session *session) { process(session, &(int32_t){llama_vocab_n_tokens(session->model->vocabulary)}, 1); }

static inline void clear_memory(Session *session) {
    if (session->memory) llama_memory_clear(session->memory, true);
}

// Decodes the sampler's last token, and samples the next. A full memory is cleared first.
static inline void generate(Session *session, Sampler *sampler) {
    if (!session->memory) return;
    int32_t status = process(session, &sampler->token, 1);
    if (status == FULL) clear_memory(session), status = process(session, &sampler->token, 1);
    if (status == 0) sampler->token = llama_sampler_sample(sampler->chain, session->context, -1);
}

static inline int32_t half_of(Object memory) { return (llama_memory_seq_pos_max(memory, 0) + 1) / 2; }

// Forgets the later half of the tokens, as for a new prompt that begins like the last.
static inline void trim_memory(Session *session) {
    if (session->memory) llama_memory_seq_rm(session->memory, 0, half_of(session->memory), -1);
}

// Forgets the earlier half of the tokens and moves the rest down, as for a long chat.
static inline void shift_memory(Session *session) {
    if (!session->memory || !llama_memory_can_shift(session->memory)) return;
    const int32_t half = half_of(session->memory);
    if (llama_memory_seq_rm(session->memory, 0, 0, half)) llama_memory_seq_add(session->memory, 0, half, -1, -half);
}

typedef Bytes State;

static inline void free_state(State *state) { free(state->data), free(state); }

static inline State *save_state(Session *session) {
    const size_t room = llama_state_get_size(session->context);
    State *state = NEW(State, zeroed(room, 1), 0);
    state->size = llama_state_get_data(session->context, state->data, room);
    return state->size > 0 ? state : (free_state(state), NULL);
}

static inline bool restore_state(Session *session, const State *state) { return llama_state_set_data(session->context, state->data, state->size) > 0; }

// Restores half of a state, which fails midway, and then clears what was restored.
static inline void restore_cut_off(Session *session, const State *state) {
    if (!restore_state(session, &(State){state->data, state->size / 2})) clear_memory(session);
}
