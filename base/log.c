#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/buffer.h"
#include "base/log_limit.h"
#include "base/utf8.h"

/* The only clock reads outside env are here. They affect nothing but lines, and the simulator
 * brings its own sink and sets no limit. */
static uint64_t monotonic_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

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
    struct log_limit *limit;
} settings = {LOG_INFO, .sink = write_to_stderr};

void log_set_level(enum log_level lowest) {
    settings.lowest = lowest;
}

void log_limit_repeats(void) {
    static struct log_limit limit;
    settings.limit = &limit;
}

void log_set_sink(log_sink_fn *sink, void *arg) {
    settings.sink = sink ? sink : write_to_stderr;
    settings.arg = arg;
}

/* Names come from clients, and must not forge a line or drive a terminal. U+0080 to U+009F are
 * control characters too. */
static void disarm(struct buffer *line) {
    for (size_t at = 0, size; at < line->size; at += size) {
        uint8_t *first = &line->data[at];
        size = utf8_first_size(slice_of(first, line->size - at));
        if (size && *first >= ' ' && *first != 0x7f && !(*first == 0xc2 && first[1] < 0xa0))
            continue;
        size = MAX(size, 1);
        memset(first, '?', size);
    }
}

PRINTF(3, 0)
static void emit(enum log_level level, const struct error *err, const char *format, va_list args) {
    if (level < settings.lowest) return;
    struct log_verdict verdict = {.writes = true};
    if (settings.limit && level >= LOG_WARN)
        verdict = log_limit_judge(settings.limit, format, monotonic_ms());
    if (!verdict.writes) return;
    struct buffer line CLEANUP(buffer_release) = {0};
    buffer_vformat(&line, format, args);
    if (err) buffer_format(&line, ": %s", err->text);
    if (verdict.left_out)
        buffer_format(&line, " [%" PRIu64 " more like this were left out]", verdict.left_out);
    if (verdict.is_last) buffer_format(&line, " [more like this are left out for up to a minute]");
    disarm(&line);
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
