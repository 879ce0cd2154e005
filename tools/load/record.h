/* record.h: one record of a file, split into fields but not yet given types. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

enum field_kind {
    FIELD_BARE,   /* CSV without quotes, which may spell NULL. */
    FIELD_QUOTED, /* CSV in quotes. */
    FIELD_STRING, /* The rest are JSON's. An array or object is the string of its source. */
    FIELD_NUMBER,
    FIELD_BOOL,
    FIELD_NULL,
};

struct field {
    struct slice text;
    enum field_kind kind;
    uint32_t column; /* Of the file. */
};

enum { RECORD_MAX_FIELDS = 20000 }; /* A spreadsheet may save all of its 16,384 columns. */

/* Zero is an empty record. The fields borrow from the text that was split, and from arena. */
struct record {
    VEC(struct field) fields;
    size_t size;         /* Bytes of the text that it took, with its line ending. */
    size_t line_count;   /* Above one if quotes hold line breaks. */
    struct error *fault; /* Why it is malformed. The splitter can go on after it. */
    struct arena arena;
};

static inline void record_clear(struct record *record) {
    record->fields.count = record->size = 0;
    record->line_count = 1;
    error_free(record->fault);
    record->fault = NULL;
    arena_release(&record->arena);
}

static inline void record_release(struct record *record) {
    record_clear(record);
    VEC_RELEASE(&record->fields);
}

/* Finds the end of the first line, which is LF, CRLF or CR, and gives the bytes with it and without
 * it. False if that cannot be known before more text comes. */
static inline bool line_find(struct slice text, bool ended, size_t *length, size_t *size) {
    size_t i = 0;
    while (i < text.size && text.data[i] != '\n' && text.data[i] != '\r') i++;
    *length = *size = i;
    if (i == text.size) return ended;
    *size = i + 1;
    if (text.data[i] == '\n') return true;
    if (*size == text.size) return ended;
    *size += text.data[i + 1] == '\n';
    return true;
}
