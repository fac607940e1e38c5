/* Replaces one of 1,024 live blocks, chosen at random, by one of 16 to LARGEST bytes.
 * Usage: churn LARGEST THREADS. It prints the mean nanoseconds for that, on the slowest thread. */

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A mean over seconds includes what a meter does only now and then. */
static const double NANOSECONDS = 2e9;
enum { LIVE_BLOCKS = 1024, BATCH = 10000, MOST_THREADS = 64 };

static uint64_t sizes;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void *one_thread(void *mean) {
    char *volatile blocks[LIVE_BLOCKS] = {0};
    uint64_t random = 1, done = 0;
    double began = now();
    for (; now() - began < NANOSECONDS; done += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            random = random * 6364136223846793005u + 1;
            free(blocks[random >> 54]);
            char *block = malloc(16 + ((uint32_t)(random >> 22) * sizes >> 32));
            *block = 1;
            blocks[random >> 54] = block;
        }
    }
    *(double *)mean = (now() - began) / done;
    for (int i = 0; i < LIVE_BLOCKS; i++) free(blocks[i]);
    return NULL;
}

/* memray follows only Python, which calls this in a shared library. */
void churn(int largest, int count) {
    pthread_t threads[MOST_THREADS];
    double means[MOST_THREADS], slowest = 0;
    sizes = largest - 15;
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, one_thread, &means[i]);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        if (means[i] > slowest) slowest = means[i];
    }
    printf("figures: %f\n", slowest);
}

int main(int count, char **words) {
    if (count != 3 || atoi(words[1]) < 16 || atoi(words[2]) > MOST_THREADS) return 2;
    churn(atoi(words[1]), atoi(words[2]));
}
