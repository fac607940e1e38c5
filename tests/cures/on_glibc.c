/* Prints the resident bytes after threads have freed nearly all that they allocated, one after another. */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

#include "heap.h"

static sem_t done;

static void cure(void) {
    // CURE
}

static void *churn(void *nothing) {
    void *blocks[1000];
    for (int at = 0; at < 1000; at++) blocks[at] = memset(malloc(8192), 1, 8192);
    for (int at = 0; at < 999; at++) free(blocks[at]);
    sem_post(&done);
    pause();
    return nothing;
}

int main(void) {
    pthread_t thread;
    long pages;
    cure();
    sem_init(&done, 0, 0);
    for (int count = 0; count < 4; count++) OK(pthread_create(&thread, NULL, churn, NULL) || sem_wait(&done));
    cure();
    OK(fscanf(fopen("/proc/self/statm", "r"), "%*d %ld", &pages) != 1);
    printf("%ld\n", pages * 4096);
}
