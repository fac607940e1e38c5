// Makes the check that its first argument names, prints the report's JSON, and exits with the outcome.

#include <leakproof.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *mode;

static bool is(const char *name) { return strcmp(mode, name) == 0; }

static void destroy(void *handle, void *context) {
    (void)context;
    free(handle);
}

static int make(leakproof_arg *args, void *context) {
    (void)context;
    args[1].handle = is("null") ? NULL : calloc((size_t)args[0].value, 1);
    return is("status") ? (free(args[1].handle), 22) : 0;
}

static int split(leakproof_arg *args, void *context) {
    (void)context;
    args[0].handle = malloc(8);
    args[2].handle = is("half") ? NULL : malloc(8);
    return 0;
}

static int copy(leakproof_arg *args, void *context) {
    void *volatile staging = malloc(*(size_t *)context); // leaks
    (void)args;
    if (!is("leak") && !is("allowed")) free(staging);
    if (is("crash")) abort();
    return is("why") ? leakproof_fail("the shapes differ") : 0;
}

static void make_a_mistake(leakproof_api *api, leakproof_kind tensor) {
    if (is("kind")) leakproof_reads(api, 9);
    if (is("name")) leakproof_add_op(api, NULL, copy, NULL);
    if (is("function")) leakproof_add_op(api, "run", NULL, NULL);
    if (is("twice")) leakproof_add_op(api, "copy", copy, NULL);
    if (is("range")) leakproof_range(api, "n", 2, 1);
    if (is("then")) leakproof_then(api, "full");
    if (is("when")) leakproof_when(api, "full");
    if (is("time")) leakproof_set_time(api, -1);
    if (is("replay")) leakproof_set_replay(api, "paste()");
    for (int count = 0; is("many") && count < LEAKPROOF_MOST_ARGS; count++) leakproof_reads(api, tensor);
}

int main(int count, char **words) {
    size_t staging = 300;
    leakproof_api *api = leakproof_api_new();
    mode = count > 1 ? words[1] : "";
    if (is("open file") && !fopen(words[0], "r")) return 9;
    if (is("early")) leakproof_may_fail(api);

    leakproof_kind tensor = leakproof_add_kind(api, "tensor", destroy, NULL);
    leakproof_add_op(api, "zeros", make, NULL);
    leakproof_range(api, "size", 1, 64);
    leakproof_makes(api, tensor);
    leakproof_add_op(api, "split", split, NULL);
    leakproof_makes(api, tensor);
    leakproof_reads(api, tensor);
    leakproof_makes(api, tensor);
    if (is("half")) leakproof_may_fail(api);
    leakproof_add_op(api, "copy", copy, &staging);
    leakproof_writes(api, tensor);
    leakproof_reads(api, tensor);
    make_a_mistake(api, tensor);
    if (is("allowed")) leakproof_allow_op(api, "copy", "known", INFINITY);

    leakproof_set_seed(api, 1);
    leakproof_set_cases(api, 16);
    leakproof_set_save(api, false);
    leakproof_report *report = leakproof_api_check(is("no api") ? NULL : api);
    const int outcome = (int)report->outcome;
    puts(report->json);
    leakproof_report_free(report);
    leakproof_api_free(api);
    return outcome;
}
