// Runs the laps, and says whether they show the fault.

#pragma once

#include "support.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

typedef void Lap(size_t number);

static bool has_same_values;

// Takes `[--same-values] [MODEL]`.
static inline void read_arguments(char **words, const char *usual_model) {
    has_same_values = words[1] && strcmp(words[1], "--same-values") == 0;
    model_path = words[1 + has_same_values] ? words[1 + has_same_values] : usual_model;
}

// Goes through the whole range, out of order, before it repeats a value.
static inline size_t shuffled(size_t lap, size_t low, size_t high) {
    return has_same_values ? low : low + lap * 2654435761u % (high - low + 1);
}

// The live bytes on glibc's heap, with the allocator's padding.
static inline long long heap(void) {
    const struct mallinfo2 counts = mallinfo2();
    return (long long)(counts.uordblks + counts.hblkhd);
}

// The pages that this process has touched, which can grow although no allocator is asked for more.
static inline long long resident(void) {
    char line[256];
    long long kib = 0;
    FILE *status = made(fopen("/proc/self/status", "r"));
    while (fgets(line, sizeof line, status) && sscanf(line, "RssAnon: %lld", &kib) != 1) {}
    return fclose(status), kib * 1024;
}

// Runs the laps in four windows, each twice as long as the last. One-time set-up and a cache that
// fills are no growth: the lowest reading has to rise from each window to the next.
static inline bool grows(Lap *lap, size_t laps, long long (*read)(void), const char *what) {
    long long lowest[4], last[4];
    size_t number = 1;
    bool rises = true;
    for (int window = 0; window < 4; window++) {
        const size_t end = laps >> (3 - window);
        for (lowest[window] = INT64_MAX; number <= end; number++) {
            lap(number);
            last[window] = read();
            if (number > end / 2 && last[window] < lowest[window]) lowest[window] = last[window];
        }
        rises &= window == 0 || lowest[window] > lowest[window - 1];
    }
    for (int window = 0; window < 4; window++) printf("after %5zu laps: %12lld bytes live\n", laps >> (3 - window), last[window]);
    if (!rises) return printf("%s does not grow\n", what), false;
    return printf("%s grows by %.1f bytes per lap\n", what, (double)(last[3] - last[2]) / (double)(laps - laps / 2)), true;
}

// Whether more bytes stay live on the heap between laps than the limit allows.
static inline bool keeps(Lap *lap, size_t laps, long long limit) {
    const long long loaded = heap();
    long long most = 0;
    for (size_t number = 1; number <= laps; number++) {
        lap(number);
        if (heap() - loaded > most) most = heap() - loaded;
    }
    printf("the heap keeps %lld bytes between laps, and the limit is %lld\n", most, limit);
    return most > limit;
}

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double lap_began;

// Returns only in a child process, and ends with 1 if that crashes or hangs. With the variable
// REPRO_CHILD set it returns at once, as a debugger needs.
static inline void go_on_in_a_child(void) {
    enum { TIME_LIMIT = 300 };
    lap_began = seconds();
    const pid_t child = getenv("REPRO_CHILD") ? 0 : fork();
    if (child == 0) return;
    must(child > 0 || fail("no process can be started"));
    int status;
    for (; waitpid(child, &status, WNOHANG) != child; usleep(20000)) {
        if (seconds() - lap_began < TIME_LIMIT) continue;
        kill(child, SIGKILL);
        printf("the calls had not ended after %d s\n", TIME_LIMIT);
        leave(1);
    }
    if (WIFSIGNALED(status)) printf("the calls ended with SIG%s\n", sigabbrev_np(WTERMSIG(status)));
    if (WIFEXITED(status)) printf("the calls ended with the status %d\n", WEXITSTATUS(status));
    leave(WIFEXITED(status) && (WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == 2) ? WEXITSTATUS(status) : 1);
}

// Whether the setup or a lap was too slow.
static inline bool repeat(Lap *lap, size_t laps, double most_seconds) {
    for (size_t number = 1; number <= laps; number++, lap_began = seconds()) {
        lap(number);
        const double time = seconds() - lap_began;
        if (time > most_seconds) return printf("lap %zu ended after %.1f s\n", number, time), true;
    }
    return false;
}

typedef struct {
    Lap *lap;
    size_t number;
} Work;

static inline void *do_work(void *work) { return ((Work *)work)->lap(((Work *)work)->number), NULL; }

// glibc would give each thread the stack of the last, and with it the same pthread_self(), which hides
// what is kept for each thread. So each stack is put a page higher than the last.
static inline void on_a_new_thread(Lap *lap, size_t number) {
    enum { STACK = 8 << 20, PAGE = 4096, MOST_THREADS = 4096 };
    static char *stacks;
    if (!stacks) stacks = mmap(NULL, STACK + MOST_THREADS * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    pthread_attr_t with;
    Work work = {lap, number};
    must((stacks != MAP_FAILED && !pthread_attr_init(&with) &&
          !pthread_attr_setstack(&with, stacks + number % MOST_THREADS * PAGE, STACK) &&
          !pthread_create(&thread, &with, do_work, &work) && !pthread_join(thread, NULL)) ||
         fail("no thread could be started"));
    pthread_attr_destroy(&with);
}
