#include "tests/unit/lake_rowset/twins.h"

#include "lake/place.h"

void twins_start_in(struct twins *twins, struct env *env, const char *folder, size_t cache_bytes) {
    *twins = (struct twins){.env = env, .location = folder, .memory.limit = GIB};
    twins->store = store_new(twins->env, &(struct store_options){.memory = &twins->memory,
                                                                 .block_cache_bytes = cache_bytes});
    twins->access =
        lake_access_new(twins->env, &(struct lake_access_options){&twins->memory, cache_bytes});
    lake_access_use_cache(twins->access, store_cache(twins->store));
    vector_init(&twins->keys, PHYS_BYTES, false);
}

void twins_start(struct twins *twins, size_t cache_bytes) {
    struct sim *sim = sim_new(1);
    struct sim_s3 *s3 = sim_s3_new(sim, "lake");
    twins_start_in(twins, sim_boot(sim_add_machine(sim, "server", 1)), TWIN_LOCATION, cache_bytes);
    twins->sim = sim;
    twins->s3 = s3;
}

void twins_stop(struct twins *twins) {
    if (twins->sim) sim_run_for(twins->sim, 1000); /* For helpers that have yet to start. */
    rowset_unref(twins->local);
    rowset_unref(twins->cold);
    lake_access_free(twins->access);
    store_free(twins->store);
    assert_int_equal(budget_used(&twins->memory), 0);
    schema_unref(twins->schema);
    batch_release(&twins->rows);
    vector_release(&twins->keys);
    buffer_release(&twins->file);
    if (!twins->sim) return;
    sim_free(twins->sim);
    sim_s3_free(twins->s3);
}

void twins_upload(struct twins *twins) {
    struct objects *objects;
    assert_ok(objects_open(twins->env, twins->location, NULL, &objects));
    assert_ok(objects_put(objects, TWIN_PATH, buffer_slice(&twins->file)));
    objects_close(objects);
}

void twins_reopen(struct twins *twins) {
    struct buffer place CLEANUP(buffer_release) = {0};
    lake_place_encode((struct lake_place){twins->location, TWIN_PATH}, &place);
    size_t rows = twins->rows.row_count;
    struct cold_file file = {buffer_slice(&place), rows, twins->file.size, twins_key(twins, 0),
                             .last_key = twins_key(twins, rows - 1)};
    const struct cold_opener *opener = lake_access_opener(twins->access);
    struct cold_rowset *cold;
    rowset_unref(twins->cold);
    assert_ok(opener->open(opener->arg, &file, twins->schema, &twins->memory, &cold));
    twins->cold = &cold->rowset;
}

void twins_write_cold(struct twins *twins, const struct parquet_options *options) {
    size_t count = twins->schema->column_count;
    struct parquet_field *fields AUTO_FREE = xcalloc(count, sizeof *fields);
    for (size_t i = 0; i < count; i++) fields[i] = parquet_field_of(&twins->schema->columns[i]);
    struct parquet_writer *writer =
        parquet_writer_new(fields, count, options, parquet_sink_of_buffer(&twins->file));
    assert_ok(parquet_write(writer, &twins->rows, 0, twins->rows.row_count));
    assert_ok(parquet_finish(writer, &(struct parquet_summary){0}));
    parquet_writer_free(writer);
    keys_encode(twins->rows.columns, twins->schema->key_count, &twins->keys);
    twins_upload(twins);
    twins_reopen(twins);
}

void twins_write_local(struct twins *twins) {
    struct vector births CLEANUP(vector_release);
    vector_init(&births, PHYS_I64, false);
    vector_append_repeated(&births, cell_of(slice_of(&(uint64_t){birth_flip(0)}, 8)),
                           twins->rows.row_count);
    struct disk_writer *writer;
    assert_ok(file_rowset_create(twins->env, "/rows", twins->schema, &writer));
    assert_ok(disk_writer_add_keys(writer, twins->rows.columns));
    for (size_t i = twins->schema->key_count; i < twins->schema->column_count; i++)
        assert_ok(disk_writer_add_column(writer, &twins->rows.columns[i]));
    assert_ok(disk_writer_add_column(writer, &births));
    assert_ok(disk_writer_finish(writer));
    disk_writer_close(writer);
    struct file_rowset *file;
    assert_ok(file_rowset_open(twins->store, "/rows", &(struct rowset_info){0}, &file));
    twins->local = &file->rowset;
}

static void maybe_pause(struct walk *walk, struct random *random) {
    if (random && random_one_in(random, 8)) walk_pause(walk);
}

static struct error *harvest_picks(struct walk *walk, const struct picks *picks,
                                   struct harvest *out) {
    for (size_t i = 0; i < picks->count; i++)
        VEC_PUSH(&out->rows, span_row(&walk->span, picks->rows[i]));
    TRY(walk->ops->read(walk, picks, out->cells.columns));
    if (!walk->spec->ordered) return NULL;
    const struct slice *keys;
    TRY(walk->ops->keys(walk, picks, &keys));
    for (size_t i = 0; i < picks->count; i++) vector_append(&out->keys, cell_of(keys[i]));
    return NULL;
}

static struct error *harvest_span(struct walk *walk, struct random *random, struct harvest *out) {
    maybe_pause(walk, random);
    TRY(walk->ops->filter(walk));
    struct picks all, some;
    selection_to_picks(&walk->span.selection, &all);
    for (size_t at = 0; at < all.count; at += some.count) {
        some.count = all.count - at;
        if (random && random_one_in(random, 2)) some.count = 1 + random_below(random, some.count);
        memcpy(some.rows, all.rows + at, some.count * sizeof *some.rows);
        TRY(harvest_picks(walk, &some, out));
        maybe_pause(walk, random);
    }
    return NULL;
}

struct error *harvest_walk(struct rowset *rowset, const struct walk_spec *spec,
                           struct random *random, struct harvest *out) {
    *out = (struct harvest){0};
    batch_init(&out->cells, spec->schema, spec->columns, spec->column_count);
    vector_init(&out->keys, PHYS_BYTES, false);
    struct walk *walk;
    TRY(rowset->ops->walk(rowset, spec, &walk));
    struct error *err = NULL;
    while (walk && !err && !(err = walk->ops->next(walk)) && walk->span.count)
        err = harvest_span(walk, random, out);
    walk_close(walk);
    return err;
}

void harvest_release(struct harvest *harvest) {
    batch_release(&harvest->cells);
    vector_release(&harvest->keys);
    VEC_RELEASE(&harvest->rows);
}
