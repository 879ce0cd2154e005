/* spelling.h: what is known about how one column's values are written.
 *
 * Some text has two readings: 1,234 and 01/02/2024. It is read only once the question is settled,
 * by an option or by a value that has a single reading (12,5 or 31/01/2024). Values that answer the
 * question both ways unsettle it for good. */
#pragma once

#include "base/macros.h"

enum decimal_mark { MARK_POINT = 1, MARK_COMMA = 2 };
enum date_order { ORDER_DAY_FIRST = 1, ORDER_MONTH_FIRST = 2 };

/* A question with two answers. Zero is an open one. */
struct habit {
    uint8_t shown; /* The answers seen so far, as bits. */
    bool given;    /* By an option, so values teach it nothing. */
    bool assumed;  /* By the file's format alone: enough to read 1.234, but not 1,234. */
};

struct spelling {
    struct habit mark, order;
    bool drop_leading_zeros; /* 00123 may be read as a number. */
    bool inferred;   /* Nobody chose the type, so a value that might be text is not bent to it. */
    bool no_options; /* No option applies, so an error names none. */
};

/* How SQL and JSON write numbers. */
#define SPELLING_OF_PROGRAMS                                                                       \
    ((struct spelling){.mark = {.shown = MARK_POINT, .given = true},                               \
                       .drop_leading_zeros = true,                                                 \
                       .no_options = true})

enum reading {
    READ_OK,
    READ_MALFORMED,
    READ_AMBIGUOUS,  /* It has two readings, and the habit is not settled. */
    READ_CONTRARY,   /* Its one reading goes against the habit. */
    READ_SHORT_YEAR, /* A date whose century would be a guess. */
};

static inline bool habit_is_settled(struct habit habit) {
    return habit.shown == 1 || habit.shown == 2;
}

/* Notes a value that can only be read one way. */
static inline enum reading habit_show(struct habit *habit, uint8_t answer) {
    if (!habit->given) *habit = (struct habit){.shown = habit->shown | answer};
    return habit->shown == answer ? READ_OK : READ_CONTRARY;
}
