/* An extension for ONNX Runtime with the operator my.Foo, whose output is all zeros. It loses LOST
 * bytes in each run. The functions of the C API are taken by their positions in its table. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void (*Function)(void);
static const Function *api;
#define CALL(index, ...) ((void *(*)(__VA_ARGS__))api[index])

static void *create(void) { return malloc(1); }
static const char *name(void) { return "Foo"; }
static const char *on_the_cpu(void) { return NULL; }
static int is_float(void) { return 1; }
static int is_required(void) { return 0; }
static size_t one(void) { return 1; }

static void compute(void *kernel, void *context) {
    static const int64_t shape[] = {1, 16};
    void *output, *data;
    (void)kernel;
    CALL(91, void *, size_t, const int64_t *, size_t, void **)(context, 0, shape, 2, &output);
    CALL(51, void *, void **)(output, &data);
    memset(data, 0, 16 * sizeof(float));
    if (LOST) {
        void *volatile lost = malloc(LOST);
        (void)lost;
    }
}

/* Version 8 of OrtCustomOp. The functions of later ones are null. */
static const struct {
    uint32_t version;
    Function functions[40];
} foo = {8, {(Function)create, (Function)name, (Function)on_the_cpu, (Function)is_float, (Function)one,
             (Function)is_float, (Function)one, (Function)compute, (Function)free, (Function)is_required,
             (Function)is_required}};

static void *domain;

__attribute__((destructor)) static void release_domain(void) { CALL(101, void *)(domain); }

void *RegisterCustomOps(void *options, const Function *(*const *base)(uint32_t)) {
    api = base[0](1);
    if (!domain) {
        CALL(26, const char *, void **)("my", &domain);
        CALL(27, void *, const void *)(domain, &foo);
    }
    return CALL(28, void *, void *)(options, domain);
}
