#include "base/metrics.h"

#include <inttypes.h>

#include "base/utf8.h"

static void begin(struct metrics *out, const char *type, const char *name, const char *help) {
    out->name = name;
    buffer_format(&out->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void metrics_begin_counter(struct metrics *out, const char *name, const char *help) {
    begin(out, "counter", name, help);
}

void metrics_begin_gauge(struct metrics *out, const char *name, const char *help) {
    begin(out, "gauge", name, help);
}

/* One bad value would cost the whole scrape. */
static void put_label_value(struct buffer *out, struct slice rest) {
    while (rest.size) {
        uint8_t first = rest.data[0];
        size_t size = utf8_first_size(rest);
        if (first == '\\' || first == '"' || first == '\n')
            buffer_format(out, "\\%c", first == '\n' ? 'n' : first);
        else if (size == 0)
            buffer_format(out, "\\\\x%02x", first);
        else
            put_bytes(out, slice_of(rest.data, size));
        size = MAX(size, 1);
        rest = slice_of(rest.data + size, rest.size - size);
    }
}

void metrics_sample(struct metrics *out, const char *const *labels, double value) {
    put_bytes(&out->text, slice_of_text(out->name));
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buffer_format(&out->text, "%c%s=\"", i ? ',' : '{', labels[i]);
        put_label_value(&out->text, slice_of_text(labels[i + 1]));
        put_bytes(&out->text, slice_of_text(labels[i + 2] ? "\"" : "\"}"));
    }
    buffer_format(&out->text, " %.15g\n", value);
}

void metrics_counter(struct metrics *out, const char *name, const char *help, uint64_t value) {
    metrics_begin_counter(out, name, help);
    buffer_format(&out->text, "%s %" PRIu64 "\n", name, value);
}

void metrics_gauge(struct metrics *out, const char *name, const char *help, double value) {
    metrics_begin_gauge(out, name, help);
    metrics_sample(out, NULL, value);
}

void metrics_histogram(struct metrics *out, const char *name, const char *help,
                       const struct latencies *latencies) {
    begin(out, "histogram", name, help);
    uint64_t count = 0;
    for (size_t i = 0; i + 1 < HISTOGRAM_BUCKETS; i++) {
        count += latencies->counts[i];
        buffer_format(&out->text, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name,
                      (double)HISTOGRAM_BOUNDS_US[i] / 1e6, count);
    }
    count = latencies_count(latencies);
    buffer_format(&out->text, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    buffer_format(&out->text, "%s_sum %.15g\n", name, (double)latencies->sum_us / 1e6);
    buffer_format(&out->text, "%s_count %" PRIu64 "\n", name, count);
}
