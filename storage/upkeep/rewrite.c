/* A run of versions comes from the merge and is dealt to two streams, live and history. Then its
 * cells are gathered, a few columns in each step, and handed to each stream's writer. */
#include "storage/upkeep/rewrite.h"

#include "storage/codec/fill.h"
#include "storage/rowset/merge.h"
#include "storage/rowset/weave.h"

enum {
    FIRST_RUN_ROWS = 64,
    MAX_RUN_ROWS = 8 * BLOCK_ROWS,
    MAX_BLOCK_BYTES = 16 * MIB, /* A block that is not full by then is its file's last. */
    COLUMNS_PER_STEP = 32,
    SPANS_PER_RUN = 256,
};

enum stream_kind { LIVE, HISTORY, STREAM_COUNT };

struct output {
    struct rowset_info info;
    struct rowset *rowset; /* Once it is finished. */
};

/* Where an input's row went. Zero means that it was dropped. */
struct place {
    uint32_t output; /* The index plus one. */
    uint32_t row;
};

struct stream_state {
    struct disk_writer *writer;
    uint32_t output; /* As in a place; 0 between files. */
    uint32_t rows;   /* In that file, with the run's. */
    struct weave run;
    struct vector *columns; /* The schema's, then births. */
};

struct rewrite {
    struct tablet *tablet;
    const struct schema *schema;
    const struct view *inputs;
    struct period period;
    struct merge *merge;
    struct place **places; /* By input, made at its first row that is kept. */
    size_t *widest_rows;   /* By input. */
    size_t place_bytes, charged;

    struct stream_state streams[STREAM_COUNT];
    size_t run_rows;
    size_t next_column; /* 0 between runs. */
    size_t next_input;  /* To carry deaths over from. */
    VEC(struct output) outputs;
    struct view *finished;
    uint64_t live_bytes;
};

struct rewrite *rewrite_new(struct tablet *tablet, struct schema *schema, const struct view *inputs,
                            struct period period) {
    struct rewrite *self =
        NEW(struct rewrite, .tablet = tablet, .schema = schema, .inputs = inputs, .period = period,
            .merge = merge_new(inputs->rowsets.items, inputs->rowsets.count, schema, period),
            .places = xcalloc(inputs->rowsets.count, sizeof(struct place *)),
            .widest_rows = xcalloc(inputs->rowsets.count, sizeof(size_t)),
            .run_rows = FIRST_RUN_ROWS, .finished = view_new());
    for (size_t i = 0; i < inputs->rowsets.count; i++)
        self->widest_rows[i] =
            rowset_widest_row(inputs->rowsets.items[i], schema, NULL, schema->column_count);
    for (size_t kind = 0; kind < STREAM_COUNT; kind++) {
        struct vector *columns = xcalloc(schema->column_count + 1, sizeof *columns);
        for (size_t i = 0; i < schema->column_count; i++)
            vector_init(&columns[i], schema->columns[i].physical, schema->columns[i].nullable);
        vector_init(&columns[schema->column_count], PHYS_I64, false);
        self->streams[kind].columns = columns;
    }
    return self;
}

static struct error *start_file(struct rewrite *self, enum stream_kind kind) {
    struct tablet *tablet = self->tablet;
    struct rowset_info info = {
        .number = tablet->next_number++,
        .first_birth = TIMESTAMP_NEVER,
        .repeats_keys = kind == HISTORY,
    };
    VEC_PUSH(&self->outputs, (struct output){.info = info});
    struct stream_state *stream = &self->streams[kind];
    stream->output = (uint32_t)self->outputs.count;
    stream->rows = 0;
    char *path AUTO_FREE = file_path(tablet->folder, FILE_OF_ROWS, info.number);
    return file_rowset_create(tablet->store->env, path, self->schema, &stream->writer);
}

static struct error *finish_file(struct rewrite *self, struct stream_state *stream) {
    struct output *output = &self->outputs.items[stream->output - 1];
    TRY(disk_writer_finish(stream->writer));
    disk_writer_close(stream->writer);
    stream->writer = NULL;
    stream->output = 0;

    char *path AUTO_FREE = file_path(self->tablet->folder, FILE_OF_ROWS, output->info.number);
    struct file_rowset *file;
    TRY(file_rowset_open(self->tablet->store, path, &output->info, &file));
    output->rowset = &file->rowset;
    VEC_PUSH(&self->finished->rowsets, output->rowset);
    if (stream == &self->streams[LIVE]) self->live_bytes += file->info.size;
    return NULL;
}

static struct place *places_of(struct rewrite *self, const struct merged *version) {
    struct place **places = &self->places[version->input];
    if (!*places) {
        size_t rows = version->rowset->rows;
        *places = xcalloc(rows, sizeof **places);
        self->place_bytes += rows * sizeof **places;
    }
    return *places;
}

/* A run aims at the store's run_bytes, judging by the run before. It stays under this even if each
 * row is the widest that its rowset could hold. */
static size_t max_run_bytes(const struct rewrite *self) {
    return 2 * self->tablet->store->run_bytes;
}

static struct error *deal_run(struct rewrite *self) {
    size_t rows = 0, spans = 0, most_bytes = 0;
    while (rows < self->run_rows && spans < SPANS_PER_RUN && most_bytes < max_run_bytes(self)) {
        struct merged version;
        TRY(merge_next(self->merge, &version));
        if (!version.rowset) {
            spans++;
            continue;
        }
        enum stream_kind kind = version.died ? HISTORY : LIVE;
        struct stream_state *stream = &self->streams[kind];
        if (!stream->output) TRY(start_file(self, kind));
        places_of(self, &version)[version.row] = (struct place){stream->output, stream->rows++};
        weave_add(&stream->run, version.rowset, version.row);
        rows++;
        most_bytes += self->widest_rows[version.input];
    }
    return NULL;
}

static struct error *gather_births(struct rewrite *self, struct stream_state *stream) {
    size_t count = stream->run.stitches.count;
    struct vector *cells = &stream->columns[self->schema->column_count];
    uint64_t *births = (uint64_t *)buffer_extend(&cells->values, count * sizeof *births);
    cells->count = count;
    TRY(weave_births(&stream->run, births));
    struct rowset_info *info = &self->outputs.items[stream->output - 1].info;
    for (size_t i = 0; i < count; i++) {
        /* No snapshot can tell older births apart, and equal ones take no space. */
        uint64_t birth = births[i] < self->period.from ? 0 : births[i];
        info->first_birth = MIN(info->first_birth, birth);
        info->last_birth = MAX(info->last_birth, birth);
        births[i] = birth_flip(birth);
    }
    return NULL;
}

static size_t run_footprint(const struct rewrite *self, const struct stream_state *stream) {
    size_t bytes = 0;
    for (size_t i = 0; i <= self->schema->column_count; i++)
        bytes += vector_footprint(&stream->columns[i]);
    return bytes;
}

/* Vectors keep their memory, which adds up if each run is large in other columns. */
static void trim_run(const struct rewrite *self, struct stream_state *stream) {
    if (run_footprint(self, stream) <= 4 * max_run_bytes(self)) return;
    for (size_t i = 0; i < self->schema->column_count; i++) {
        const struct column *column = &self->schema->columns[i];
        vector_release(&stream->columns[i]);
        vector_init(&stream->columns[i], column->physical, column->nullable);
    }
}

static void update_charge(struct rewrite *self) {
    size_t bytes = self->place_bytes;
    for (size_t kind = 0; kind < STREAM_COUNT; kind++) {
        const struct stream_state *stream = &self->streams[kind];
        bytes += run_footprint(self, stream) + vector_footprint(&stream->run.grouped);
        if (stream->writer) bytes += disk_writer_footprint(stream->writer);
    }
    budget_charge(self->tablet->store->memory, bytes);
    budget_refund(self->tablet->store->memory, self->charged);
    self->charged = bytes;
}

static struct error *write_stream(struct rewrite *self, struct stream_state *stream,
                                  size_t *bytes) {
    TRY(gather_births(self, stream));
    TRY(disk_writer_append(stream->writer, stream->columns));
    for (size_t i = 0; i <= self->schema->column_count; i++) {
        *bytes += vector_size(&stream->columns[i]);
        vector_clear(&stream->columns[i]);
    }
    weave_clear(&stream->run);
    trim_run(self, stream);
    struct file_limits full = self->tablet->store->full;
    bool is_full = disk_writer_size(stream->writer) >= full.bytes ||
                   disk_writer_pending(stream->writer) >= MAX_BLOCK_BYTES ||
                   stream->rows >= full.rows;
    self->outputs.items[stream->output - 1].info.is_full = is_full;
    return is_full ? finish_file(self, stream) : NULL;
}

static struct error *write_run(struct rewrite *self) {
    size_t rows = 0, bytes = 0;
    for (struct stream_state *stream = self->streams; stream < self->streams + STREAM_COUNT;
         stream++) {
        rows += stream->run.stitches.count;
        if (stream->run.stitches.count) TRY(write_stream(self, stream, &bytes));
    }
    if (bytes == 0) return NULL;
    const struct store *store = self->tablet->store;
    size_t fit = MIN(store->run_bytes, store->full.bytes) * rows / bytes;
    self->run_rows = MIN(MAX(fit, (size_t)1), (size_t)MAX_RUN_ROWS);
    return NULL;
}

static struct error *copy_step(struct rewrite *self) {
    if (self->next_column == 0) TRY(deal_run(self));
    size_t end = MIN(self->next_column + COLUMNS_PER_STEP, self->schema->column_count);
    for (size_t i = self->next_column; i < end; i++)
        for (size_t kind = 0; kind < STREAM_COUNT; kind++)
            TRY(weave_gather(&self->streams[kind].run, &self->schema->columns[i],
                             &self->streams[kind].columns[i]));
    self->next_column = end < self->schema->column_count ? end : 0;
    if (self->next_column == 0) TRY(write_run(self));
    update_charge(self);
    return NULL;
}

struct carrier {
    const struct place *places;
    const struct output *outputs;
};

static void carry_death(void *arg, struct death death) {
    const struct carrier *carrier = arg;
    CHECK(carrier->places && carrier->places[death.row].output);
    struct place place = carrier->places[death.row];
    deaths_add(&carrier->outputs[place.output - 1].rowset->deaths,
               (struct death){place.row, death.timestamp});
}

static void carry_deaths(struct rewrite *self, size_t input, struct period period) {
    struct carrier carrier = {self->places[input], self->outputs.items};
    deaths_visit(&self->inputs->rowsets.items[input]->deaths, period, carry_death, &carrier);
}

struct error *rewrite_step(struct rewrite *self, bool *done) {
    *done = false;
    if (self->next_column > 0 || !merge_done(self->merge)) return copy_step(self);
    for (size_t kind = 0; kind < STREAM_COUNT; kind++)
        if (self->streams[kind].writer) return finish_file(self, &self->streams[kind]);
    if (self->next_input < self->inputs->rowsets.count)
        carry_deaths(self, self->next_input++, self->period);
    *done = self->next_input == self->inputs->rowsets.count;
    return NULL;
}

const struct view *rewrite_outputs(const struct rewrite *self) {
    return self->finished;
}

uint64_t rewrite_live_bytes(const struct rewrite *self) {
    return self->live_bytes;
}

void rewrite_catch_up(struct rewrite *self) {
    for (size_t i = 0; i < self->inputs->rowsets.count; i++)
        carry_deaths(self, i, (struct period){self->period.below, TIMESTAMP_NEVER});
}

void rewrite_free(struct rewrite *self) {
    for (struct stream_state *stream = self->streams; stream < self->streams + STREAM_COUNT;
         stream++) {
        disk_writer_close(stream->writer);
        weave_release(&stream->run);
        for (size_t i = 0; i <= self->schema->column_count; i++)
            vector_release(&stream->columns[i]);
        free(stream->columns);
    }
    merge_free(self->merge);
    for (size_t i = 0; i < self->inputs->rowsets.count; i++) free(self->places[i]);
    free(self->places);
    free(self->widest_rows);
    budget_refund(self->tablet->store->memory, self->charged);
    view_unref(self->finished);
    VEC_RELEASE(&self->outputs);
    free(self);
}

void rewrite_discard(struct rewrite *self, enum claim claim) {
    VEC_EACH (output, &self->outputs)
        tablet_discard(self->tablet,
                       (struct leftover){FILE_OF_ROWS, output->info.number, NULL, claim});
    rewrite_free(self);
}
