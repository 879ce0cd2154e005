/* A case's command is the topics to be routed, and its input is the file. */
#include "base/text.h"
#include "model/text/chars.h"
#include "tests/unit/tools/rig.h"
#include "tools/ingest/pipeline.h"

static void put_pairs(struct buffer *out, const char *what, struct pairs pairs) {
    for (size_t i = 0; i < pairs.count; i++)
        buffer_format(out, "  %s %s=%s\n", what, pairs.items[i].name, pairs.items[i].value);
}

static void put_routing(struct buffer *out, struct pipeline *pipeline, const char *topic) {
    static const char *const policies[] = {"evolve", "lenient", "fail"};
    const struct route *route = pipeline_route(pipeline, topic);
    if (!route) {
        buffer_format(out, "%s: no route\n", topic);
        return;
    }
    buffer_format(out, "%s: table %s, %s, %s, %d buckets", topic,
                  route_expand(route, topic, route->table, &pipeline->arena),
                  route->format == FORMAT_JSON ? "json" : "debezium", policies[route->policy],
                  route->buckets);
    for (size_t i = 0; i < route->key.count; i++)
        buffer_format(out, ", key %s", route->key.items[i]);
    put_u8(out, '\n');
    put_pairs(out, "setting", route->settings);
}

static void read_pipeline(const char *command, const char *input, struct buffer *output) {
    struct pipeline pipeline CLEANUP(pipeline_release) = {0};
    struct error *err = pipeline_parse("p.yaml", slice_of_text(input), &pipeline);
    bool failed = err;
    put_error(output, err);
    if (failed) return;
    buffer_format(output, "%s as %s, to %s\n", pipeline.brokers, pipeline.group,
                  pipeline.masters ?: "the default");
    put_pairs(output, "property", pipeline.properties);
    for (struct slice rest = slice_of_text(command); rest.size;)
        put_routing(output, &pipeline, arena_text(&pipeline.arena, slice_take_until(&rest, ' ')));
}

static void test_pipelines(void **state UNUSED) {
    setenv("SECRET", "hunter2", true);
    unsetenv("UNSET");
    script_run("scripts/pipeline.txt", read_pipeline);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_pipelines)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
