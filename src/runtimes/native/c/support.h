// Errors, memory, the runtime's library and the model's file.

#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Any of the runtime's opaque objects.
typedef void *Object;

static const char *model_path;
static char last_error[1024];
// It is 1 where a failed call is the fault that is to be shown.
static int status_after_an_error = 2;

// The runtime's handlers for the end of the process are no part of the fault.
static inline _Noreturn void leave(int status) {
    fflush(NULL);
    _exit(status);
}

// Notes why a call has failed, and returns false.
__attribute__((format(printf, 1, 2))) static inline bool fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    return false;
}

// These two end the program if a call has failed.
static inline void must(bool has_succeeded) {
    if (has_succeeded) return;
    fprintf(stderr, "%s\n", last_error);
    leave(status_after_an_error);
}

static inline void *made(void *handle) { return must(handle != NULL), handle; }

static inline void *zeroed(size_t count, size_t size) {
    void *block = calloc(count ? count : 1, size ? size : 1);
    return must(block || fail("there is no memory for %zu times %zu bytes", count, size)), block;
}

#define NEW(Type, ...) ((Type *)memcpy(zeroed(1, sizeof(Type)), &(Type){__VA_ARGS__}, sizeof(Type)))

static inline void *open_library(const char *path, int flags) {
    void *library = dlopen(path, flags);
    return must(library || fail("%s", dlerror())), library;
}

static inline void *symbol(void *library, const char *name) {
    void *address = dlsym(library, name);
    return must(address || fail("the library has no %s", name)), address;
}

// A binding lists its functions once, and gives the list to each of these.
#define DECLARE(Result, name, ...) static Result (*name)(__VA_ARGS__);
#define FIND(Result, name, ...) *(void **)&name = symbol(library, #name);

// The list ends with a null pointer.
static inline bool is_among(const char *const *names, const char *name) {
    while (*names && strcmp(*names, name) != 0) names++;
    return *names;
}

static inline bool is_file(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && S_ISREG(found.st_mode);
}

// The path of `name` in the folder of `file`. It lasts until the next call.
static inline const char *beside(const char *file, const char *name) {
    static char path[8192];
    const char *slash = strrchr(file, '/');
    snprintf(path, sizeof path, "%.*s/%s", slash ? (int)(slash - file) : 1, slash ? file : ".", name);
    return path;
}

typedef struct {
    unsigned char *data;
    size_t size;
} Bytes;

static inline Bytes read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    must((file && fseek(file, 0, SEEK_END) == 0) || fail("%s cannot be read", path));
    const size_t size = (size_t)ftell(file);
    const Bytes bytes = {zeroed(size, 1), size};
    rewind(file);
    must(fread(bytes.data, 1, size, file) == size || fail("%s cannot be read", path));
    return fclose(file), bytes;
}

static inline Bytes model_bytes(void) {
    static Bytes bytes;
    return bytes.data ? bytes : (bytes = read_file(model_path));
}
