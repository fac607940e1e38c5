// leakproof for C: finds the leaks of an API, and shrinks each to a minimal trace of calls.
// The manual is docs/c.md. cbindgen makes this file of src/ffi/c, so make any change there.

#ifndef LEAKPROOF_H
#define LEAKPROOF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An operation has at most this many arguments, with the handles that it makes.
#define LEAKPROOF_MOST_ARGS 16

// How a check ended. The numbers are the exit statuses of the `leakproof` command.
typedef enum leakproof_outcome {
  LEAKPROOF_CLEAN = 0,
  LEAKPROOF_FINDINGS = 1,
  // The check could not be made, and the text says why.
  LEAKPROOF_ERROR = 2,
  // Something was tested too little to be called clean.
  LEAKPROOF_INCONCLUSIVE = 3,
} leakproof_outcome;

// The operations of a subject, and the settings of its check. One thread uses it at a time.
//
// The functions that fill it in return nothing. Its check reports their first mistake as an error.
// They copy every string.
typedef struct leakproof_api leakproof_api;

// One fault, with the minimal trace that shows it.
typedef struct leakproof_finding {
  // Such as "leak", "growth" or "crash".
  const char *kind;
  // Such as "c-heap", "fd" or a gauge's name. It is empty if nothing grows.
  const char *resource;
  // In bytes for memory, and otherwise a count.
  double per_lap;
  const char *trace;
  // All that the report says of it.
  const char *text;
} leakproof_finding;

// The result of a check. It owns all that it points to.
typedef struct leakproof_report {
  enum leakproof_outcome outcome;
  // The whole report, for a person.
  const char *text;
  // One element of `results` in the command's JSON report, or a profile's JSON.
  const char *json;
  const struct leakproof_finding *findings;
  size_t finding_count;
} leakproof_report;

// A kind of handle, such as a model or a tensor. It is never 0.
typedef uint32_t leakproof_kind;

// Destroys a handle.
typedef void (*leakproof_destroy)(void *handle, void *context);

// Reads a count that the subject keeps itself.
typedef uint64_t (*leakproof_gauge)(void *context);

// One argument of an operation.
typedef union leakproof_arg {
  // A handle that the operation uses, or the place for one that it makes.
  void *handle;
  int64_t value;
} leakproof_arg;

// An operation. It gets its arguments in the order in which they were declared, and returns 0 if it
// has succeeded. Any other status is a failed call, and so is a handle that is left null.
typedef int (*leakproof_op)(union leakproof_arg *args, void *context);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Returns one with no operations and the default settings, for `leakproof_api_free`.
struct leakproof_api *leakproof_api_new(void);

// Does nothing with a null pointer.
void leakproof_api_free(struct leakproof_api *api);

// Searches the operations for leaks. The report is never null, and is for `leakproof_report_free`.
//
// The operations run in workers: this program, started again. So the code before the check runs
// again in each, and must do the same every time. Earlier checks return there at once.
struct leakproof_report *leakproof_api_check(const struct leakproof_api *api);

// Counts what each operation allocates. The outcome is `LEAKPROOF_FINDINGS` if one is over its
// budget, and the text says which. Otherwise it is as `leakproof_api_check`.
struct leakproof_report *leakproof_api_profile(const struct leakproof_api *api);

// For `leakproof.hpp`: reports then speak C++, and each handle must be a block from
// `leakproof_uncounted`. A `mistake` that is not null becomes the error.
void leakproof_speak_cpp(struct leakproof_api *api, const char *mistake);

// In an operation: says why it fails, for a report to quote. Returns a status of failure.
int leakproof_fail(const char *why);

// For `leakproof.hpp`: zeroed memory to keep a handle in, which is not the subject's. It is for
// `free`, and null if there is none.
void *leakproof_uncounted(size_t size, size_t alignment);

// Declares a kind of handle. `destroy` gets `context`, and is null if a handle owns nothing.
leakproof_kind leakproof_add_kind(struct leakproof_api *api,
                                  const char *name,
                                  leakproof_destroy destroy,
                                  void *context);

// No trace has more than `most` live handles of this kind, as when each is very large.
void leakproof_at_most(struct leakproof_api *api, leakproof_kind kind, size_t most);

// Lets a lap on a new thread use handles of this kind that another thread made.
void leakproof_crosses_threads(struct leakproof_api *api, leakproof_kind kind);

// Declares a count, such as of device memory. It is read after every lap and judged like a heap.
void leakproof_add_gauge(struct leakproof_api *api, const char *name, leakproof_gauge read, void *context);

// Declares an operation. The functions from here to `leakproof_max_bytes` describe the one that
// was declared last. Those up to `leakproof_range` each add an argument to it.
void leakproof_add_op(struct leakproof_api *api, const char *name, leakproof_op function, void *context);

// The operation stores a new handle in this argument. After a failed call it is not looked at.
void leakproof_makes(struct leakproof_api *api, leakproof_kind kind);

// A handle that the operation only reads.
void leakproof_reads(struct leakproof_api *api, leakproof_kind kind);

// A handle that the operation changes. It is no other argument of the same call.
void leakproof_writes(struct leakproof_api *api, leakproof_kind kind);

// A handle that must outlive those that the operation makes.
void leakproof_parent(struct leakproof_api *api, leakproof_kind kind);

// A handle that must outlive those that the operation writes or makes, which keep a pointer to it.
void leakproof_keeps(struct leakproof_api *api, leakproof_kind kind);

// A handle that the operation owns from then on, also if it fails.
void leakproof_takes(struct leakproof_api *api, leakproof_kind kind);

// A handle that the operation owns if it succeeds. If it fails, the handle is destroyed.
void leakproof_takes_if_ok(struct leakproof_api *api, leakproof_kind kind);

// A whole number from `low` to `high`, with both. Traces show it under `name`.
void leakproof_range(struct leakproof_api *api, const char *name, int64_t low, int64_t high);

// The operation is called only while the handle that was added last is in this state. Repeat it to
// allow several. A handle begins in the state "new".
void leakproof_when(struct leakproof_api *api, const char *state);

// A call that succeeds leaves the handle that was added last in this state. It must write it.
void leakproof_then(struct leakproof_api *api, const char *state);

// Marks an error path, which need never succeed.
void leakproof_may_fail(struct leakproof_api *api);

// A budget for `leakproof_api_profile`: once warm, no call may allocate more often.
void leakproof_max_allocations(struct leakproof_api *api, uint64_t allocations);

// A budget for `leakproof_api_profile`: once warm, no call may ask for more bytes in all.
void leakproof_max_bytes(struct leakproof_api *api, uint64_t bytes);

// For a program with several tests: names the one that is running. A worker is started with
// `arguments`, a list that ends in a null pointer, and they must make it run that test alone. They
// follow the program's own, unless `replace` is set. `leakproof.hpp` does this for GoogleTest,
// Catch2 and doctest.
void leakproof_set_test(struct leakproof_api *api, const char *name, const char *const *arguments, bool replace);

// Sets a variable in the environment of the workers.
void leakproof_set_variable(struct leakproof_api *api, const char *name, const char *value);

// Why no check can be made in this program, as in a build with AddressSanitizer, or else null.
// A check would be an error with the same words. A test can ask first, and skip itself.
const char *leakproof_obstacle(void);

// Does nothing with a null pointer.
void leakproof_report_free(struct leakproof_report *report);

// Fixes the cases and their order. By default each check takes a new seed, and reports it.
void leakproof_set_seed(struct leakproof_api *api, uint64_t seed);

// The number of random cases, on top of the systematic ones. 256 by default.
void leakproof_set_cases(struct leakproof_api *api, uint32_t cases);

// How long growth must last to be a finding. 4,096 laps by default.
void leakproof_set_laps(struct leakproof_api *api, uint32_t laps);

// The time after which no new case starts. 60 s by default.
void leakproof_set_time(struct leakproof_api *api, double seconds);

// The time by which the report is out. By default three times `time`, and at least 3 minutes.
void leakproof_set_deadline(struct leakproof_api *api, double seconds);

// How long one call may take before it is a hang. 30 s by default.
void leakproof_set_call_timeout(struct leakproof_api *api, double seconds);

// The growth that ends a run early. By default 4 GiB, or a quarter of the available memory.
void leakproof_set_memory_limit(struct leakproof_api *api, uint64_t bytes);

// The most that the subject may keep between calls, even if that is bounded. No limit by default.
void leakproof_set_max_retained(struct leakproof_api *api, uint64_t bytes);

// How many traces run side by side, each in a process of its own. One by default.
void leakproof_set_jobs(struct leakproof_api *api, size_t jobs);

// Whether some traces make each lap on a new thread. They do by default.
void leakproof_set_new_threads(struct leakproof_api *api, bool new_threads);

// Whether minimal traces are written to `proptest-regressions/leaks/`. They are by default.
void leakproof_set_save(struct leakproof_api *api, bool save);

// The subject's name, in the report and for saved traces. By default the test's, or the program's.
void leakproof_set_name(struct leakproof_api *api, const char *name);

// Runs this one trace to a verdict in place of a search.
void leakproof_set_replay(struct leakproof_api *api, const char *trace);

// Reads allowances from a TOML file, or from a LeakSanitizer suppression file.
void leakproof_allow_file(struct leakproof_api *api, const char *path);

// Tolerates leaks whose stack has a function or source file that matches `pattern`. They are still
// listed. One that grows by more than `max_per_lap` fails all the same; that may be `INFINITY`.
void leakproof_allow_frame(struct leakproof_api *api, const char *pattern, const char *reason, double max_per_lap);

// The same for leaks whose stack passes through a shared library whose file name matches.
void leakproof_allow_library(struct leakproof_api *api, const char *pattern, const char *reason, double max_per_lap);

// The same for leaks that the operation `name` allocates, or whose minimal loop ends with it.
void leakproof_allow_op(struct leakproof_api *api, const char *name, const char *reason, double max_per_lap);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LEAKPROOF_H */
