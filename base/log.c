#include "base/log.h"

#include <stdio.h>
#include <time.h>

#include "base/buffer.h"

/* The one clock read outside env: the stamp on a line affects nothing, and a sink brings its own.
 */
static void write_to_stderr(void *arg UNUSED, enum log_level level, const char *line) {
    static const char *const names[] = {"DEBUG", "INFO", "WARN", "ERROR"};
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &utc));
    fprintf(stderr, "%s.%03ldZ %-5s %s\n", stamp, now.tv_nsec / 1000000, names[level], line);
}

static struct {
    enum log_level lowest;
    log_sink_fn *sink;
    void *arg;
} settings = {LOG_INFO, write_to_stderr, NULL};

void log_set_level(enum log_level lowest) {
    settings.lowest = lowest;
}

void log_set_sink(log_sink_fn *sink, void *arg) {
    settings.sink = sink ? sink : write_to_stderr;
    settings.arg = arg;
}

PRINTF(3, 0)
static void emit(enum log_level level, const struct error *err, const char *format, va_list args) {
    if (level < settings.lowest) return;
    struct buffer line CLEANUP(buffer_release) = {0};
    buffer_vformat(&line, format, args);
    if (err) buffer_format(&line, ": %s", err->text);
    /* Names come from clients, and must not forge a line or drive a terminal. */
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] < ' ' || line.data[i] == 0x7f) line.data[i] = '?';
    settings.sink(settings.arg, level, (const char *)line.data);
}

void log_write(enum log_level level, const char *format, ...) {
    va_list args;
    va_start(args, format);
    emit(level, NULL, format, args);
    va_end(args);
}

void log_failure(enum log_level level, struct error *err, const char *format, ...) {
    if (!err) return;
    va_list args;
    va_start(args, format);
    emit(level, err, format, args);
    va_end(args);
    error_free(err);
}
