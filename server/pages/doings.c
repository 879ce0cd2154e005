#include "server/pages/doings.h"

enum { HOTTEST = 20, SCANS = 100 };

struct doings *doings_new(void) {
    struct doings *doings = NEW(struct doings, .request = PUKU__ACTIVITY_REQUEST__INIT,
                                .activity = PUKU__ACTIVITY_REPLY__INIT);
    PB_SET(&doings->request, hottest, HOTTEST);
    PB_SET(&doings->request, scans, SCANS);
    PB_SET(&doings->request, tables, true);
    PB_SET(&doings->request, periods_after_ms, 0);
    return doings;
}

void doings_free(void *doings) {
    arena_release(&((struct doings *)doings)->arena);
    free(doings);
}

static const Puku__ActivityReply *begin_answer(struct api_call *call) {
    const struct doings *doings = call->editions[SOURCE_ACTIVITY];
    json_t *silent = json_array();
    for (size_t i = 0; i < doings->silent.count; i++)
        json_push(silent, json_of_text(doings->silent.items[i]));
    JSON_ADD(call->out, {"silent", silent});
    return &doings->activity;
}

static json_t *json_of_pb_id(ProtobufCBinaryData pb) {
    return json_of_id(read_id(&(struct reader){.rest = pb_slice(pb)}));
}

json_t *json_of_rates(const Puku__Rates *rates) {
    static const Puku__Rates idle = PUKU__RATES__INIT;
    if (!rates) rates = &idle;
    return JSON_OF({"rows_written", json_of_rate(rates->rows_written)},
                   {"bytes_written", json_of_rate(rates->bytes_written)},
                   {"rows_scanned", json_of_rate(rates->rows_scanned)},
                   {"bytes_scanned", json_of_rate(rates->bytes_scanned)},
                   {"writes", json_of_rate(rates->writes)}, {"scans", json_of_rate(rates->scans)});
}

json_t *json_of_compression(const Puku__ActivityReply__Table *table) {
    if (!table || !table->encoded_bytes) return json_null();
    return json_of_rate((double)table->raw_bytes / (double)table->encoded_bytes);
}

/* Charts */

static json_t *json_of_latencies(const Puku__Latencies *pb) {
    struct latencies latencies = latencies_from_pb(pb);
    if (latencies_count(&latencies) == 0) return json_null();
    return JSON_OF({"p50_ms", json_of_rate(latencies_quantile_us(&latencies, 0.5) / 1000)},
                   {"p99_ms", json_of_rate(latencies_quantile_us(&latencies, 0.99) / 1000)});
}

static json_t *json_of_work(const Puku__Work *work) {
    return JSON_OF({"rows_written", json_of_count(work->rows_written)},
                   {"bytes_written", json_of_count(work->bytes_written)},
                   {"rows_scanned", json_of_count(work->rows_scanned)},
                   {"bytes_scanned", json_of_count(work->bytes_scanned)},
                   {"writes", json_of_count(work->writes)}, {"scans", json_of_count(work->scans)},
                   {"refusals", json_of_count(work->refusals)},
                   {"write_latency", json_of_latencies(work->write_latencies)},
                   {"scan_latency", json_of_latencies(work->scan_latencies)},
                   {"sync_latency", json_of_latencies(work->sync_latencies)});
}

struct error *doings_answer_charts(struct api_call *call) {
    const Puku__ActivityReply *activity = begin_answer(call);
    json_t *periods = json_array();
    size_t count = activity->n_periods;
    for (size_t i = count - MIN(count, (size_t)ACTIVITY_PERIODS); i < count; i++)
        json_push(periods, JSON_OF({"end_ms", json_of_count(activity->periods[i]->end_ms)},
                                   {"work", json_of_work(activity->periods[i]->work)}));
    JSON_ADD(call->out, {"period_ms", json_of_count(ACTIVITY_PERIOD_MS)}, {"periods", periods});
    return NULL;
}

/* A server */

static json_t *json_of_disk(const Puku__ActivityReply__Disk *disk) {
    const Puku__DiskReport *report = disk->report;
    const char *state = report->state == PUKU__DISK_REPORT__STATE__SOUND  ? "sound"
                        : report->state == PUKU__DISK_REPORT__STATE__FULL ? "full"
                        : report->state == PUKU__DISK_REPORT__STATE__HUNG ? "hung"
                                                                          : "failed";
    return JSON_OF({"path", json_of_text(report->path)}, {"state", json_of_text(state)},
                   {"holds_log", json_boolean(report->holds_log)},
                   {"size_bytes", json_of_count(disk->size_bytes)},
                   {"free_bytes", json_of_count(report->free_bytes)});
}

json_t *json_of_vitals(const Puku__ActivityReply__Server *server) {
    if (!server) return json_null();
    json_t *memory = json_array(), *disks = json_array();
    for (size_t i = 0; i < server->n_memory; i++)
        json_push(memory, JSON_OF({"use", json_of_text(server->memory[i]->use)},
                                  {"used_bytes", json_of_count(server->memory[i]->used_bytes)},
                                  {"limit_bytes", json_of_count(server->memory[i]->limit_bytes)}));
    for (size_t i = 0; i < server->n_disks; i++) json_push(disks, json_of_disk(server->disks[i]));
    return JSON_OF(
        {"http_address", json_of_text(server->http_address)},
        {"version", json_of_text(server->version)}, {"uptime_ms", json_of_count(server->uptime_ms)},
        {"replicas", json_of_count(server->replicas)}, {"leaders", json_of_count(server->leaders)},
        {"connections", json_of_count(server->connections)},
        {"open_scans", json_of_count(server->open_scans)}, {"memory", memory}, {"disks", disks},
        {"work", json_of_work(server->work)}, {"rates", json_of_rates(server->rates)});
}

/* Tablets, clients and scans */

struct error *doings_answer_hottest(struct api_call *call) {
    const Puku__ActivityReply *activity = begin_answer(call);
    json_t *tablets = json_array(), *clients = json_array();
    for (size_t i = 0; i < activity->n_tablets; i++) {
        const Puku__ActivityReply__Tablet *tablet = activity->tablets[i];
        json_push(tablets,
                  JSON_OF({"id", json_of_pb_id(tablet->id)}, {"table", json_of_text(tablet->table)},
                          {"server", json_of_text(tablet->server)},
                          {"rates", json_of_rates(tablet->rates)}));
    }
    for (size_t i = 0; i < activity->n_clients; i++) {
        const Puku__ActivityReply__Client *client = activity->clients[i];
        json_push(clients, JSON_OF({"user", json_of_text(client->user)},
                                   {"host", json_of_text(client->host)},
                                   {"rates", json_of_rates(client->rates)}));
    }
    JSON_ADD(call->out, {"tablets", tablets}, {"clients", clients});
    return NULL;
}

static const char *state_of(const Puku__ActivityReply__Scan *scan) {
    switch (scan->state) {
    case PUKU__ACTIVITY_REPLY__SCAN__STATE__RUNNING: return "running";
    case PUKU__ACTIVITY_REPLY__SCAN__STATE__FINISHED: return "finished";
    case PUKU__ACTIVITY_REPLY__SCAN__STATE__CLOSED: return "closed";
    case PUKU__ACTIVITY_REPLY__SCAN__STATE__EXPIRED: return "expired";
    default: return "failed";
    }
}

static json_t *json_of_scan(const Puku__ActivityReply__Scan *scan) {
    json_t *columns = json_array();
    for (size_t i = 0; i < scan->n_columns; i++) json_push(columns, json_of_text(scan->columns[i]));
    return JSON_OF(
        {"state", json_of_text(state_of(scan))}, {"kind", json_of_text(scan->kind)},
        {"user", json_of_text(scan->user)}, {"host", json_of_text(scan->host)},
        {"table", json_of_text(scan->table)}, {"tablet", json_of_pb_id(scan->tablet_id)},
        {"server", json_of_text(scan->server)}, {"columns", columns},
        {"column_count", json_of_count(scan->column_count)},
        {"predicates", json_of_text(scan->predicates)}, {"rows", json_of_count(scan->rows)},
        {"bytes", json_of_count(scan->bytes)}, {"started_ms", json_of_count(scan->started_ms)},
        {"open_ms", json_of_count(scan->open_ms)}, {"busy_ms", json_of_count(scan->busy_ms)});
}

struct error *doings_answer_scans(struct api_call *call) {
    const Puku__ActivityReply *activity = begin_answer(call);
    json_t *running = json_array(), *slow = json_array();
    uint64_t open = 0;
    for (size_t i = 0; i < activity->n_servers; i++) open += activity->servers[i]->open_scans;
    for (size_t i = 0; i < activity->n_running_scans; i++)
        json_push(running, json_of_scan(activity->running_scans[i]));
    for (size_t i = 0; i < activity->n_slow_scans; i++)
        json_push(slow, json_of_scan(activity->slow_scans[i]));
    JSON_ADD(call->out, {"open", json_of_count(open)}, {"running", running}, {"slow", slow});
    return NULL;
}
