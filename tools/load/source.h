/* source.h: a file or a pipe as a moving window of UTF-8 text.
 *
 *     descriptor -> raw -> gunzip, if it is gzip -> plain -> iconv, if it is not UTF-8 -> text
 *
 * The first window is the sample. It can be read any number of times, even from a pipe. */
#pragma once

#include <iconv.h>
#include <sys/types.h>
#include <zlib.h>

#include "base/buffer.h"
#include "base/error.h"

enum { SOURCE_MAX_LINE = 4 << 20 }; /* Bytes in one record, and in the sample. */

struct source {
    const char *name;    /* For messages. */
    uint64_t size, read; /* Of the file, in bytes. A pipe's size is 0. */
    bool ended;          /* The window reaches to the end. */
    bool sampling;       /* The window does not move. */

    int fd;
    off_t start;
    const char *encoding;
    struct buffer raw, plain, text;
    size_t used; /* Bytes at the start of text that are behind the window. */
    bool moved, raw_ended, plain_ended;
    bool gzip, inside_member;
    z_stream inflater;
    iconv_t converter;
    bool converting;
};

/* Opens path, or standard input for "-", and reads the sample. A byte-order mark decides the
 * encoding; else encoding does, which may be NULL for UTF-8. Close the source either way. */
MUST_USE struct error *source_open(struct source *source, const char *path, const char *encoding);
void source_close(struct source *source);

/* Goes back to the start, to read just the sample or everything. Only a file can go back once the
 * window has moved. */
MUST_USE struct error *source_rewind(struct source *source, bool sampling);
/* Waits for more text, or for the end, and moves the window. A signal makes it fail. */
MUST_USE struct error *source_extend(struct source *source);

static inline struct slice source_window(const struct source *source) {
    return slice_of(source->text.data + source->used, source->text.size - source->used);
}

static inline void source_consume(struct source *source, size_t size) {
    source->used += size;
}
