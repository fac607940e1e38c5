// Tensors in ordinary memory, and the data in made-up ones.

#pragma once

#include "support.h"

typedef enum { BOOL, U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64, STRING, BF16, ELEMENTS } Element;

static const size_t element_sizes[ELEMENTS] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, sizeof(char *), 2};

// The element for which a runtime has this number, in its table of them.
static inline Element element_with(const int numbers[ELEMENTS], int number) {
    int element = 0;
    while (element < ELEMENTS && numbers[element] != number) element++;
    return must(element < ELEMENTS || fail("the type of element %d is not supported", number)), (Element)element;
}

enum { MOST_AXES = 32 };

typedef struct {
    size_t rank;
    int64_t sizes[MOST_AXES];
} Shape;

static inline Shape shape_with(size_t rank, const int64_t *sizes) {
    Shape shape = {rank, {0}};
    must(rank <= MOST_AXES || fail("a tensor has %zu axes", rank));
    for (size_t axis = 0; axis < rank; axis++) shape.sizes[axis] = sizes[axis];
    return shape;
}

static inline bool are_equal(Shape a, Shape b) {
    return a.rank == b.rank && memcmp(a.sizes, b.sizes, a.rank * sizeof *a.sizes) == 0;
}

// For a size that is worked out from others.
static inline double round_down(double number) { return (double)((int64_t)number - (number < (double)(int64_t)number)); }
static inline double round_up(double number) { return -round_down(-number); }
static inline int64_t size_from(double number) { return number > 0 ? (int64_t)number : 0; }

typedef struct {
    Element element;
    Shape shape;
    size_t count, bytes;
    // For strings it is a list of pointers, each to a block of its own.
    void *data;
    // What its first axes stand for: `s` for a sequence, `m` for a map, and `M` for one with strings as keys.
    const char *containers;
    // Whether it stands for an input that a run goes without.
    bool is_absent;
} Host;

static inline Host blank(Element element, Shape shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < shape.rank; axis++) count *= (size_t)shape.sizes[axis];
    return (Host){element, shape, count, count * element_sizes[element], zeroed(count, element_sizes[element]), "", false};
}

static inline char **strings_in(const Host *host) { return host->data; }

static inline void free_host(Host host) {
    for (size_t at = 0; host.element == STRING && at < host.count; at++) free(strings_in(&host)[at]);
    free(host.data);
}

// A tensor with copies of these `count` elements, which are repeated or cut off to fill it.
static inline Host filled(Element element, Shape shape, const void *elements, size_t count) {
    const Host host = blank(element, shape);
    const size_t period = count * element_sizes[element];
    for (size_t at = 0; period > 0 && at < host.bytes; at += period) {
        memcpy((char *)host.data + at, elements, period < host.bytes - at ? period : host.bytes - at);
    }
    for (size_t at = 0; element == STRING && at < host.count; at++) {
        strings_in(&host)[at] = strdup(count ? strings_in(&host)[at] : "");
    }
    return host;
}

static inline Host within(const char *containers, Host host) { return host.containers = containers, host; }

static inline Host copy_of(const Host *host) {
    Host copy = within(host->containers, filled(host->element, host->shape, host->data, host->count));
    return copy.is_absent = host->is_absent, copy;
}

static inline Host absent(void) {
    Host host = blank(BOOL, (Shape){1, {0}});
    return host.is_absent = true, host;
}

// Takes a sample, and gives its elements in this shape. Where that has -1, the sample's size stays.
static inline Host resized(Host sample, Shape shape) {
    for (size_t axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis] < 0) shape.sizes[axis] = sample.shape.sizes[axis];
    }
    const Host host = filled(sample.element, shape, sample.data, sample.count);
    return free_host(sample), host;
}

// The tensor at this position in inputs.bin. That file is made of 64-bit numbers and bytes: the
// offset of each tensor, and there its rank, its shape, and its data with their length in front.
static inline Host recorded(Element element, size_t position) {
    static Bytes file;
    if (!file.data) file = read_file("inputs.bin");
    uint64_t start, rank;
    int64_t sizes[MOST_AXES + 1];
    memcpy(&start, file.data + position * 8, 8);
    memcpy(&rank, file.data + start, 8);
    must(rank <= MOST_AXES || fail("a tensor in inputs.bin has too many axes"));
    memcpy(sizes, file.data + start + 8, (rank + 1) * 8);
    return filled(element, shape_with(rank, sizes), file.data + start + (rank + 2) * 8, (size_t)sizes[rank] / element_sizes[element]);
}

// One number in every element, numbers up to a bound, or strings of a few words.
typedef enum { CONSTANT, VARIED, WORDS } Fill;

static inline uint32_t noise(uint64_t seed, uint64_t index) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t word = seed * odd ^ (index + 1);
    for (int round = 0; round < 2; round++) word = (word ^ word >> 29) * odd;
    return (uint32_t)(word >> 32);
}

static inline bool is_float(Element element) { return element == F16 || element == BF16 || element == F32 || element == F64; }

static inline void write_words(char *text, uint32_t seed) {
    uint64_t draws = 0;
    for (uint32_t words = 1 + noise(seed, draws++) % 4; words > 0; words--) {
        for (uint32_t letters = 5 + noise(seed, draws++) % 4; letters > 0; letters--) {
            *text++ = (char)('a' + noise(seed, draws++) % 26);
        }
        *text++ = words > 1 ? ' ' : '\0';
    }
}

// The machine is little-endian.
static inline void encode(Element element, float number, void *to) {
    const double wide = number;
    uint64_t bits = 0;
    memcpy(&bits, element == F64 ? (const void *)&wide : &number, element == F64 ? 8 : 4);
    // In half precision the exponent's bias is 15 in place of 127, and the fraction has 13 bits fewer.
    if (element == F16) bits = (bits >> 16 & 0x8000) | (number != 0 ? ((bits & 0x7fffffff) >> 13) - (112 << 10) : 0);
    if (element == BF16) bits >>= 16;
    if (!is_float(element)) bits = (uint64_t)number;
    memcpy(to, &bits, element_sizes[element]);
}

// The same seed gives the same tensor.
static inline Host made_up(Element element, Shape shape, Fill fill, size_t bound, size_t seed) {
    enum { PERIOD = 251 };
    char pattern[PERIOD * 8], texts[PERIOD][40];
    for (size_t at = 0; at < PERIOD; at++) {
        const uint32_t drawn = noise(seed, at);
        const float number = fill == CONSTANT                ? (float)bound
                             : fill == WORDS                 ? 1
                             : is_float(element)             ? (float)(drawn % 129) / 64 - 1
                             : bound <= 1 || element == BOOL ? (float)(drawn % 2)
                                                             : (float)(1 + drawn % bound);
        char *const text = texts[at];
        if (element != STRING) encode(element, number, pattern + at * element_sizes[element]);
        if (element == STRING) memcpy(pattern + at * sizeof text, &text, sizeof text);
        if (element == STRING && fill == WORDS) write_words(text, drawn);
        if (element == STRING && fill != WORDS) snprintf(text, sizeof *texts, "%u", (unsigned)number);
    }
    const Host host = filled(element, shape, pattern, PERIOD);
    // How many elements pass a test often decides the shape of an output. So a share of them is zero.
    const double turns = (double)seed * 0.618033988749895, share = turns - round_down(turns);
    if (fill == VARIED && is_float(element)) memset(host.data, 0, (size_t)((double)host.count * share) * element_sizes[element]);
    return host;
}
