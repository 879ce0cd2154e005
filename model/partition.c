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

uint32_t hash_bucket(const struct hash_dimension *hash, struct slice encoded) {
    return (uint32_t)(murmur64(encoded, hash->seed) % hash->buckets);
}

/* Uses the end of scratch, and leaves its size as it was. */
static uint32_t bucket_of(const struct hash_dimension *hash, const struct schema *schema,
                          const struct cell *row, struct buffer *scratch) {
    size_t start = scratch->size;
    key_encode_columns(schema, hash->columns, row, scratch);
    struct slice encoded = slice_of(scratch->data + start, scratch->size - start);
    scratch->size = start;
    return hash_bucket(hash, encoded);
}

static void put_bucket(struct buffer *out, uint32_t bucket) {
    put_u32le(out, __builtin_bswap32(bucket));
}

static uint32_t read_bucket(struct reader *in) {
    return __builtin_bswap32(read_u32le(in));
}

static struct error *check_columns(const struct schema *schema, struct key_columns columns,
                                   const char *use) {
    bool named[SCHEMA_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < columns.count; i++) {
        uint32_t index = columns.indexes[i];
        if (index >= schema->column_count)
            return error_new(ERR_INVALID, "%s partitioning names an unknown column", use);
        const char *name = schema->columns[index].name;
        if (index >= schema->key_count)
            return error_new(ERR_INVALID, "%s column \"%s\" must be in the primary key", use, name);
        if (named[index])
            return error_new(ERR_INVALID, "%s partitioning names column \"%s\" twice", use, name);
        named[index] = true;
    }
    return NULL;
}

/* Programs written for Kudu compare the whole text of the errors that name no value. */
static struct error *check_hashes(const struct hash_dimension *hashes, size_t count,
                                  const struct schema *schema) {
    bool hashed[SCHEMA_MAX_COLUMNS] = {0};
    for (size_t i = 0; i < count; i++) {
        struct key_columns columns = hashes[i].columns;
        if (columns.count == 0)
            return error_new(ERR_INVALID, "hash partitioning needs at least one column");
        if (hashes[i].buckets < 2)
            return error_new(ERR_INVALID, "must have at least two hash buckets");
        TRY(check_columns(schema, columns, "hash"));
        for (size_t c = 0; c < columns.count; c++) {
            if (hashed[columns.indexes[c]])
                return error_new(
                    ERR_INVALID,
                    "hash bucket schema components must not contain columns in common");
            hashed[columns.indexes[c]] = true;
        }
    }
    return NULL;
}

struct error *partitioning_check(const struct partitioning *partitioning,
                                 const struct schema *schema) {
    TRY(check_hashes(partitioning->hashes, partitioning->hash_count, schema));
    for (size_t i = 0; i < partitioning->custom_count; i++) {
        const struct custom_range *custom = &partitioning->customs[i];
        TRY(check_hashes(custom->hashes, custom->hash_count, schema));
        if (custom->hash_count != partitioning->hash_count)
            return error_new(ERR_UNSUPPORTED,
                             "varying number of hash dimensions per range is not yet supported");
        if (i > 0 && key_range_contains(custom[-1].range, custom->range.lower))
            return error_new(ERR_INVALID, "there are overlapping range partitions");
    }
    return check_columns(schema, partitioning->range, "range");
}

struct partitioning partitioning_at(const struct partitioning *partitioning,
                                    struct slice range_key) {
    struct partitioning own = {partitioning->hashes, partitioning->hash_count,
                               .range = partitioning->range};
    size_t low = 0, high = partitioning->custom_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slice_compare(partitioning->customs[middle].range.lower, range_key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0 && key_range_contains(partitioning->customs[low - 1].range, range_key))
        own.hashes = partitioning->customs[low - 1].hashes;
    return own;
}

static struct slice numbers_slice(const uint32_t *numbers, size_t count) {
    return slice_of(numbers, count * sizeof *numbers);
}

bool custom_range_differs(const struct custom_range *custom, const struct partitioning *table) {
    if (custom->hash_count != table->hash_count) return true;
    for (size_t i = 0; i < custom->hash_count; i++) {
        const struct hash_dimension *a = &custom->hashes[i], *b = &table->hashes[i];
        if (a->buckets != b->buckets || a->seed != b->seed ||
            !slice_equal(numbers_slice(a->columns.indexes, a->columns.count),
                         numbers_slice(b->columns.indexes, b->columns.count)))
            return true;
    }
    return false;
}

/* The range decides how the row is hashed, so it is encoded first, after room for the buckets. */
void partition_key_encode(const struct partitioning *partitioning, const struct schema *schema,
                          const struct cell *row, struct buffer *out) {
    size_t buckets_at = out->size;
    for (size_t i = 0; i < partitioning->hash_count; i++) put_bucket(out, 0);
    size_t range_at = out->size;
    key_encode_columns(schema, partitioning->range, row, out);
    const struct hash_dimension *hashes = partitioning->hashes;
    if (partitioning->custom_count)
        hashes = partitioning_at(partitioning, slice_of(out->data + range_at, out->size - range_at))
                     .hashes;
    for (size_t i = 0; i < partitioning->hash_count; i++) {
        uint32_t bucket = __builtin_bswap32(bucket_of(&hashes[i], schema, row, out));
        memcpy(out->data + buckets_at + i * BUCKET_SIZE, &bucket, BUCKET_SIZE);
    }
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
    struct partitioning own = partitioning_at(partitioning, partition->range.lower);
    for (size_t i = 0; i < own.hash_count; i++)
        if (!bucket_may_match(&own.hashes[i], partition->buckets[i], schema, predicates, count,
                              &scratch))
            return false;
    struct key_range wanted =
        predicates_column_range(schema, partitioning->range, predicates, count, &scratch);
    return !key_range_is_empty(key_range_intersect(wanted, partition->range));
}

static const uint32_t *copy_numbers(const uint32_t *numbers, size_t count, struct arena *arena) {
    return (const uint32_t *)arena_copy(arena, numbers_slice(numbers, count)).data;
}

static struct key_range copy_range(struct key_range range, struct arena *arena) {
    return (struct key_range){arena_copy(arena, range.lower), arena_copy(arena, range.upper)};
}

struct custom_range custom_range_copy(const struct custom_range *custom, struct arena *arena) {
    struct hash_dimension *hashes = ARENA_NEW(arena, struct hash_dimension, custom->hash_count);
    for (size_t i = 0; i < custom->hash_count; i++) {
        hashes[i] = custom->hashes[i];
        hashes[i].columns.indexes =
            copy_numbers(hashes[i].columns.indexes, hashes[i].columns.count, arena);
    }
    return (struct custom_range){copy_range(custom->range, arena), hashes, custom->hash_count};
}

struct partition partition_copy(const struct partition *partition, struct arena *arena) {
    return (struct partition){copy_numbers(partition->buckets, partition->bucket_count, arena),
                              partition->bucket_count, copy_range(partition->range, arena)};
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

static void put_hashes(struct buffer *out, const struct hash_dimension *hashes, size_t count) {
    put_varint(out, count);
    for (size_t i = 0; i < count; i++) {
        put_numbers(out, hashes[i].columns.indexes, hashes[i].columns.count);
        put_varint(out, hashes[i].buckets);
        put_varint(out, hashes[i].seed);
    }
}

static const struct hash_dimension *read_hashes(struct reader *in, struct arena *arena,
                                                size_t *count) {
    *count = read_count(in, 3);
    struct hash_dimension *hashes = ARENA_NEW(arena, struct hash_dimension, *count);
    for (size_t i = 0; i < *count; i++) {
        hashes[i].columns.indexes = read_numbers(in, arena, &hashes[i].columns.count);
        hashes[i].buckets = (uint32_t)read_varint(in);
        hashes[i].seed = (uint32_t)read_varint(in);
    }
    return hashes;
}

static void put_range(struct buffer *out, struct key_range range) {
    put_sized(out, range.lower);
    put_sized(out, range.upper);
}

static struct key_range read_range(struct reader *in, struct arena *arena) {
    struct slice lower = read_sized(in), upper = read_sized(in);
    return copy_range((struct key_range){lower, upper}, arena);
}

void partitioning_encode(const struct partitioning *partitioning, struct buffer *out) {
    put_hashes(out, partitioning->hashes, partitioning->hash_count);
    put_numbers(out, partitioning->range.indexes, partitioning->range.count);
}

struct partitioning partitioning_decode(struct reader *in, struct arena *arena) {
    struct partitioning out = {0};
    out.hashes = read_hashes(in, arena, &out.hash_count);
    out.range.indexes = read_numbers(in, arena, &out.range.count);
    return out;
}

void partition_encode(const struct partition *partition, struct buffer *out) {
    put_numbers(out, partition->buckets, partition->bucket_count);
    put_range(out, partition->range);
}

struct partition partition_decode(struct reader *in, struct arena *arena) {
    struct partition out = {0};
    out.buckets = read_numbers(in, arena, &out.bucket_count);
    out.range = read_range(in, arena);
    return out;
}
