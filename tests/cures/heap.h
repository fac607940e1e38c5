/* The bytes that are live on the C heap. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static inline long live_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

#define OK(status) ((status) ? (fprintf(stderr, "line %d failed\n", __LINE__), exit(1)) : (void)0)
