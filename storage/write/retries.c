/* The stored form. All numbers are varints, and a result is kept in this form in memory too.
 *
 *     client:  id (sized) | stale below | idle minutes | count | records
 *     record:  sequence | timestamp | age in minutes | result (sized)
 *     result:  for each op type: succeeded, ignored | count | for each error: row, fault, column id
 */
#include "storage/write/retries.h"

#include "base/timestamp.h"
#include "base/vec.h"

enum {
    MAX_RECORD_BYTES = 8 * MIB, /* Of all clients. Then the oldest quarter goes. */
    MAX_CLIENT_BYTES = 8 * MIB, /* Then new ones wait: to forget one could repeat its write. */
    /* What each counts for besides its bytes. Not sizeof, since all replicas must agree. */
    RECORD_OVERHEAD = 64,
    CLIENT_OVERHEAD = 128,
    MINUTE_US = 60 * 1000 * 1000,
    MAX_RECORDS = 16384, /* For each client. */
    RECORD_MINUTES = 10,
    CLIENT_MINUTES = 60,
};

struct record {
    int64_t sequence;
    uint64_t timestamp, age_minutes;
    uint8_t *result;
    size_t size;
};

struct client {
    int64_t stale_below; /* No record is below it. */
    uint64_t idle_minutes;
    VEC(struct record) records; /* By sequence. */
};

static uint64_t minute_of(uint64_t timestamp) {
    return timestamp_to_us(timestamp) / MINUTE_US;
}

static void result_encode(const struct write_result *result, const struct schema *schema,
                          struct buffer *out) {
    for (size_t type = 0; type < OP_TYPE_LIMIT; type++) {
        put_varint(out, result->succeeded[type]);
        put_varint(out, result->ignored[type]);
    }
    put_varint(out, result->error_count);
    for (size_t i = 0; i < result->error_count; i++) {
        put_varint(out, result->errors[i].row);
        put_varint(out, result->errors[i].fault);
        put_varint(out, schema->columns[result->errors[i].column].id);
    }
}

static void result_decode(const struct record *record, const struct schema *schema,
                          struct write_result *result) {
    struct reader in = {.rest = slice_of(record->result, record->size)};
    result->timestamp = record->timestamp;
    for (size_t type = 0; type < OP_TYPE_LIMIT; type++) {
        result->succeeded[type] = (uint32_t)read_varint(&in);
        result->ignored[type] = (uint32_t)read_varint(&in);
    }
    result->error_count = read_count(&in, 3);
    if (result->error_count) result->errors = xcalloc(result->error_count, sizeof *result->errors);
    for (size_t i = 0; i < result->error_count; i++) {
        result->errors[i].row = (uint32_t)read_varint(&in);
        result->errors[i].fault = (uint16_t)read_varint(&in);
        int column = schema_find_id(schema, (uint32_t)read_varint(&in));
        result->errors[i].column = column < 0 ? ROW_COLUMN_GONE : (uint16_t)column;
    }
}

/* How many of the client's records are below the sequence. */
static size_t rank(const struct client *client, int64_t sequence) {
    size_t count = client->records.count;
    while (count > 0 && client->records.items[count - 1].sequence >= sequence) count--;
    return count;
}

static struct client *client_add(struct retries *retries, struct slice id) {
    struct client *client = NEW(struct client, .stale_below = INT64_MIN);
    map_put(&retries->clients, id, client);
    retries->footprint += CLIENT_OVERHEAD + id.size;
    return client;
}

static void record_add(struct retries *retries, struct client *client, int64_t sequence,
                       uint64_t timestamp, uint64_t age_minutes, struct slice result) {
    size_t slot = rank(client, sequence);
    VEC_RESERVE(&client->records, 1);
    struct record *at = client->records.items + slot;
    memmove(at + 1, at, (client->records.count++ - slot) * sizeof *at);
    *at = (struct record){sequence, timestamp, age_minutes, xmemdup(result.data, result.size),
                          result.size};
    retries->footprint += RECORD_OVERHEAD + result.size;
    retries->record_bytes += RECORD_OVERHEAD + result.size;
}

/* A request whose record is gone must be refused, or it would be applied twice. */
static void drop_lowest(struct retries *retries, struct client *client, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct record *record = &client->records.items[i];
        client->stale_below = record->sequence + 1;
        retries->footprint -= RECORD_OVERHEAD + record->size;
        retries->record_bytes -= RECORD_OVERHEAD + record->size;
        free(record->result);
    }
    if (count) VEC_ERASE(&client->records, 0, count);
    if (client->records.count == 0) VEC_RELEASE(&client->records);
}

static void client_remove(struct retries *retries, struct map_entry *entry) {
    struct client *client = entry->value;
    drop_lowest(retries, client, client->records.count);
    retries->footprint -= CLIENT_OVERHEAD + entry->key.size;
    map_remove(&retries->clients, entry->key);
    free(client);
}

bool retries_answer(const struct retries *retries, const struct request_id *id,
                    const struct schema *schema, struct write_result *result) {
    if (id->sequence == INT64_MAX) {
        result->refusal =
            error_new(ERR_INVALID, "a request's sequence number must be below 2^63 - 1");
        return true;
    }
    const struct client *client = map_get(&retries->clients, id->client);
    if (!client && retries->footprint - retries->record_bytes >= MAX_CLIENT_BYTES) {
        result->refusal = error_new(ERR_BUSY,
                                    "%zu clients have written to this tablet within an hour, which "
                                    "is all that it can track: try again later, and reuse clients",
                                    map_count(&retries->clients));
        return true;
    }
    int64_t stale_below = id->first_incomplete;
    if (client) {
        size_t slot = rank(client, id->sequence);
        if (slot < client->records.count && client->records.items[slot].sequence == id->sequence) {
            result_decode(&client->records.items[slot], schema, result);
            return true;
        }
        stale_below = MAX(stale_below, client->stale_below);
    }
    if (id->sequence >= stale_below) return false;
    result->refusal =
        error_new(ERR_EXPIRED, "request %lld is stale: this client's results below %lld are gone",
                  (long long)id->sequence, (long long)stale_below);
    return true;
}

static int by_timestamp(const void *a, const void *b) {
    return COMPARE(((const struct record *)a)->timestamp, ((const struct record *)b)->timestamp);
}

/* The timestamp from which on the records fit in that many bytes. The newest always stays. */
static uint64_t oldest_to_keep(const struct retries *retries, size_t room) {
    VEC(struct record) all = {0};
    MAP_EACH (entry, &retries->clients) {
        const struct client *client = entry->value;
        VEC_EACH (record, &client->records) VEC_PUSH(&all, *record);
    }
    CHECK(all.items);
    qsort(all.items, all.count, sizeof *all.items, by_timestamp);
    size_t first = 0;
    for (size_t bytes = retries->record_bytes; bytes > room && first + 1 < all.count; first++)
        bytes -= RECORD_OVERHEAD + all.items[first].size;
    uint64_t timestamp = all.items[first].timestamp;
    VEC_RELEASE(&all);
    return timestamp;
}

static void evict_oldest(struct retries *retries) {
    uint64_t kept_from = oldest_to_keep(retries, (size_t)MAX_RECORD_BYTES / 4 * 3);
    MAP_EACH (entry, &retries->clients) {
        struct client *client = entry->value;
        size_t count = client->records.count;
        while (count > 0 && client->records.items[count - 1].timestamp >= kept_from) count--;
        drop_lowest(retries, client, count);
    }
}

void retries_record(struct retries *retries, const struct request_id *id,
                    const struct schema *schema, const struct write_result *result) {
    struct client *client = map_get(&retries->clients, id->client);
    if (!client) client = client_add(retries, id->client);
    client->idle_minutes = 0;

    struct buffer encoded CLEANUP(buffer_release) = {0};
    result_encode(result, schema, &encoded);
    record_add(retries, client, id->sequence, result->timestamp, 0, buffer_slice(&encoded));
    size_t answered = rank(client, id->first_incomplete);
    drop_lowest(retries, client, MAX(answered, (size_t)(client->records.count > MAX_RECORDS)));
    client->stale_below = MAX(client->stale_below, id->first_incomplete);
    if (retries->record_bytes > MAX_RECORD_BYTES) evict_oldest(retries);
}

/* Only minutes in which the tablet had an entry count. A wall clock that leaps hours ahead would
 * otherwise wipe out the record of a write that is still being retried. */
void retries_expire(struct retries *retries, uint64_t before, uint64_t now) {
    if (minute_of(now) == minute_of(before)) return;
    MAP_EACH (entry, &retries->clients) {
        struct client *client = entry->value;
        VEC_EACH (record, &client->records) record->age_minutes++;
        size_t old = 0;
        while (old < client->records.count &&
               client->records.items[old].age_minutes > RECORD_MINUTES)
            old++;
        drop_lowest(retries, client, old);
        if (++client->idle_minutes > CLIENT_MINUTES) client_remove(retries, entry);
    }
}

uint64_t retries_next_ageing(uint64_t now) {
    uint64_t us = (minute_of(now) + 1) * MINUTE_US;
    return us < timestamp_to_us(TIMESTAMP_NEVER) ? timestamp_from_us(us) : TIMESTAMP_NEVER;
}

void retries_release(struct retries *retries) {
    MAP_EACH (entry, &retries->clients) client_remove(retries, entry);
    map_release(&retries->clients);
}

void retries_encode(const struct retries *retries, struct buffer *out) {
    MAP_EACH (entry, &retries->clients) {
        const struct client *client = entry->value;
        put_sized(out, entry->key);
        put_varint(out, (uint64_t)client->stale_below);
        put_varint(out, client->idle_minutes);
        put_varint(out, client->records.count);
        VEC_EACH (record, &client->records) {
            put_varint(out, (uint64_t)record->sequence);
            put_varint(out, record->timestamp);
            put_varint(out, record->age_minutes);
            put_sized(out, slice_of(record->result, record->size));
        }
    }
}

bool retries_decode(struct retries *retries, struct slice bytes) {
    struct reader in = {.rest = bytes};
    while (in.rest.size > 0 && !in.overrun) {
        struct slice id = read_sized(&in);
        if (map_get(&retries->clients, id)) return false;
        struct client *client = client_add(retries, id);
        client->stale_below = (int64_t)read_varint(&in);
        client->idle_minutes = read_varint(&in);
        for (size_t count = read_count(&in, 3); count > 0; count--) {
            int64_t sequence = (int64_t)read_varint(&in);
            uint64_t timestamp = read_varint(&in);
            uint64_t age_minutes = read_varint(&in);
            struct slice result = read_sized(&in);
            if (result.size == 0 || sequence == INT64_MAX) return false;
            record_add(retries, client, sequence, timestamp, age_minutes, result);
        }
    }
    return !in.overrun;
}
