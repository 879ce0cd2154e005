#include "master/lake/metrics.h"

#include "master/lake/keeper.h"
#include "rpc/http.h"

/* Each says whether its value is known. */

static bool lag_seconds(const struct keeper *keeper, double *value) {
    uint64_t current = keeper_current(keeper);
    *value = (double)keeper_lag_ms(keeper, current) / 1000;
    return current != 0;
}

static bool is_failing(const struct keeper *keeper, double *value) {
    *value = keeper_error(keeper) != NULL;
    return true;
}

static bool pending_plans(const struct keeper *keeper, double *value) {
    if (keeper->state) *value = (double)keeper->state->plans.count;
    return keeper->state != NULL;
}

static const struct gauge {
    const char *name, *help;
    bool (*read)(const struct keeper *keeper, double *value);
} gauges[] = {
    {"puku_lake_lag_seconds", "Since the lake was last known to equal the table.", lag_seconds},
    {"puku_lake_failing", "1 while exports or services fail; puku lake status says why.",
     is_failing},
    {"puku_lake_pending_plans", "Services that are planned and not yet run.", pending_plans},
};

static void put_label_value(struct buffer *out, const char *text) {
    for (; *text; text++) {
        if (strchr("\\\"\n", *text)) put_u8(out, '\\');
        put_u8(out, *text == '\n' ? 'n' : (uint8_t)*text);
    }
}

static void put_gauge(struct buffer *out, const struct gauge *gauge, const struct lakes *lakes) {
    buffer_format(out, "# HELP %s %s\n# TYPE %s gauge\n", gauge->name, gauge->help, gauge->name);
    MAP_EACH (entry, &lakes->keepers) {
        const struct table *table = keeper_table(entry->value);
        double value;
        if (!table || !gauge->read(entry->value, &value)) continue;
        buffer_format(out, "%s{table=\"", gauge->name);
        put_label_value(out, table->traits.name);
        buffer_format(out, "\"} %.15g\n", value);
    }
}

static void handle(void *arg, struct http_call *call) {
    const struct master *master = arg;
    struct buffer text CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < COUNT_OF(gauges); i++) put_gauge(&text, &gauges[i], &master->lakes);
    http_call_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", buffer_slice(&text));
}

void lake_metrics_add(struct http_server *server, struct master *master) {
    http_server_add(server, "/metrics", handle, master);
}
