#include "tools/migrate/migration.h"

#include <inttypes.h>

#include "master/settings.h"

/* Sites */

static void read_flag(puku_client *client, const puku_server *server, const char *name,
                      int64_t *value) {
    int64_t told;
    struct error *err =
        error_from_puku(puku_client_server_flag(client, puku_server_address(server), name, &told));
    if (err)
        print_note("%s; taking Kudu's default, %" PRId64, err->text, *value);
    else
        *value = told;
    error_free(err);
}

static void survey_kudu(struct site *site, const puku_server *master, const puku_server *tserver) {
    site->max_columns = 300;
    site->max_new_replicas_per_server = 60;
    site->history_s = INT64_C(7) * 86400;
    if (master) {
        read_flag(site->client, master, "max_num_columns", &site->max_columns);
        read_flag(site->client, master, "max_create_tablets_per_ts",
                  &site->max_new_replicas_per_server);
    }
    if (tserver) read_flag(site->client, tserver, "tablet_history_max_age_sec", &site->history_s);
}

struct error *site_survey(struct site *site, puku_client *client) {
    *site = (struct site){client, .kind = puku_client_is_kudu(client) ? "Kudu" : "Puku"};
    puku_servers *servers;
    TRY(error_from_puku(puku_client_list_servers(client, &servers)));
    const puku_server *master = NULL, *tserver = NULL;
    for (size_t i = 0; i < puku_servers_count(servers); i++) {
        const puku_server *server = puku_servers_get(servers, i);
        if (!puku_server_is_live(server)) continue;
        if (puku_server_role(server) == PUKU_MASTER) {
            master = server;
        } else {
            tserver = server;
            site->live_servers++;
        }
    }
    if (puku_client_is_kudu(client)) survey_kudu(site, master, tserver);
    puku_servers_free(servers);
    return NULL;
}

bool site_has_table(const struct site *site, const char *name) {
    puku_table *table;
    puku_error_free(puku_table_open(site->client, name, &table));
    bool found = table != NULL;
    puku_table_close(table);
    return found;
}

int migration_replicas(const struct migration *migration, const puku_table *source) {
    return migration->replicas ? migration->replicas : puku_table_replicas(source);
}

int64_t migration_history_s(const struct migration *migration, const puku_table *source) {
    size_t count = puku_table_setting_count(source);
    struct setting *items AUTO_FREE = xcalloc(count + 1, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct setting){puku_table_setting_key(source, i),
                                    puku_table_setting_value(source, i)};
    if (!puku_client_is_kudu(migration->source.client))
        return (int64_t)((settings_history_ms((struct settings){items, count}) + 999) / 1000);

    int64_t seconds = migration->source.history_s;
    for (size_t i = 0; i < count; i++)
        if (strcmp(items[i].key, SETTING_HISTORY_SECONDS) == 0)
            seconds = strtoll(items[i].value, NULL, 10);
    return seconds < 0 ? INT32_MAX : seconds; /* Below zero, Kudu keeps history for ever. */
}

/* Sides */

static struct error *find_parts(struct side *side) {
    puku_scanner *scanner = puku_scanner_new(side->table);
    struct error *err = error_from_puku(puku_scanner_split(scanner, 0, &side->parts));
    puku_scanner_free(scanner);
    TRY(err);
    size_t count = puku_layout_tablet_count(side->layout);
    bool same = puku_parts_count(side->parts) == count;
    for (size_t i = 0; same && i < count; i++)
        same = strcmp(puku_parts_tablet_id(side->parts, i),
                      puku_tablet_id(puku_layout_tablet(side->layout, i))) == 0;
    return same ? NULL : error_new(ERR_UNAVAILABLE, "its ranges are being changed");
}

struct error *side_open(struct side *side, const struct site *site, const char *table_id,
                        puku_instant *now) {
    side_close(side);
    TRY(error_from_puku(puku_table_open_id(site->client, table_id, &side->table)));
    if (now) TRY(error_from_puku(puku_table_now(side->table, now)));
    TRY(error_from_puku(puku_table_layout(side->table, &side->layout)));
    return find_parts(side);
}

void side_close(struct side *side) {
    puku_parts_free(side->parts);
    puku_layout_free(side->layout);
    puku_table_close(side->table);
    *side = (struct side){0};
}

/* Values. A decimal's scale is its column's, but is kept so that the value can be used again. */

void put_value(struct buffer *out, puku_value value) {
    put_u8(out, (uint8_t)value.kind);
    switch (value.kind) {
    case PUKU_VALUE_NONE:
    case PUKU_VALUE_NULL: break;
    case PUKU_VALUE_BOOL: put_u8(out, value.as.boolean); break;
    case PUKU_VALUE_INT:
    case PUKU_VALUE_DOUBLE: put_u64le(out, (uint64_t)value.as.integer); break; /* Bit for bit. */
    case PUKU_VALUE_DECIMAL:
        put_u8(out, (uint8_t)value.scale);
        put_u64le(out, value.as.decimal.low);
        put_u64le(out, (uint64_t)value.as.decimal.high);
        break;
    case PUKU_VALUE_BYTES:
        put_sized(out, slice_of(value.as.bytes.data, value.as.bytes.size));
        break;
    }
}

puku_value read_value(struct reader *in) {
    puku_value value = {.kind = (puku_kind)read_u8(in)};
    switch (value.kind) {
    case PUKU_VALUE_NONE:
    case PUKU_VALUE_NULL: break;
    case PUKU_VALUE_BOOL: value.as.boolean = read_u8(in); break;
    case PUKU_VALUE_INT:
    case PUKU_VALUE_DOUBLE: value.as.integer = (int64_t)read_u64le(in); break;
    case PUKU_VALUE_DECIMAL:
        value.scale = read_u8(in);
        value.as.decimal.low = read_u64le(in);
        value.as.decimal.high = (int64_t)read_u64le(in);
        break;
    case PUKU_VALUE_BYTES: {
        struct slice bytes = read_sized(in);
        return puku_bytes(bytes.data, bytes.size);
    }
    }
    return value;
}
