// A server of sessions, with the one fault that its argument names. It listens on the port in PORT.

#define _GNU_SOURCE
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SESSIONS = 256 };

struct job {
    struct job *next;
};

static const char *fault;
static int is_open[SESSIONS], to_helper[2], unready = 3;
static void *scratch[SESSIONS], *volatile last;
static struct job *queue;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;

static int has(const char *name) { return strcmp(fault, name) == 0; }

static void *filled(size_t bytes) { return memset(malloc(bytes), 0, bytes); }

static void reply(int client, int status, const char *body) {
    dprintf(client, "HTTP/1.1 %d X\r\nContent-Length: %zu\r\n\r\n%s", status, strlen(body), body);
}

// It takes one job in each tick, so requests outrun it.
static void *work_off_the_queue(void *nothing) {
    for (;; usleep(1000)) {
        pthread_mutex_lock(&queue_lock);
        struct job *job = queue;
        queue = job ? job->next : NULL;
        pthread_mutex_unlock(&queue_lock);
        free(job);
    }
    return nothing;
}

static void infer(int client, int session, int length) {
    if (has("crash") && length >= 3000) {
        fputs("the batch is too long\n", stderr);
        abort();
    }
    while (has("hang") && length >= 3000) pause();
    if (has("backlog")) {
        struct job *job = filled(256);
        pthread_mutex_lock(&queue_lock);
        job->next = queue;
        queue = job;
        pthread_mutex_unlock(&queue_lock);
    }
    if (has("helper") && write(to_helper[1], "", 1) < 0) abort();
    if (!scratch[session]) scratch[session] = filled(65536 - 64); // scratch
    reply(client, 200, "{}");
}

static void route(int client, const char *line, const char *body) {
    int session = 0, length = 0;
    char id[32];
    if (has("loading") && unready > 0) {
        unready--;
        reply(client, 503, "loading");
    } else if (strstr(line, "GET /stream ") == line) {
        dprintf(client, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
        for (int token = 0; token < 3; token++) dprintf(client, "1\r\n%d\r\n", token);
        if (has("stream")) last = filled(1000); // stream
        dprintf(client, "0\r\n\r\n");
    } else if (strstr(line, "POST /sessions ") == line) {
        while (session < SESSIONS - 1 && is_open[session]) session++;
        is_open[session] = 1;
        snprintf(id, sizeof id, "{\"id\": %d}", session);
        reply(client, 201, id);
    } else if (sscanf(line, "DELETE /sessions/%3d", &session) == 1 && is_open[session % SESSIONS]) {
        if (!has("close")) free(scratch[session]);
        scratch[session] = NULL;
        is_open[session] = 0;
        reply(client, 200, "");
    } else if (sscanf(line, "POST /sessions/%3d", &session) == 1 && is_open[session % SESSIONS] &&
               sscanf(body, "{\"length\": %d}", &length) == 1) {
        infer(client, session, length);
    } else {
        reply(client, 400, "it makes no sense");
    }
}

static void serve(int client) {
    FILE *input = fdopen(client, "r");
    char line[256], header[256];
    if (has("connection")) last = filled(2000); // connection
    while (fgets(line, sizeof line, input)) {
        size_t length = 0;
        while (fgets(header, sizeof header, input) && header[0] != '\r') {
            if (strncasecmp(header, "content-length:", 15) == 0) length = atoi(header + 15) % 65000;
        }
        char *body = filled(65000); // body
        if (fread(body, 1, length, input) < length) {
            if (!has("hang-up")) free(body);
            break;
        }
        route(client, line, body);
        free(body);
    }
    fclose(input);
}

static void help(void) {
    for (char byte; read(to_helper[0], &byte, 1) == 1;) last = filled(3000); // helper
    exit(0);
}

int main(int count, char **words) {
    fault = count > 1 ? words[1] : "";
    signal(SIGPIPE, SIG_IGN);
    FILE *starts = fopen("starts", "a");
    fprintf(starts, "%d\n", getpid());
    fclose(starts);
    if (has("exits")) return puts("the model is missing"), 7;
    if (has("helper") && pipe(to_helper) == 0 && fork() == 0) help();
    if (has("orphan") && fork() == 0) {
        // It leaves the process group, and takes no notice of a request to end.
        setsid();
        signal(SIGTERM, SIG_IGN);
        starts = fopen("orphans", "a");
        fprintf(starts, "%d\n", getpid());
        fclose(starts);
        for (;;) pause();
    }
    pthread_t thread;
    if (has("backlog")) pthread_create(&thread, NULL, work_off_the_queue, NULL);

    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    address.sin_port = has("elsewhere") ? 0 : htons(atoi(count > 2 ? words[2] : getenv("PORT")));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 64)) return 1;
    puts("it listens");
    fflush(stdout);
    for (;;) serve(accept(listener, NULL, NULL));
}
