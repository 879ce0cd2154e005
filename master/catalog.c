/*     catalog:  servers | count, then each table | count, then each dropped tablet's id
 *     servers:  count, then each id and address
 *     command:  1 | servers | table           create a table
 *               2 | table id                  drop it
 *               3 | (tablet id | server id)*  these replicas exist */
#include "master/catalog.h"

enum command { CREATE_TABLE = 1, DROP_TABLE = 2, NOTE_REPLICAS = 3 };

static void put_server(struct buffer *out, const struct server_record *server) {
    put_id(out, server->id);
    put_address(out, &server->address);
}

void command_create_table(const struct table *table, const struct server_record *servers,
                          size_t server_count, struct buffer *out) {
    put_u8(out, CREATE_TABLE);
    put_varint(out, server_count);
    for (size_t i = 0; i < server_count; i++) put_server(out, &servers[i]);
    table_encode(table, out);
}

void command_drop_table(struct id table, struct buffer *out) {
    put_u8(out, DROP_TABLE);
    put_id(out, table);
}

void command_note_replica(struct id tablet, struct id server, struct buffer *out) {
    if (out->size == 0) put_u8(out, NOTE_REPLICAS);
    put_id(out, tablet);
    put_id(out, server);
}

/* Only steps over them if into is NULL. */
static void read_servers(struct reader *in, struct map *into) {
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--) {
        struct server_record server = {.id = read_id(in)};
        read_address(in, &server.address);
        if (into) free(map_put(into, id_slice(&server.id), xmemdup(&server, sizeof server)));
    }
}

static struct error *read_table(struct reader *in, struct catalog *catalog) {
    struct table *table;
    TRY(table_decode(in, &table));
    if (map_get(&catalog->tables_by_name, slice_of_text(table->name)) ||
        map_get(&catalog->tables, id_slice(&table->id))) {
        struct error *err = error_new(ERR_EXISTS, "table \"%s\" already exists", table->name);
        table_free(table);
        return err;
    }
    map_put(&catalog->tables, id_slice(&table->id), table);
    map_put(&catalog->tables_by_name, slice_of_text(table->name), table);
    for (size_t i = 0; i < table->tablet_count; i++)
        map_put(&catalog->tablets, id_slice(&table->tablets[i].id), &table->tablets[i]);
    return NULL;
}

static struct error *create_table(struct catalog *catalog, struct reader *in) {
    struct reader servers = *in;
    read_servers(in, NULL);
    TRY(read_table(in, catalog));
    read_servers(&servers, &catalog->servers);
    return NULL;
}

static void remember_dropped(struct catalog *catalog, struct id tablet) {
    map_put(&catalog->dropped, id_slice(&tablet), "dropped");
    if (map_count(&catalog->dropped) > CATALOG_MAX_DROPPED)
        map_remove(&catalog->dropped,
                   LIST_PEEK(&catalog->dropped.entries, struct map_entry, order)->key);
}

static struct error *drop_table(struct catalog *catalog, struct reader *in) {
    struct id id = read_id(in);
    if (in->overrun) return NULL;
    struct table *table = map_remove(&catalog->tables, id_slice(&id));
    if (!table) return error_new(ERR_NOT_FOUND, "the table does not exist any more");
    map_remove(&catalog->tables_by_name, slice_of_text(table->name));
    for (size_t i = 0; i < table->tablet_count; i++) {
        map_remove(&catalog->tablets, id_slice(&table->tablets[i].id));
        remember_dropped(catalog, table->tablets[i].id);
    }
    table_free(table);
    return NULL;
}

static void note_replicas(struct catalog *catalog, struct reader *in) {
    while (in->rest.size && !in->overrun) {
        struct id id = read_id(in), server = read_id(in);
        struct tablet_record *tablet = map_get(&catalog->tablets, id_slice(&id));
        for (size_t i = 0; tablet && i < tablet->replica_count; i++)
            tablet->replicas[i].existed |= id_equal(tablet->replicas[i].server, server);
    }
}

struct error *catalog_apply(struct catalog *catalog, struct slice command) {
    struct reader in = {.rest = command};
    uint8_t kind = read_u8(&in);
    switch (kind) {
    case CREATE_TABLE: TRY(create_table(catalog, &in)); break;
    case DROP_TABLE: TRY(drop_table(catalog, &in)); break;
    case NOTE_REPLICAS: note_replicas(catalog, &in); break;
    default: return error_new(ERR_UNSUPPORTED, "catalog command %d is not known", kind);
    }
    if (in.overrun || in.rest.size)
        return error_new(ERR_CORRUPT, "catalog command %d is malformed", kind);
    return NULL;
}

void catalog_encode(const struct catalog *catalog, struct buffer *out) {
    put_varint(out, map_count(&catalog->servers));
    MAP_EACH (entry, &catalog->servers) put_server(out, entry->value);
    put_varint(out, map_count(&catalog->tables));
    MAP_EACH (entry, &catalog->tables) table_encode(entry->value, out);
    put_varint(out, map_count(&catalog->dropped));
    MAP_EACH (entry, &catalog->dropped) put_bytes(out, entry->key);
}

struct error *catalog_decode(struct reader *in, struct catalog *catalog) {
    read_servers(in, &catalog->servers);
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--)
        TRY(read_table(in, catalog));
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--)
        remember_dropped(catalog, read_id(in));
    return in->overrun ? error_new(ERR_CORRUPT, "the catalog is cut short") : NULL;
}

void catalog_release(struct catalog *catalog) {
    MAP_EACH (entry, &catalog->tables) table_free(entry->value);
    MAP_EACH (entry, &catalog->servers) free(entry->value);
    map_release(&catalog->tables);
    map_release(&catalog->tables_by_name);
    map_release(&catalog->tablets);
    map_release(&catalog->servers);
    map_release(&catalog->dropped);
}
