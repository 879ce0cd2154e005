/* metrics.h: writes Prometheus's text format. There is no registry: each part of a server keeps its
 * own numbers, and whoever answers a scrape reads them. Threads: one at a time. */
#pragma once

#include "base/buffer.h"
#include "base/histogram.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Zero is empty. Release text. */
struct metrics {
    struct buffer text;
    const char *name; /* Of the metric that samples now go to. */
};

/* Names and values in turn. A value may be any text: a byte that is not UTF-8 is given as \xff. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* These begin a metric. A counter's name ends in _total, and help has no backslash or newline. */
void metrics_begin_counter(struct metrics *out, const char *name, const char *help);
void metrics_begin_gauge(struct metrics *out, const char *name, const char *help);
void metrics_sample(struct metrics *out, const char *const *labels, double value);

/* A whole metric without labels. */
void metrics_counter(struct metrics *out, const char *name, const char *help, uint64_t value);
void metrics_gauge(struct metrics *out, const char *name, const char *help, double value);
void metrics_histogram(struct metrics *out, const char *name, const char *help,
                       const struct latencies *latencies); /* In seconds. */
