#include "model/partition.h"

enum { BUCKET_SIZE = 4, MAX_KEYS_TO_HASH = 4096 };

/* MurmurHash64A. The protocol fixes it: clients route rows by the same function. */
static uint64_t murmur64(struct slice bytes, uint64_t seed) {
    const uint64_t multiplier = 0xc6a4a7935bd1e995;
    const unsigned shift = 47;
    uint64_t hash = seed ^ (bytes.size * multiplier);
    size_t at = 0;
    for (; at + 8 <= bytes.size; at += 8) {
        uint64_t word = load_u64(bytes.data + at) * multiplier;
        hash = (hash ^ ((word ^ (word >> shift)) * multiplier)) * multiplier;
    }
    if (at < bytes.size) {
        for (unsigned bit = 0; at < bytes.size; at++, bit += 8)
            hash ^= (uint64_t)bytes.data[at] << bit;
        hash *= multiplier;
    }
    hash = (hash ^ (hash >> shift)) * multiplier;
    return hash ^ (hash >> shift);
}

/* Uses the end of scratch, and leaves its size as it was. */
static uint32_t bucket_of(const struct hash_dimension *hash, const struct schema *schema,
                          const struct cell *row, struct buffer *scratch) {
    size_t start = scratch->size;
    key_encode_columns(schema, hash->columns, row, scratch);
    struct slice encoded = slice_of(scratch->data + start, scratch->size - start);
    scratch->size = start;
    return (uint32_t)(murmur64(encoded, hash->seed) % hash->buckets);
}

static void put_bucket(struct buffer *out, uint32_t bucket) {
    put_u32le(out, __builtin_bswap32(bucket));
}

static uint32_t read_bucket(struct reader *in) {
    return __builtin_bswap32(read_u32le(in));
}

static struct error *claim_columns(const struct schema *schema, struct key_columns columns,
                                   bool *taken, const char *use) {
    for (size_t i = 0; i < columns.count; i++) {
        uint32_t index = columns.indexes[i];
        if (index >= schema->column_count)
            return error_new(ERR_INVALID, "%s partitioning names an unknown column", use);
        const char *name = schema->columns[index].name;
        if (index >= schema->key_count)
            return error_new(ERR_INVALID, "%s column \"%s\" must be in the primary key", use, name);
        if (taken[index])
            return error_new(ERR_INVALID, "%s partitioning names column \"%s\" twice", use, name);
        taken[index] = true;
    }
    return NULL;
}

struct error *partitioning_check(const struct partitioning *partitioning,
                                 const struct schema *schema) {
    bool hashed[SCHEMA_MAX_COLUMNS] = {0}, ranged[SCHEMA_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < partitioning->hash_count; i++) {
        const struct hash_dimension *hash = &partitioning->hashes[i];
        if (hash->columns.count == 0)
            return error_new(ERR_INVALID, "hash partitioning needs at least one column");
        if (hash->buckets < 2)
            return error_new(ERR_INVALID, "hash partitioning needs at least two buckets, not %u",
                             hash->buckets);
        TRY(claim_columns(schema, hash->columns, hashed, "hash"));
    }
    return claim_columns(schema, partitioning->range, ranged, "range");
}

void partition_key_encode(const struct partitioning *partitioning, const struct schema *schema,
                          const struct cell *row, struct buffer *out) {
    for (size_t i = 0; i < partitioning->hash_count; i++)
        put_bucket(out, bucket_of(&partitioning->hashes[i], schema, row, out));
    key_encode_columns(schema, partitioning->range, row, out);
}

bool partition_contains(const struct partition *partition, struct slice partition_key) {
    struct reader in = {.rest = partition_key};
    for (size_t i = 0; i < partition->bucket_count; i++)
        if (read_bucket(&in) != partition->buckets[i]) return false;
    return !in.overrun && key_range_contains(partition->range, in.rest);
}

static struct slice span_end(const struct partition *partition, uint32_t last_bucket_step,
                             struct slice bound, struct arena *arena) {
    struct buffer key CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < partition->bucket_count; i++)
        put_bucket(&key, partition->buckets[i] +
                             (i + 1 == partition->bucket_count ? last_bucket_step : 0));
    put_bytes(&key, bound);
    return arena_copy(arena, buffer_slice(&key));
}

struct key_range partition_span(const struct partition *partition, struct arena *arena) {
    struct key_range range = partition->range;
    return (struct key_range){span_end(partition, 0, range.lower, arena),
                              span_end(partition, range.upper.size == 0, range.upper, arena)};
}

struct error *partition_from_span(struct key_range span, size_t bucket_count, struct arena *arena,
                                  struct partition *out) {
    size_t prefix = bucket_count * BUCKET_SIZE;
    if (span.lower.size < prefix || span.upper.size < prefix)
        return error_new(ERR_INVALID, "partition key is too short for %zu hash buckets",
                         bucket_count);
    struct reader lower = {.rest = span.lower}, upper = {.rest = span.upper};
    uint32_t *buckets = ARENA_NEW(arena, uint32_t, bucket_count);
    for (size_t i = 0; i < bucket_count; i++) buckets[i] = read_bucket(&lower);
    read_bytes(&upper, prefix);
    *out = (struct partition){
        buckets, bucket_count, {arena_copy(arena, lower.rest), arena_copy(arena, upper.rest)}};
    return NULL;
}

static const struct predicate *shortest_list(const struct predicate *predicates, size_t count,
                                             size_t column) {
    const struct predicate *best = NULL;
    for (size_t i = 0; i < count; i++)
        if (predicates[i].column == column && predicates[i].kind == PREDICATE_IN &&
            (!best || predicates[i].value_count < best->value_count))
            best = &predicates[i];
    return best;
}

/* If the predicates list the values of every hashed column, tries each combination. */
static bool bucket_may_match(const struct hash_dimension *hash, uint32_t bucket,
                             const struct schema *schema, const struct predicate *predicates,
                             size_t count, struct arena *arena) {
    const struct predicate **lists =
        ARENA_NEW(arena, const struct predicate *, hash->columns.count);
    size_t combinations = 1;
    for (size_t i = 0; i < hash->columns.count; i++) {
        lists[i] = shortest_list(predicates, count, hash->columns.indexes[i]);
        if (!lists[i]) return true;
        combinations *= lists[i]->value_count;
        if (combinations > MAX_KEYS_TO_HASH) return true;
    }
    struct buffer scratch CLEANUP(buffer_release) = {0};
    struct cell *row = ARENA_NEW(arena, struct cell, schema->key_count);
    for (size_t combination = 0; combination < combinations; combination++) {
        for (size_t i = 0, rest = combination; i < hash->columns.count; i++) {
            row[hash->columns.indexes[i]] = cell_of(lists[i]->values[rest % lists[i]->value_count]);
            rest /= lists[i]->value_count;
        }
        if (bucket_of(hash, schema, row, &scratch) == bucket) return true;
    }
    return false;
}

bool partition_may_match(const struct partitioning *partitioning, const struct schema *schema,
                         const struct partition *partition, const struct predicate *predicates,
                         size_t count) {
    struct arena scratch CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < partitioning->hash_count; i++)
        if (!bucket_may_match(&partitioning->hashes[i], partition->buckets[i], schema, predicates,
                              count, &scratch))
            return false;
    struct key_range wanted =
        predicates_column_range(schema, partitioning->range, predicates, count, &scratch);
    return !key_range_is_empty(key_range_intersect(wanted, partition->range));
}

static const uint32_t *copy_numbers(const uint32_t *numbers, size_t count, struct arena *arena) {
    return (const uint32_t *)arena_copy(arena, slice_of(numbers, count * sizeof *numbers)).data;
}

struct partition partition_copy(const struct partition *partition, struct arena *arena) {
    return (struct partition){
        copy_numbers(partition->buckets, partition->bucket_count, arena),
        partition->bucket_count,
        {arena_copy(arena, partition->range.lower), arena_copy(arena, partition->range.upper)}};
}

/* The stored forms are varints throughout. A list is its count, then its items. */

static void put_numbers(struct buffer *out, const uint32_t *numbers, size_t count) {
    put_varint(out, count);
    for (size_t i = 0; i < count; i++) put_varint(out, numbers[i]);
}

static const uint32_t *read_numbers(struct reader *in, struct arena *arena, size_t *count) {
    *count = read_count(in, 1);
    uint32_t *numbers = ARENA_NEW(arena, uint32_t, *count);
    for (size_t i = 0; i < *count; i++) numbers[i] = (uint32_t)read_varint(in);
    return numbers;
}

void partitioning_encode(const struct partitioning *partitioning, struct buffer *out) {
    put_varint(out, partitioning->hash_count);
    for (size_t i = 0; i < partitioning->hash_count; i++) {
        const struct hash_dimension *hash = &partitioning->hashes[i];
        put_numbers(out, hash->columns.indexes, hash->columns.count);
        put_varint(out, hash->buckets);
        put_varint(out, hash->seed);
    }
    put_numbers(out, partitioning->range.indexes, partitioning->range.count);
}

struct partitioning partitioning_decode(struct reader *in, struct arena *arena) {
    struct partitioning out = {.hash_count = read_count(in, 3)};
    struct hash_dimension *hashes = ARENA_NEW(arena, struct hash_dimension, out.hash_count);
    for (size_t i = 0; i < out.hash_count; i++) {
        hashes[i].columns.indexes = read_numbers(in, arena, &hashes[i].columns.count);
        hashes[i].buckets = (uint32_t)read_varint(in);
        hashes[i].seed = (uint32_t)read_varint(in);
    }
    out.hashes = hashes;
    out.range.indexes = read_numbers(in, arena, &out.range.count);
    return out;
}

void partition_encode(const struct partition *partition, struct buffer *out) {
    put_numbers(out, partition->buckets, partition->bucket_count);
    put_sized(out, partition->range.lower);
    put_sized(out, partition->range.upper);
}

struct partition partition_decode(struct reader *in, struct arena *arena) {
    struct partition out = {0};
    out.buckets = read_numbers(in, arena, &out.bucket_count);
    out.range.lower = arena_copy(arena, read_sized(in));
    out.range.upper = arena_copy(arena, read_sized(in));
    return out;
}
