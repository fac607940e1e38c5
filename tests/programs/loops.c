/* Programs for `leakproof watch`. Usage: loops KIND [fixed] */

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int is_fixed;
static char **words;

struct node {
    struct node *next;
    char text[56];
};

static struct node *history;
static __thread struct node *own_history;

static struct node *push(struct node *list) {
    struct node *node = calloc(1, sizeof *node); /* push */
    node->next = list;
    return node;
}

static void free_list(struct node *list) {
    while (list) {
        struct node *next = list->next;
        free(list);
        list = next;
    }
}

static void rest(void) { usleep(2000); }

static void infer(int leaks) {
    char *volatile input = malloc(4000);
    char *volatile output = strdup("a result that nobody frees"); /* infer */
    free(input);
    if (!leaks) free(output);
    rest();
}

static void lose(void) {
    for (;;) infer(!is_fixed);
}

static void hold(void) {
    for (;; rest()) history = push(history);
}

static void hold_in_a_thread_local(void) {
    for (;; rest()) own_history = push(own_history);
}

/* Only a local variable holds the list, and it is never freed. */
static void hold_and_return(void) {
    struct node *list = NULL;
    for (int i = 0; i < 1500; i++, rest()) list = push(list);
}

/* The array is being moved for much of the time, and is all that holds the nodes. */
static void hold_in_an_array(void) {
    struct node **all = NULL;
    for (size_t count = 1;; count++) {
        all = realloc(all, count * sizeof *all);
        all[count - 1] = push(NULL);
        for (int i = 0; i < 2000; i++) all = realloc(all, (count + i % 2) * sizeof *all);
    }
}

/* Start-up that loses some blocks and keeps more, a cache that fills, and a queue that is emptied. */
static void bounded(void) {
    static struct node *cache[100];
    for (int i = 0; i < 100; i++) {
        infer(1);
        history = push(history);
    }
    struct node *queue = NULL;
    for (int i = 0;; i++, rest()) {
        free(cache[i % 100]);
        cache[i % 100] = push(NULL);
        queue = push(queue);
        if (i % 150 == 0) {
            free_list(queue);
            queue = NULL;
        }
    }
}

static void fill_a_pool(void) {
    size_t size = (size_t)1 << 32;
    char *pool = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    madvise(pool, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 4096, infer(0)) pool[at] = 1;
}

static void open_files(void) {
    for (;; usleep(20000)) {
        if (open("/dev/null", O_RDONLY) < 0) exit(1);
    }
}

/* Three forked workers and one that is started anew. Only the second leaks. */
static void workers(void) {
    for (int worker = 0; worker < 4; worker++) {
        if (fork() != 0) continue;
        if (worker == 3) execl(words[0], words[0], "lose", "fixed", NULL);
        if (worker == 1) printf("%d\n", getpid());
        fflush(stdout);
        for (;;) infer(worker == 1 && !is_fixed);
    }
    while (wait(NULL) > 0) continue;
}

static void *churn(void *unused) {
    for (;;) {
        char *volatile block = malloc(100000);
        free(block);
    }
    return unused;
}

/* Each child must get the meter's lock free, though another thread holds it much of the time. */
static void fork_while_busy(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
    for (int i = 0; i < 300; i++) {
        int status;
        if (fork() == 0) {
            char *volatile block = malloc(100000);
            _exit(block == NULL);
        }
        if (wait(&status) < 0 || status != 0) exit(1);
        infer(0);
    }
    sleep(1);
}

static void *speak_late(void *unused) {
    for (int i = 0; i < 500; i++) infer(0);
    printf("the last thread\n");
    return unused;
}

static void end_the_first_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, speak_late, NULL);
    pthread_exit(NULL);
}

/* As a daemon does, it closes every descriptor, and then takes the lowest numbers for itself. */
static void close_everything(void) {
    for (int i = 0; i < 100; i++) infer(1);
    closefrom(3);
    for (int i = 3; i < 40; i++) {
        if (open("own.txt", O_WRONLY | O_CREAT, 0600) != i) exit(1);
    }
    lose();
}

static void get_killed(void) {
    for (int i = 0; i < 1800; i++) infer(1);
    raise(SIGKILL);
}

/* Copies a line, and exits with the number of the signal that it then waits for. */
static void echo(void) {
    char line[100];
    sigset_t signals;
    int signal;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (int i = 0; i < 500; i++) infer(0);
    if (fgets(line, sizeof line, stdin)) printf("out: %s", line);
    fflush(stdout);
    fprintf(stderr, "err\n");
    sigwait(&signals, &signal);
    exit(signal);
}

static void chatter(void) {
    for (int i = 0;; i++) {
        for (int j = 0; j < 20; j++) infer(1);
        printf("line %d\n", i);
    }
}

#define KIND(name) {#name, name}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {
        KIND(lose), KIND(hold), KIND(hold_in_a_thread_local), KIND(hold_and_return), KIND(hold_in_an_array),
        KIND(bounded), KIND(fill_a_pool), KIND(open_files), KIND(workers), KIND(fork_while_busy),
        KIND(end_the_first_thread), KIND(close_everything), KIND(get_killed), KIND(echo), KIND(chatter),
    };
    words = arguments;
    is_fixed = count > 2;
    for (size_t i = 0; count > 1 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(arguments[1], kinds[i].name) == 0) {
            kinds[i].run();
            return 0;
        }
    }
    return 2;
}
