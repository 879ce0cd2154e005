/* A reader that goes by the rules of Hudi's own, traps included. */
#include <jansson.h>
#include <stdio.h>

#include "base/text.h"
#include "lake/avro/avro.h"
#include "lake/parquet/reader.h"
#include "tests/unit/hudi/fixture.h"
#include "tests/unit/test.h"

enum {
    INSTANT_SIZE = 17,
    FILE_ID_SIZE = 38,
    RECORD_KEY_ID = 2000000003,
    COMMIT_MS_ID = 2000000006
};

struct reading {
    struct objects *objects;
    struct map completed, replaced; /* Sets, of instants and of file ids. */
    struct slice oldest;            /* Of the completed. */
    struct names files;
    struct arena arena;
};

static struct slice fetch(struct reading *self, const char *path) {
    struct buffer file CLEANUP(buffer_release) = {0};
    assert_ok(objects_get(self->objects, path, 64 * MIB, &file));
    return arena_copy(&self->arena, buffer_slice(&file));
}

static void note_replaced(struct reading *self, struct slice text) {
    json_t *commit = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    json_t *ids = json_object_get(json_object_get(commit, "partitionToReplaceFileIds"), "");
    assert_true(json_is_array(ids));
    for (size_t i = 0; i < json_array_size(ids); i++)
        map_put(&self->replaced, slice_of_text(json_string_value(json_array_get(ids, i))), self);
    json_decref(commit);
}

static void read_timeline(struct reading *self) {
    struct names paths;
    assert_ok(objects_list(self->objects, ".hoodie", LIST_SHALLOW, &self->arena, &paths));
    for (size_t i = 0; i < paths.count; i++) {
        struct slice action = slice_of_text(paths.items[i] + strlen(".hoodie/"));
        struct slice instant = slice_take_until(&action, '.');
        if (slice_is(action, "replacecommit"))
            note_replaced(self, fetch(self, paths.items[i]));
        else if (!slice_is(action, "commit") && !slice_is(action, "deltacommit"))
            continue;
        assert_null(map_put(&self->completed, instant, self));
        if (!self->oldest.size) self->oldest = instant;
    }
}

static bool is_committed(const struct reading *self, struct slice instant) {
    return map_get(&self->completed, instant) || slice_compare(instant, self->oldest) < 0;
}

static size_t number_of(struct slice record_key) {
    if (slice_is(record_key, "__empty__")) return 0;
    char digits[5];
    snprintf(digits, sizeof digits, "%.*s",
             SLICE_ARGS(slice_of(record_key.data, MIN(record_key.size, 4))));
    size_t number = strtoul(digits, NULL, 16);
    assert_in_range(number, 1, KEYS - 1);
    return number;
}

static void apply_parquet(struct slice bytes, struct rows *rows) {
    const struct parquet_field fields[] = {
        {RECORD_KEY_ID, "", {.type = TYPE_STRING, .nullable = true}},
        {COMMIT_MS_ID, "", {.type = TYPE_INT64}},
        {2, "", {.type = TYPE_INT64}},
    };
    struct parquet_reader *reader;
    assert_ok(parquet_open(parquet_source_of_bytes("file", bytes), fields, 3, 0, &reader));
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, fields, 3);
    while (parquet_position(reader) < parquet_row_count(reader)) {
        assert_ok(parquet_read(reader, KEYS, &batch));
        for (size_t row = 0; row < batch.row_count; row++) {
            size_t key = number_of(cell_value(vector_cell(&batch.columns[0], row)));
            rows->commit_ms[key] = load_u64(batch.columns[1].values.data + 8 * row);
            rows->values[key] = (int64_t)load_u64(batch.columns[2].values.data + 8 * row);
        }
    }
    parquet_close(reader);
}

static uint32_t read_u32be(struct reader *in) {
    return __builtin_bswap32(read_u32le(in));
}

static uint64_t read_u64be(struct reader *in) {
    return __builtin_bswap64(read_u64le(in));
}

static void apply_deletes(struct reader in, struct rows *rows) {
    assert_int_equal(read_u32be(&in), 3);
    size_t size = read_u32be(&in);
    assert_int_equal(size, in.rest.size);
    for (size_t left = 0; avro_read_more(&in, &left);) {
        assert_true(avro_read_present(&in));
        size_t key = number_of(avro_read_bytes(&in));
        rows->commit_ms[key] = rows->values[key] = 0;
        assert_slice_equal(read_bytes(&in, 4), slice_of("\2\0\4\0", 4));
    }
    assert_true(!in.overrun && in.rest.size == 0);
}

static void apply_log(const struct reading *self, struct slice bytes, struct rows *rows) {
    for (struct reader file = {.rest = bytes}; file.rest.size;) {
        assert_true(slice_is(read_bytes(&file, 6), "#HUDI#"));
        uint64_t size = read_u64be(&file);
        struct reader in = {.rest = read_bytes(&file, size)};
        assert_int_equal(read_u32be(&in), 1);
        uint32_t type = read_u32be(&in);
        struct slice instant = {0};
        for (uint32_t left = read_u32be(&in); left; left--) {
            uint32_t key = read_u32be(&in);
            struct slice value = read_bytes(&in, read_u32be(&in));
            if (key == 0) instant = value;
        }
        struct slice content = read_bytes(&in, read_u64be(&in));
        assert_int_equal(read_u32be(&in), 0);
        assert_int_equal(read_u64be(&in), size + 6);
        if (!is_committed(self, instant)) continue;
        if (type == 1)
            apply_deletes((struct reader){.rest = content}, rows);
        else
            apply_parquet(content, rows);
    }
}

static struct slice instant_of_base(const char *path) {
    return slice_of(strrchr(path, '_') + 1, INSTANT_SIZE);
}

static void read_slice(struct reading *self, const char *base, struct rows *out) {
    struct rows rows = {0};
    apply_parquet(fetch(self, base), &rows);
    for (size_t version = 1, found = 1; found; version++) {
        char prefix[100];
        snprintf(prefix, sizeof prefix, ".%.*s_%.*s.log.%zu_", FILE_ID_SIZE, base,
                 SLICE_ARGS(instant_of_base(base)), version);
        found = 0;
        for (const char **path = self->files.items; path < self->files.items + self->files.count;
             path++) {
            if (!slice_starts_with(slice_of_text(*path), prefix)) continue;
            apply_log(self, fetch(self, *path), &rows);
            found++;
        }
    }
    for (size_t key = 0; key < KEYS; key++) {
        if (!rows.values[key]) continue;
        if (out->values[key]) FAIL("key %zu is doubled by %s", key, base);
        out->values[key] = rows.values[key];
        out->commit_ms[key] = rows.commit_ms[key];
    }
}

void fixture_read(struct fixture *fixture, struct rows *out) {
    *out = (struct rows){0};
    struct reading self = {.objects = fixture->ledger.objects};
    read_timeline(&self);
    assert_ok(objects_list(self.objects, "", LIST_SHALLOW, &self.arena, &self.files));
    struct map latest CLEANUP(map_release) = {0};
    for (size_t i = 0; i < self.files.count; i++) {
        const char *path = self.files.items[i];
        struct slice id = slice_of(path, FILE_ID_SIZE);
        if (!strstr(path, ".parquet") || map_get(&self.replaced, id) ||
            !is_committed(&self, instant_of_base(path)))
            continue;
        const char *other = map_get(&latest, id);
        if (!other || slice_compare(instant_of_base(path), instant_of_base(other)) > 0)
            map_put(&latest, id, (void *)path);
    }
    MAP_EACH (group, &latest) read_slice(&self, group->value, out);
    map_release(&self.completed);
    map_release(&self.replaced);
    arena_release(&self.arena);
}
