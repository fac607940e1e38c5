// Checks Tizen's ML Single API, and an engine on top of it, with GLib's test framework.
//
// The header asks that a model be closed before its data is destroyed, lest a run still use that. Here
// none can: no timeout is set, and the model allocates no output of its own.

#include <glib.h>
#include <leakproof.h>
#include <stdio.h>
#include <string.h>

#include "engine.h"

// An operation that is one expression. H(n) is a handle, V(n) a number, and &H(n) the place for a new handle.
#define OP(name, status) static int name(leakproof_arg* args, void* context) { return status; }
#define H(n) (args[n].handle)
#define V(n) ((unsigned)args[n].value)

static int describe_vector(ml_tensors_info_h info, unsigned index, unsigned length) {
    const int status = ml_tensors_info_set_tensor_type(info, index, ML_TENSOR_TYPE_FLOAT32);
    return status ? status : ml_tensors_info_set_tensor_dimension(info, index, (ml_tensor_dimension){length});
}

static int make_vectors(unsigned count, unsigned length, ml_tensors_info_h* info) {
    g_assert_cmpint(ml_tensors_info_create(info) || ml_tensors_info_set_count(*info, count), ==, 0);
    for (unsigned index = 0; index < count; index++) g_assert_cmpint(describe_vector(*info, index, length), ==, 0);
    return 0;
}

static int read_name(leakproof_arg* args, void* context) {
    g_autofree char* name = NULL;
    return ml_tensors_info_get_tensor_name(H(0), V(1), &name);
}

static int open_engine(leakproof_arg* args, void* is_faulty) {
    ml_tensors_info_h info;
    make_vectors(2, 4, &info);
    H(0) = engine_open(MODEL, info, is_faulty);
    return ml_tensors_info_destroy(info);
}

OP(vectors, make_vectors(V(0), V(1), &H(2)))
OP(open_model, ml_single_open(&H(1), MODEL, H(0), H(0), ML_NNFW_TYPE_CUSTOM_FILTER, ML_NNFW_HW_ANY))
OP(input_info, ml_single_get_input_info(H(0), &H(1)))
OP(output_info, ml_single_get_output_info(H(0), &H(1)))
OP(new_data, ml_tensors_data_create(H(0), &H(1)))
OP(write_data, ml_tensors_data_set_tensor_data(H(0), V(1), &(float){1}, sizeof(float)))
OP(read_data, ml_tensors_data_get_tensor_data(H(0), V(1), &(void*){NULL}, &(size_t){0}))
OP(invoke, ml_single_invoke(H(0), H(1), &H(2)))
OP(invoke_fast, ml_single_invoke_fast(H(0), H(1), H(2)))
OP(invoke_dynamic, ml_single_invoke_dynamic(H(0), H(1), H(2), &H(3), &H(4)))
OP(set_input_info, ml_single_set_input_info(H(0), H(1)))
OP(empty_info, (V(0) ? ml_tensors_info_create_extended : ml_tensors_info_create)(&H(1)))
OP(set_count, ml_tensors_info_set_count(H(0), V(1)))
OP(set_vector, describe_vector(H(0), V(1), V(2)))
OP(set_name, ml_tensors_info_set_tensor_name(H(0), V(1), "tensor"))
OP(clone_info, ml_tensors_info_clone(H(0), H(1)))
OP(clone_data, ml_tensors_data_clone(H(0), &H(1)))
OP(data_info, ml_tensors_data_get_info(H(0), &H(1)))
OP(count_tensors, !engine_count_tensors(H(0)))
OP(get_buffers, !engine_get_buffers(H(0)))
OP(set_input, !engine_set_input(H(0), V(1), 1))
OP(run, !engine_run(H(0)))
OP(output, !engine_get_output(H(0), V(1), &(float){0}))

static void close_model(void* handle, void* context) { ml_single_close(handle); }
static void destroy_info(void* handle, void* context) { ml_tensors_info_destroy(handle); }
static void destroy_data(void* handle, void* context) { ml_tensors_data_destroy(handle); }
static void close_engine(void* handle, void* context) { engine_close(handle); }

// Declares an operation under its own name. The rest are its arguments, in order.
#define DECLARE(name, ...) leakproof_add_op(api, #name, name, NULL), __VA_ARGS__
#define READS(kind) leakproof_reads(api, kind)
#define WRITES(kind) leakproof_writes(api, kind)
#define MAKES(kind) leakproof_makes(api, kind)
#define RANGE(name, low, high) leakproof_range(api, #name, low, high)

static leakproof_api* declare_the_api(bool has_all_calls) {
    leakproof_api* api = leakproof_api_new();
    const leakproof_kind single = leakproof_add_kind(api, "single", close_model, NULL);
    const leakproof_kind info = leakproof_add_kind(api, "info", destroy_info, NULL);
    const leakproof_kind data = leakproof_add_kind(api, "data", destroy_data, NULL);
    DECLARE(vectors, RANGE(count, 1, 2), RANGE(length, 1, 2), MAKES(info));
    DECLARE(open_model, READS(info), MAKES(single));
    DECLARE(input_info, READS(single), MAKES(info));
    DECLARE(output_info, READS(single), MAKES(info));
    DECLARE(new_data, READS(info), MAKES(data));
    DECLARE(write_data, WRITES(data), RANGE(index, 0, 1));
    DECLARE(read_data, READS(data), RANGE(index, 0, 1));
    DECLARE(invoke, WRITES(single), READS(data), MAKES(data));
    DECLARE(invoke_fast, WRITES(single), READS(data), WRITES(data));
    if (!has_all_calls) return api;
    DECLARE(invoke_dynamic, WRITES(single), READS(data), READS(info), MAKES(data), MAKES(info));
    DECLARE(set_input_info, WRITES(single), READS(info));
    DECLARE(empty_info, RANGE(extended, 0, 1), MAKES(info));
    DECLARE(set_count, WRITES(info), RANGE(count, 1, 2));
    DECLARE(set_vector, WRITES(info), RANGE(index, 0, 1), RANGE(length, 1, 2));
    DECLARE(set_name, WRITES(info), RANGE(index, 0, 1));
    DECLARE(read_name, READS(info), RANGE(index, 0, 1));
    DECLARE(clone_info, WRITES(info), READS(info));
    DECLARE(clone_data, READS(data), MAKES(data));
    DECLARE(data_info, READS(data), MAKES(info));
    return api;
}

static leakproof_api* declare_the_engine(bool is_faulty) {
    leakproof_api* api = leakproof_api_new();
    const leakproof_kind engine = leakproof_add_kind(api, "engine", close_engine, NULL);
    leakproof_add_op(api, "open", open_engine, GINT_TO_POINTER(is_faulty)), MAKES(engine);
    DECLARE(count_tensors, READS(engine));
    DECLARE(get_buffers, WRITES(engine));
    DECLARE(set_input, WRITES(engine), RANGE(index, 0, 1));
    DECLARE(run, WRITES(engine));
    DECLARE(output, READS(engine), RANGE(index, 0, 1));
    return api;
}

// Takes the API, and expects a leak for each of these calls. With none it must be clean. Returns the number of findings.
static size_t expect_leaks(leakproof_api* api, const char* const* calls) {
    leakproof_set_test(api, g_test_get_path(), (const char*[]){"-p", g_test_get_path(), NULL}, true);
    leakproof_set_save(api, false);
    leakproof_set_time(api, 20);
    leakproof_report* report = leakproof_api_check(api);
    const size_t count = report->finding_count;
    fprintf(stderr, "%s\n", report->text);
    g_assert_cmpint(report->outcome, ==, *calls ? LEAKPROOF_FINDINGS : LEAKPROOF_CLEAN);
    for (size_t at = 0; *calls; calls++, at = 0) {
        while (at < count && (strcmp(report->findings[at].kind, "leak") || !strstr(report->findings[at].trace, *calls))) at++;
        g_assert_cmpuint(at, <, count);
    }
    leakproof_report_free(report);
    leakproof_api_free(api);
    return count;
}

static void plain_cycle(void) { expect_leaks(declare_the_api(false), (const char*[]){NULL}); }
static void all_calls(void) { expect_leaks(declare_the_api(true), (const char*[]){"clone_info(", NULL}); }
static void fixed_engine(void) { expect_leaks(declare_the_engine(false), (const char*[]){NULL}); }

static void faulty_engine(void) {
    const char* const calls[] = {"count_tensors(", "get_buffers(", "run(", NULL};
    g_assert_cmpuint(expect_leaks(declare_the_engine(true), calls), ==, 3);
}

int main(int count, char** words) {
    g_test_init(&count, &words, NULL);
    // GLib's tests abort on the warnings with which the API refuses a call.
    g_log_set_always_fatal(G_LOG_FATAL_MASK);
    g_test_add_func("/leaks/the-plain-cycle-is-clean", plain_cycle);
    g_test_add_func("/leaks/a-clone-loses-the-old-names", all_calls);
    g_test_add_func("/leaks/the-faulty-engine-has-three", faulty_engine);
    g_test_add_func("/leaks/the-fixed-engine-is-clean", fixed_engine);
    return g_test_run();
}
