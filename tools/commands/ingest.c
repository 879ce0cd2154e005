/* ingest.c: puku ingest. */
#include <inttypes.h>
#include <stdio.h>

#include "tools/commands/commands.h"
#include "tools/commands/remote.h"
#include "tools/document.h"
#include "tools/ingest/job.h"

static const struct flag check_flag = {"check", .help = "only check the file, and reach no broker"};
static const struct flag stop_flag = {"stop-at-end",
                                      .help = "stop once every partition has been read to its end"};

static volatile sig_atomic_t stop;

static void on_signal(int number UNUSED) {
    stop = true;
}

static struct error *read_pipeline(const char *path, struct pipeline *pipeline) {
    struct slice text;
    TRY(document_read_file(path, &pipeline->arena, &text));
    return pipeline_parse(path, text, pipeline);
}

static struct error *run_job(struct args *args, const struct pipeline *pipeline) {
    if (pipeline->masters && !args_text(args, &masters_flag))
        VEC_PUSH(&args->given, (struct given_flag){&masters_flag, pipeline->masters});
    struct remote remote CLEANUP(remote_close) = {0};
    TRY(remote_connect(&remote, args));
    /* The first signal ends the job in good order, and a second ends the process. */
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    struct job_options options = {pipeline, remote.client, remote.timeout_ms,
                                  args_text(args, &stop_flag) != NULL, &stop};
    struct job_counts counts;
    struct error *err = job_run(&options, &counts);
    print_line("%" PRIu64 " message%s, %" PRIu64 " dead letter%s", counts.messages,
               plural(counts.messages), counts.dead_letters, plural(counts.dead_letters));
    return err;
}

static struct error *run(struct args *args) {
    struct pipeline pipeline CLEANUP(pipeline_release) = {0};
    TRY(read_pipeline(args->operands[0], &pipeline));
    if (!args_text(args, &check_flag)) return run_job(args, &pipeline);
    print_line("the pipeline is sound, and has %zu route%s", pipeline.route_count,
               plural(pipeline.route_count));
    return NULL;
}

const struct command ingest_command = {
    .name = "ingest",
    .operands = {"PIPELINE.yaml"},
    .summary = "Keep tables up to date from Kafka topics of JSON or Debezium events",
    .details = "Tables are created and altered to fit. Offsets are committed once their rows are\n"
               "durable, and instances with one group share the work. A small pipeline:\n\n"
               "  kafka: {brokers: localhost:9092, group: puku}\n"
               "  routes:\n"
               "    - {topic: clicks, key: id}\n"
               "    - pattern: 'shop\\.store_\\d+\\.(.+)'\n"
               "      table: $1\n"
               "      format: debezium-json\n"
               "  dead-letters: {file: dead.jsonl}\n\n"
               "docs/ingest.md has all of its keys.",
    .examples = "puku ingest pipeline.yaml --check\n"
                "puku ingest pipeline.yaml\n"
                "puku ingest pipeline.yaml --stop-at-end && puku scan clicks --count",
    .flags = FLAGS(&check_flag, &stop_flag, CLIENT_FLAGS),
    .run = run,
};
