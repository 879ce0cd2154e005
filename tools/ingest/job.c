#include "tools/ingest/job.h"

#include <inttypes.h>
#include <time.h>

#include "base/log.h"
#include "tools/ingest/consumer.h"
#include "tools/ingest/dead_letters.h"
#include "tools/ingest/intake.h"
#include "tools/ingest/sink.h"

enum {
    WINDOW_MESSAGES = 50000,
    WINDOW_BYTES = 16 << 20,
    WINDOW_MS = 500,
    POLL_MS = 100,
    MAX_REWRITES = 5,
    FIRST_PAUSE_MS = 200,
    LONGEST_PAUSE_MS = 10000,
    REPORT_MS = 60000,
};

/* The messages since the last checkpoint. An index here is the tag of a message's rows. */
struct window {
    VEC(rd_kafka_message_t *) messages;
    VEC(struct error *) faults; /* For each, why it is a dead letter, or NULL. */
    size_t bytes;
    uint64_t opened_ms;
    size_t taken;          /* So many have been written, or found bad. */
    struct error *trouble; /* Why the next one has not. */
};

struct job {
    struct job_options options;
    struct job_counts counts, reported;
    uint64_t reported_ms;
    struct sink_host host;
    struct map intakes, sinks; /* By topic, and by table. */
    struct dead_letters *letters;
    struct consumer *consumer;
    struct window window;
    struct error *revoke_failure;
};

static uint64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static struct error *at_message(struct error *cause, const rd_kafka_message_t *message) {
    return error_wrap(cause, "topic %s, partition %d, offset %" PRId64,
                      rd_kafka_topic_name(message->rkt), message->partition, message->offset);
}

/* Writing */

static void on_refused(void *arg, uint64_t tag, struct error *cause) {
    struct error **fault = &((struct job *)arg)->window.faults.items[tag];
    error_free(*fault);
    *fault = cause;
}

static struct error *count_sources(void *arg, const char *table, size_t *topics,
                                   size_t *partitions) {
    return consumer_count_sources(((struct job *)arg)->consumer, table, topics, partitions);
}

static struct intake *find_intake(struct job *job, const char *topic) {
    struct intake *intake = map_get(&job->intakes, slice_of_text(topic));
    const struct route *route = intake ? NULL : pipeline_route(job->options.pipeline, topic);
    if (!route) return intake;
    struct arena arena CLEANUP(arena_release) = {0};
    const char *table = route_expand(route, topic, route->table, &arena);
    struct sink *sink = map_get(&job->sinks, slice_of_text(table)) ?: sink_new(&job->host, table);
    map_put(&job->sinks, slice_of_text(table), sink);
    intake = intake_new(route, topic, sink_destination(sink));
    map_put(&job->intakes, slice_of_text(topic), intake);
    return intake;
}

static struct error *take(struct job *job, size_t index) {
    const rd_kafka_message_t *message = job->window.messages.items[index];
    struct intake *intake = find_intake(job, rd_kafka_topic_name(message->rkt));
    if (!intake) return error_new(ERR_INVALID, "no route takes its topic");
    struct message parts = {slice_of(message->key, message->key_len),
                            slice_of(message->payload, message->len)};
    return intake_take(intake, parts, index);
}

static void take_rest(struct job *job) {
    struct window *window = &job->window;
    for (; window->taken < window->messages.count; window->taken++) {
        struct error *err = take(job, window->taken);
        if (LIKELY(!err)) continue;
        if (err->code != ERR_INVALID) {
            window->trouble = err;
            return;
        }
        window->faults.items[window->taken] = err;
    }
}

/* Checkpoints */

static void forget_outcomes(struct window *window) {
    VEC_EACH (fault, &window->faults) {
        error_free(*fault);
        *fault = NULL;
    }
    error_free(window->trouble);
    window->trouble = NULL;
    window->taken = 0;
}

static bool calls_for_replay(const struct error *err) {
    return error_is(err, ERR_BUSY) || error_is(err, ERR_UNAVAILABLE);
}

/* Even after a failure, so that no row is on its way when its partition goes to another member. */
static struct error *settle_sinks(struct job *job) {
    struct error *failure = NULL;
    MAP_EACH (entry, &job->sinks) {
        struct error *err = sink_settle(entry->value);
        if (failure)
            error_free(err);
        else
            failure = err;
    }
    if (failure || !calls_for_replay(job->window.trouble)) return failure;
    return error_copy(job->window.trouble);
}

/* Success means that the messages that were taken are durable or have their fault. */
static struct error *settle_window(struct job *job) {
    for (int rewrites = 0;; rewrites++) {
        struct error *err = settle_sinks(job);
        if (!error_is(err, ERR_BUSY) || rewrites == MAX_REWRITES) return err;
        error_free(err);
        forget_outcomes(&job->window);
        take_rest(job);
    }
}

static bool ends_with(const char *start, const char *end, const char *word) {
    size_t size = strlen(word);
    return (size_t)(end - start) >= size && memcmp(end - size, word, size) == 0;
}

/* A fault quotes the value at fault, which is for the dead letter and not for a log. A value may
 * hold quotes itself, so all is left out from the first that opens no name, to the last. */
static struct error *without_values(const struct error *fault) {
    const char *text = fault->text, *quote = strchr(text, '"');
    while (quote && (ends_with(text, quote, "field ") || ends_with(text, quote, "column ") ||
                     ends_with(text, quote, "table "))) {
        const char *closing = strchr(quote + 1, '"');
        quote = closing ? strchr(closing + 1, '"') : NULL;
    }
    if (!quote) return error_new(ERR_INVALID, "%s", text);
    return error_new(ERR_INVALID, "%.*sthe value%s", (int)(quote - text), text,
                     strrchr(quote, '"') + 1);
}

/* Sets *done to the number of messages that need never be read again. */
static struct error *dispose_of_faults(struct job *job, size_t *done) {
    struct window *window = &job->window;
    uint64_t count = 0;
    for (size_t i = 0; i < window->taken; i++) {
        const struct error *fault = window->faults.items[i];
        if (LIKELY(!fault)) continue;
        if (!job->letters) {
            *done = i;
            struct error *shown AUTO_FREE =
                at_message(without_values(fault), window->messages.items[i]);
            return error_new(ERR_INVALID,
                             "%s\nTo go on past bad messages, give the pipeline dead-letters.",
                             shown->text);
        }
        if (!count++)
            log_failure(LOG_WARN, at_message(without_values(fault), window->messages.items[i]),
                        "dead letter");
        dead_letters_add(job->letters, window->messages.items[i], fault->text);
    }
    if (count > 1) log_warn("and %" PRIu64 " more", count - 1);
    if (count) TRY(dead_letters_sync(job->letters));
    job->counts.dead_letters += count;
    *done = window->taken;
    if (!window->trouble) return NULL;
    return at_message(error_copy(window->trouble), window->messages.items[window->taken]);
}

/* Empties the window. After an error, the consumer must not go on. */
static struct error *checkpoint(struct job *job) {
    struct window *window = &job->window;
    size_t done = 0;
    if (!window->messages.count) return NULL;
    struct error *err = settle_window(job);
    if (!err) err = dispose_of_faults(job, &done);
    consumer_mark(job->consumer, window->messages.items, window->messages.count, done);
    job->counts.messages += done;
    forget_outcomes(window);
    VEC_EACH (message, &window->messages) rd_kafka_message_destroy(*message);
    window->messages.count = window->faults.count = window->bytes = 0;
    return err;
}

static void before_revoke(void *arg) {
    struct job *job = arg;
    if (!job->revoke_failure) job->revoke_failure = checkpoint(job);
}

/* Reading */

static void hold(struct window *window, rd_kafka_message_t *message) {
    if (!window->messages.count) window->opened_ms = now_ms();
    window->bytes += message->len + message->key_len;
    VEC_PUSH(&window->messages, message);
    VEC_PUSH(&window->faults, NULL);
}

static bool is_due(const struct job *job) {
    const struct window *window = &job->window;
    if (!window->messages.count) return false;
    return window->trouble || (!job->letters && VEC_LAST(&window->faults)) ||
           window->messages.count >= WINDOW_MESSAGES || window->bytes >= WINDOW_BYTES ||
           now_ms() - window->opened_ms >= WINDOW_MS;
}

static void report(struct job *job) {
    if (now_ms() - job->reported_ms < REPORT_MS) return;
    log_info("%" PRIu64 " messages and %" PRIu64 " dead letters in the last %" PRIu64 " s",
             job->counts.messages - job->reported.messages,
             job->counts.dead_letters - job->reported.dead_letters,
             (now_ms() - job->reported_ms) / 1000);
    job->reported = job->counts;
    job->reported_ms = now_ms();
}

static struct error *step(struct job *job) {
    rd_kafka_message_t *message;
    struct error *err = consumer_poll(job->consumer, POLL_MS, &message);
    if (UNLIKELY(job->revoke_failure)) {
        error_free(err);
        err = job->revoke_failure;
        job->revoke_failure = NULL;
        if (message) rd_kafka_message_destroy(message);
    }
    TRY(err);
    if (message) {
        hold(&job->window, message);
        take_rest(job);
    }
    if (!is_due(job)) return NULL;
    TRY(checkpoint(job));
    report(job);
    return NULL;
}

/* The first error is the one that counts. */
static struct error *first_of(struct error *first, struct error *second) {
    if (first) error_free(second);
    return first ?: second;
}

/* Joins the group, and reads until it is time to stop or something fails. */
static struct error *serve(struct job *job, bool *has_joined) {
    const struct job_options *options = &job->options;
    TRY(consumer_open(&(struct consumer_options){options->pipeline, options->timeout_ms,
                                                 options->stops_at_end, before_revoke, job},
                      &job->consumer));
    *has_joined = true;
    struct error *err = NULL;
    while (!err && !*options->stop && !consumer_is_at_end(job->consumer)) err = step(job);
    err = first_of(err, checkpoint(job));
    return first_of(err, consumer_close(job->consumer));
}

/* Kafka must answer once, so that a wrong address is not waited for. */
static struct error *serve_through_outages(struct job *job) {
    bool has_joined = false;
    for (long pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        uint64_t earlier = job->counts.messages;
        struct error *err = serve(job, &has_joined);
        if (!calls_for_replay(err) || !has_joined || *job->options.stop) return err;
        if (job->counts.messages > earlier) pause_ms = FIRST_PAUSE_MS;
        log_warn("trying again from the committed offsets: %s", err->text);
        nanosleep(&(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}, NULL);
        if (*job->options.stop) return err;
        error_free(err);
    }
}

struct error *job_run(const struct job_options *options, struct job_counts *counts) {
    struct job job = {.options = *options, .reported_ms = now_ms()};
    job.host = (struct sink_host){options->client, &job, on_refused, count_sources};
    struct error *err = dead_letters_open(options->pipeline, options->timeout_ms, &job.letters);
    if (!err) err = serve_through_outages(&job);
    *counts = job.counts;
    MAP_EACH (entry, &job.intakes) intake_free(entry->value);
    MAP_EACH (entry, &job.sinks) sink_free(entry->value);
    map_release(&job.intakes);
    map_release(&job.sinks);
    dead_letters_close(job.letters);
    VEC_RELEASE(&job.window.messages);
    VEC_RELEASE(&job.window.faults);
    return err;
}
