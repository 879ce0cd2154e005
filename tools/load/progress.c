#include "tools/load/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"

enum { REDRAW_MS = 100, BAR_WIDTH = 24, USUAL_COLUMNS = 80, ROWS_PER_LOOK_AT_CLOCK = 1024 };

static uint64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

struct progress progress_start(const char *label) {
    return (struct progress){
        .label = label, .enabled = isatty(STDERR_FILENO), .started_ms = now_ms()};
}

double progress_seconds(const struct progress *progress) {
    return (double)(now_ms() - progress->started_ms) / 1000;
}

static size_t terminal_columns(void) {
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : USUAL_COLUMNS;
}

/* The sample is read ahead of its rows, so within it the count goes by the text. */
static double fraction_done(const struct source *source) {
    double done = (double)MIN(source->read, source->size) / (double)source->size;
    return source->moved ? done : done * (double)source->used / (double)source->text.size;
}

static void draw(struct progress *progress, const struct source *source) {
    uint64_t rows = progress->rows;
    progress->drawn_ms = now_ms();
    progress->visible = true;
    double seconds = progress_seconds(progress);
    double done = source->size ? fraction_done(source) : 0;

    struct buffer line CLEANUP(buffer_release) = {0};
    buffer_format(&line, "%s ", progress->label);
    if (source->size) {
        put_u8(&line, '[');
        for (int i = 0; i < BAR_WIDTH; i++) put_u8(&line, i < (int)(done * BAR_WIDTH) ? '#' : '-');
        buffer_format(&line, "] %3d%%  ", (int)(done * 100));
    }
    buffer_format(&line, "%" PRIu64 " rows", rows);
    if (seconds > 0) buffer_format(&line, "  %.0f rows/s", (double)rows / seconds);
    if (seconds > 1 && done > 0) buffer_format(&line, "  %.0f s left", seconds / done - seconds);
    line.size = MIN(line.size, terminal_columns() - 1); /* A line that wraps cannot be redrawn. */
    fprintf(stderr, "\r%.*s\033[K", SLICE_ARGS(buffer_slice(&line)));
}

void progress_step(struct progress *progress, const struct source *source) {
    bool may_wait = source_window(source).size == 0;
    if (progress->rows++ % ROWS_PER_LOOK_AT_CLOCK && !may_wait) return;
    if (progress->enabled && now_ms() - progress->drawn_ms >= REDRAW_MS) draw(progress, source);
}

void progress_clear(struct progress *progress) {
    if (progress->visible) fputs("\r\033[K", stderr);
    progress->visible = false;
}
