/* error.h: errors as values, and checks against our own bugs.
 * Programs branch on an error's code, people read its text. NULL is success, and whoever receives
 * an error owns it. Threads: any. */
#pragma once

#include "base/macros.h"

enum error_code {
    ERR_INVALID = 1, /* The input is wrong, and will be wrong again. */
    ERR_NOT_FOUND,
    ERR_EXISTS,
    ERR_UNSUPPORTED,
    ERR_MISMATCH,    /* A request's schema does not fit the table's. */
    ERR_EXPIRED,     /* The history, scanner or retry record asked for is gone. */
    ERR_BUSY,        /* A queue or budget is full: try the same server again later. */
    ERR_NOT_LEADER,  /* Try another replica. */
    ERR_UNAVAILABLE, /* Not ready yet, or no quorum. */
    ERR_NETWORK,     /* The connection failed; a request on it may or may not have run. */
    ERR_TIMEOUT,
    ERR_CANCELLED,
    ERR_IO,
    ERR_NO_SPACE,
    ERR_CORRUPT,
    ERR_IMMUTABLE,       /* A write would change a column that only an insert may set. */
    ERR_UNAUTHENTICATED, /* One end of a connection did not prove who it is. */
    ERR_DENIED,          /* The caller is known, and lacks the right. */
    ERR_LAST = ERR_DENIED,
};

struct error {
    enum error_code code;
    char text[];
};

MUST_USE NEVER_NULL PRINTF(2, 3) struct error *error_new(enum error_code code, const char *format,
                                                         ...);
/* Keeps the code and puts "<context>: " before the text. Consumes cause; lets NULL through. */
MUST_USE PRINTF(2, 3) struct error *error_wrap(struct error *cause, const char *format, ...);
/* "<context>: <what errno_value means>", under the closest code. */
MUST_USE NEVER_NULL PRINTF(2, 3) struct error *error_from_errno(int errno_value, const char *format,
                                                                ...);
MUST_USE struct error *error_copy(const struct error *err); /* Lets NULL through. */
void error_free(struct error *err);

static inline bool error_is(const struct error *err, enum error_code code) {
    return err && err->code == code;
}

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *err_ = (call);                                                               \
        if (err_) return err_;                                                                     \
    } while (0)

NORETURN void panic(const char *file, int line, const char *what);

/* Stays on in release builds: a dead replica is replaced, a wrong one is believed. */
#define CHECK(ok) (UNLIKELY(!(ok)) ? panic(__FILE__, __LINE__, #ok) : (void)0)
#define UNREACHABLE() panic(__FILE__, __LINE__, "unreachable")

/* How an asynchronous operation ends. Runs once, never inside the starting call, and owns err. */
typedef void done_fn(void *arg, struct error *err);
