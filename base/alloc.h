/* alloc.h: allocation that aborts instead of failing. Release with free(). Bound any size that
 * comes from outside before it gets here. Threads: any. */
#pragma once

#include <stdlib.h>

#include "base/macros.h"

#define ALLOCATES MUST_USE NEVER_NULL

ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xcalloc(size_t count, size_t size);
ALLOCATES void *xrealloc(void *old, size_t size);
ALLOCATES void *xmemdup(const void *data, size_t size);
ALLOCATES char *xstrdup(const char *text);
ALLOCATES PRINTF(1, 2) char *xformat(const char *format, ...);

/* A heap copy of a compound literal: NEW(struct flush, .tablet = tablet). */
#define NEW(type, ...) ((type *)xmemdup(&(type){__VA_ARGS__}, sizeof(type)))

/* Frees a pointer variable when it goes out of scope: char *path AUTO_FREE = xformat(...). */
#define AUTO_FREE CLEANUP(free_indirect)

static inline void free_indirect(void *variable) {
    free(*(void **)variable);
}
