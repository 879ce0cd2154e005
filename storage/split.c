/* Each rowset gives the keys of evenly spaced rows, each of which stands for its share of the
 * rowset's bytes. Sorted, those samples are a histogram of the tablet. Rows in memory are numbered
 * as they arrived, which samples their keys just as well. A cold rowset is not read: all its
 * bytes count at its first key. */
#include "storage/split.h"

#include "storage/rowset/cold_rowset.h"
#include "storage/rowset/file_rowset.h"
#include "storage/state.h"

enum {
    SAMPLES_PER_PART = 8,
    MIN_SAMPLES = 64,   /* Enough to size a narrow range. */
    MAX_SAMPLES = 1024, /* Each may cost a read from disk. */
    MAX_SAMPLE_BYTES = 4 * MIB,
};

struct source {
    struct rowset *rowset;
    uint32_t rows;
    uint64_t bytes; /* Of its live rows. */
};

struct sample {
    struct slice key;
    uint64_t bytes;
};

struct survey {
    const struct split_spec *spec;
    struct arena *arena;
    VEC(struct source) sources;
    uint64_t bytes;
    size_t widest_key;
    VEC(struct sample) samples;
};

static void survey_release(struct survey *survey) {
    VEC_RELEASE(&survey->sources);
    VEC_RELEASE(&survey->samples);
}

static struct error *projected_bytes(struct rowset *rowset, const struct split_spec *spec,
                                     double *out) {
    const struct schema *schema = spec->schema;
    struct file_rowset *file = as_file_rowset(rowset);
    if (!file) {
        double wanted =
            (double)rowset_widest_row(rowset, schema, spec->columns, spec->column_count);
        double all = (double)rowset_widest_row(rowset, schema, NULL, schema->column_count);
        const struct cold_rowset *cold = as_cold_rowset(rowset);
        *out = MIN((double)(cold ? cold->file.bytes : rowset->memory) / all, (double)rowset->rows) *
               wanted;
        return NULL;
    }
    *out = 0;
    for (size_t i = 0; i < spec->column_count; i++) {
        uint64_t bytes;
        TRY(disk_rowset_column_size(
            file->disk, schema->columns[spec->columns ? spec->columns[i] : i].id, &bytes));
        *out += (double)bytes;
    }
    return NULL;
}

static struct error *add_source(struct survey *survey, struct rowset *rowset) {
    const struct split_spec *spec = survey->spec;
    uint32_t dead = deaths_summarize(&rowset->deaths, TIMESTAMP_NEVER).count, rows = rowset->rows;
    if (dead >= rows || key_range_is_empty(key_range_intersect(rowset->keys, spec->keys)))
        return NULL;
    double bytes;
    TRY(projected_bytes(rowset, spec, &bytes));
    VEC_PUSH(&survey->sources,
             (struct source){rowset, rows, (uint64_t)(bytes * (rows - dead) / rows)});
    survey->bytes += VEC_LAST(&survey->sources).bytes;
    size_t widest = rowset_widest_row(rowset, spec->schema, NULL, spec->schema->key_count);
    survey->widest_key = MAX(survey->widest_key, widest);
    return NULL;
}

static uint64_t bytes_per_sample(const struct survey *survey) {
    size_t most = MIN(MAX_SAMPLE_BYTES / (survey->widest_key + 1), (size_t)MAX_SAMPLES);
    uint64_t step = MIN(survey->spec->target_bytes / SAMPLES_PER_PART, survey->bytes / MIN_SAMPLES);
    return MAX(step, survey->bytes / (most + 1)) + 1;
}

static struct error *take_samples(struct survey *survey, const struct source *source,
                                  uint64_t step) {
    if (as_cold_rowset(source->rowset)) {
        struct slice key = key_range_intersect(source->rowset->keys, survey->spec->keys).lower;
        VEC_PUSH(&survey->samples, (struct sample){arena_copy(survey->arena, key), source->bytes});
        return NULL;
    }
    size_t count = MIN(source->bytes / step + 1, source->rows);
    uint32_t *rows AUTO_FREE = xcalloc(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) rows[i] = (uint32_t)(i * source->rows / count);
    struct vector keys CLEANUP(vector_release);
    vector_init(&keys, PHYS_BYTES, false);
    TRY(rowset_gather_keys(source->rowset, survey->spec->schema, rows, count, &keys));
    for (size_t i = 0; i < count; i++) {
        struct slice key = cell_value(vector_cell(&keys, i));
        uint64_t bytes = source->bytes / count + (i < source->bytes % count);
        if (key_range_contains(survey->spec->keys, key))
            VEC_PUSH(&survey->samples, (struct sample){arena_copy(survey->arena, key), bytes});
    }
    return NULL;
}

static int by_key(const void *left, const void *right) {
    const struct sample *a = left, *b = right;
    return slice_compare(a->key, b->key) ?: COMPARE(a->bytes, b->bytes);
}

static struct parts cut(struct survey *survey) {
    const struct split_spec *spec = survey->spec;
    if (survey->samples.count > 1)
        qsort(survey->samples.items, survey->samples.count, sizeof(struct sample), by_key);
    struct part *parts = ARENA_NEW(survey->arena, struct part, survey->samples.count + 1);
    struct part *last = parts;
    last->keys = spec->keys;
    VEC_EACH (sample, &survey->samples) {
        if (last->bytes > 0 && last->bytes + sample->bytes > spec->target_bytes &&
            slice_compare(sample->key, last->keys.lower) > 0) {
            last->keys.upper = sample->key;
            (++last)->keys = (struct key_range){sample->key, spec->keys.upper};
        }
        last->bytes += sample->bytes;
    }
    return (struct parts){parts, (size_t)(last - parts) + 1};
}

static struct error *split_view(const struct view *view, const struct split_spec *spec,
                                struct arena *arena, struct parts *out) {
    struct survey survey CLEANUP(survey_release) = {.spec = spec, .arena = arena};
    VEC_EACH (rowset, &view->rowsets) TRY(add_source(&survey, *rowset));
    uint64_t step = bytes_per_sample(&survey);
    VEC_EACH (source, &survey.sources) TRY(take_samples(&survey, source, step));
    *out = cut(&survey);
    return NULL;
}

struct error *tablet_split(struct tablet *tablet, const struct split_spec *spec,
                           struct arena *arena, struct parts *out) {
    struct view *view = tablet_view(tablet);
    struct error *err = split_view(view, spec, arena, out);
    view_unref(view);
    if (!tablet->destroyed) return err;
    error_free(err);
    return tablet_check_alive(tablet);
}
