/* A case's command is a list of routes, in YAML. Each line of its input is one of
 *
 *     CREATE TABLE ...              the table exists
 *     sources TOPICS PARTITIONS     what Kafka says of those that feed it
 *     TOPIC KEY VALUE               a message; - is null, and the key has no spaces
 *     recorded FILE                 more such lines
 *     TOPIC OP@POSITION a:int32=1 b=2   a Debezium event with the key "id", and with a schema if
 *                                       it has types; a:int32:5 has a default
 *
 * The output is the log, the errors and the table. Every case must also end in that table after a
 * crash at any message and a replay from any earlier one. */
#include <fcntl.h>

#include "base/log.h"
#include "base/text.h"
#include "model/text/chars.h"
#include "tests/unit/ingest/stand_in.h"
#include "tests/unit/tools/rig.h"

struct sent {
    const char *topic;
    struct message message;
};

struct trial {
    struct pipeline pipeline;
    const char *statement;
    size_t topics, partitions;
    VEC(struct sent) messages;
    struct arena arena;
};

static struct slice or_null(struct slice text) {
    return slice_is(text, "-") ? (struct slice){0} : text;
}

static struct message make_event(struct arena *arena, const char *topic, struct slice head,
                                 struct slice rest) {
    struct buffer row CLEANUP(buffer_release) = {0}, fields CLEANUP(buffer_release) = {0};
    struct slice op = slice_take_until(&head, '@'), key = {0};
    while (rest.size) {
        struct slice value = slice_take_until(&rest, ' '), about = slice_take_until(&value, '=');
        struct slice name = slice_take_until(&about, ':'), type = slice_take_until(&about, ':');
        buffer_format(&row, "%s\"%.*s\":%.*s", row.size ? "," : "", SLICE_ARGS(name),
                      SLICE_ARGS(value));
        if (slice_is(name, "id"))
            key = slice_of_text(arena_format(arena, "{\"id\":%.*s}", SLICE_ARGS(value)));
        if (!type.size) continue;
        buffer_format(&fields, "%s{\"field\":\"%.*s\",\"type\":\"%.*s\"%s%.*s}",
                      fields.size ? "," : "", SLICE_ARGS(name), SLICE_ARGS(type),
                      about.size ? ",\"default\":" : "", SLICE_ARGS(about));
    }
    const char *value = arena_format(arena,
                                     "{\"op\":\"%.*s\",\"%s\":{%.*s},\"source\":{\"table\":\"%s\","
                                     "\"file\":\"b.0\",\"pos\":%.*s}}",
                                     SLICE_ARGS(op), slice_is(op, "d") ? "before" : "after",
                                     SLICE_ARGS(buffer_slice(&row)), topic, SLICE_ARGS(head));
    if (fields.size)
        value = arena_format(
            arena,
            "{\"schema\":{\"fields\":[{\"field\":\"after\",\"fields\":[%s]}]},\"payload\":%s}",
            fields.data, value);
    return (struct message){key, slice_of_text(value)};
}

static void read_line(struct trial *trial, struct slice line) {
    const char *text = arena_text(&trial->arena, line);
    const char *first = arena_text(&trial->arena, slice_take_until(&line, ' '));
    struct slice second = slice_take_until(&line, ' ');
    if (strcmp(first, "CREATE") == 0) {
        trial->statement = text;
    } else if (strcmp(first, "sources") == 0) {
        trial->topics = (size_t)hex_value(text_peek(second));
        trial->partitions = (size_t)hex_value(text_peek(line));
    } else if (strcmp(first, "recorded") == 0) {
        struct buffer file CLEANUP(buffer_release) = {0};
        memory_file_read(
            open(arena_format(&trial->arena, "recorded/%.*s", SLICE_ARGS(second)), O_RDONLY),
            &file);
        for (struct slice rest = arena_copy(&trial->arena, buffer_slice(&file)); rest.size;)
            read_line(trial, slice_take_until(&rest, '\n'));
    } else if (second.size > 1 && second.data[1] == '@') {
        VEC_PUSH(&trial->messages,
                 (struct sent){first, make_event(&trial->arena, first, second, line)});
    } else {
        VEC_PUSH(&trial->messages, (struct sent){first, {or_null(second), or_null(line)}});
    }
}

static void put_line(void *out, enum log_level level UNUSED, const char *line) {
    if (out) buffer_format(out, "%s\n", line);
}

/* Gives the index of the message that stopped the job, or else until. */
static size_t take_some(const struct trial *trial, struct stand_in *in, size_t from, size_t until,
                        struct buffer *log) {
    log_set_sink(put_line, log);
    for (size_t i = from; i < until; i++) {
        struct sent sent = trial->messages.items[i];
        struct error *err = stand_in_take(in, sent.topic, sent.message);
        bool stops = err && err->code != ERR_INVALID;
        if (err && log)
            buffer_format(log, "%s %zu: %s\n", stops ? "stop at" : "bad", i + 1, err->text);
        error_free(err);
        if (stops) return i;
    }
    return until;
}

static size_t run(const struct trial *trial, size_t crash, size_t resume, struct buffer *log,
                  struct buffer *table) {
    struct stand_in in;
    stand_in_open(&in, &trial->pipeline, trial->statement);
    in.topics = trial->topics;
    in.partitions = trial->partitions;
    take_some(trial, &in, 0, crash, NULL);
    stand_in_restart(&in);
    size_t taken = take_some(trial, &in, resume, trial->messages.count, log);
    stand_in_print(&in, table);
    stand_in_close(&in);
    return taken;
}

static void run_case(const char *command, const char *input, struct buffer *output) {
    struct trial trial = {.topics = 1, .partitions = 1};
    const char *yaml =
        arena_format(&trial.arena, "kafka: {brokers: b, group: g}\nroutes: %s", command);
    assert_ok(pipeline_parse("test", slice_of_text(yaml), &trial.pipeline));
    for (struct slice rest = slice_of_text(input); rest.size;)
        read_line(&trial, slice_take_until(&rest, '\n'));

    struct buffer table CLEANUP(buffer_release) = {0}, again CLEANUP(buffer_release) = {0};
    size_t taken = run(&trial, 0, 0, output, &table);
    put_bytes(output, buffer_slice(&table));
    for (size_t crash = 1; crash <= taken; crash++) {
        for (size_t resume = 0; resume <= crash; resume++, again.size = 0) {
            run(&trial, crash, resume, NULL, &again);
            if (!slice_equal(buffer_slice(&again), buffer_slice(&table)))
                FAIL("%s\n%s\nafter %zu messages, a replay from %zu gives\n%.*sand not\n%.*s",
                     command, input, crash, resume, SLICE_ARGS(buffer_slice(&again)),
                     SLICE_ARGS(buffer_slice(&table)));
        }
    }
    pipeline_release(&trial.pipeline);
    VEC_RELEASE(&trial.messages);
    arena_release(&trial.arena);
}

static void test_json(void **state UNUSED) {
    script_run("scripts/json.txt", run_case);
}

static void test_debezium(void **state UNUSED) {
    script_run("scripts/debezium.txt", run_case);
}

static void test_policies(void **state UNUSED) {
    script_run("scripts/policies.txt", run_case);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_json),
        cmocka_unit_test(test_debezium),
        cmocka_unit_test(test_policies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
