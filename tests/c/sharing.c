// Each call adds the id of its process to a file. With an argument, it also changes a local of `main`.

#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <leakproof.h>
#include <stdio.h>
#include <unistd.h>

static int call(leakproof_arg *args, void *calls) {
    char line[32];
    const int log = open("runners", O_WRONLY | O_APPEND | O_CREAT, 0600);
    const int length = snprintf(line, sizeof line, "%d\n", (int)getpid());
    const int has_failed = write(log, line, (size_t)length) != length;
    (void)args;
    if (calls) ++*(int *)calls;
    return close(log) || has_failed;
}

int main(int count, char **words) {
    int calls = 0;
    leakproof_api *api = leakproof_api_new();
    (void)words;
    leakproof_add_op(api, "call", call, count > 1 ? &calls : NULL);
    leakproof_set_cases(api, 32);
    leakproof_set_laps(api, 16);
    leakproof_set_save(api, false);
    leakproof_report *report = leakproof_api_check(api);
    const int outcome = (int)report->outcome;
    puts(report->json);
    leakproof_report_free(report);
    leakproof_api_free(api);
    return outcome;
}
