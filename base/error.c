#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/buffer.h"

/* The text is the formatted context, then ": " and the cause if there is one. */
PRINTF(3, 0)
static struct error *compose(enum error_code code, const char *cause, const char *format,
                             va_list args) {
    struct buffer text CLEANUP(buffer_release) = {0};
    buffer_vformat(&text, format, args);
    if (cause) buffer_format(&text, ": %s", cause);
    struct error *err = xmalloc(sizeof *err + text.size + 1);
    err->code = code;
    memcpy(err->text, text.data, text.size + 1);
    return err;
}

struct error *error_new(enum error_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    struct error *err = compose(code, NULL, format, args);
    va_end(args);
    return err;
}

struct error *error_wrap(struct error *cause, const char *format, ...) {
    if (!cause) return NULL;
    va_list args;
    va_start(args, format);
    struct error *err = compose(cause->code, cause->text, format, args);
    va_end(args);
    error_free(cause);
    return err;
}

static enum error_code code_of_errno(int errno_value) {
    switch (errno_value) {
    case ENOENT: return ERR_NOT_FOUND;
    case EEXIST: return ERR_EXISTS;
    case ENOSPC:
    case EDQUOT: return ERR_NO_SPACE;
    case EMFILE: /* These three say nothing against a disk or a file. */
    case ENFILE:
    case ENOMEM:
    case EADDRINUSE:
    case EWOULDBLOCK: return ERR_BUSY;
    default: return ERR_IO;
    }
}

struct error *error_from_errno(int errno_value, const char *format, ...) {
    char space[128], meaning[128];
    snprintf(meaning, sizeof meaning, "%s", strerror_r(errno_value, space, sizeof space));
    if (meaning[0] >= 'A' && meaning[0] <= 'Z') meaning[0] += 'a' - 'A';
    va_list args;
    va_start(args, format);
    struct error *err = compose(code_of_errno(errno_value), meaning, format, args);
    va_end(args);
    return err;
}

struct error *error_copy(const struct error *err) {
    return err ? error_new(err->code, "%s", err->text) : NULL;
}

void error_free(struct error *err) {
    free(err);
}

void panic(const char *file, int line, const char *what) {
    fprintf(stderr, "puku: internal error at %s:%d: %s\n", file, line, what);
    abort();
}
