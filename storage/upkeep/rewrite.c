/* A run of versions comes from the merge and is dealt to two streams, live and history. Then its
 * cells go to each stream's writer a column at a time, some columns in each step. */
#include "storage/upkeep/rewrite.h"

#include "storage/codec/fill.h"
#include "storage/rowset/merge.h"
#include "storage/rowset/weave.h"

enum {
    FIRST_RUN_ROWS = 64,
    MAX_RUN_ROWS = 16 * BLOCK_ROWS,
    MAX_BLOCK_BYTES = 16 * MIB, /* A block that is not full by then is its file's last. */
    COLUMNS_PER_STEP = 32,
    BYTES_PER_STEP = 2 * MIB,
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
};

struct rewrite {
    struct tablet *tablet;
    const struct schema *schema;
    const struct view *inputs;
    struct period period;
    struct merge *merge;
    struct place **places; /* By input, made at its first row that is kept. */
    size_t *row_bytes;     /* By input: see most_row_bytes. */
    size_t widest_row;     /* The greatest of those. */
    size_t place_bytes, charged;

    struct stream_state streams[STREAM_COUNT];
    struct batch keys;   /* The key columns of one stream's run. */
    struct vector cells; /* Any other one. */
    size_t run_rows;
    size_t run_bytes;   /* Gathered so far. */
    size_t next_column; /* 0 between runs. */
    size_t next_input;  /* To carry deaths over from. */
    VEC(struct output) outputs;
    struct view *finished;
    uint64_t live_bytes;
};

/* What is in memory of a run stays under this, even if each row is the widest that its rowset could
 * hold. */
static size_t max_run_bytes(const struct rewrite *self) {
    return 2 * self->tablet->store->run_bytes;
}

/* What a row may add to that. Only the key or one other column is held for the whole run, but the
 * writer holds up to a block of whole rows. */
static size_t most_row_bytes(const struct rewrite *self, struct rowset *rowset) {
    const struct schema *schema = self->schema;
    size_t whole = rowset_widest_row(rowset, schema, NULL, schema->column_count);
    if (whole * BLOCK_ROWS > max_run_bytes(self)) return whole;
    size_t most = sizeof(uint64_t); /* A birth. */
    for (size_t i = schema->key_count; i < schema->column_count; i++) {
        size_t bytes = rowset_widest_row(rowset, schema, &i, 1);
        most = MAX(most, bytes);
    }
    return most + 2 * rowset_widest_row(rowset, schema, NULL, schema->key_count) + WEAVE_ROW_BYTES;
}

struct rewrite *rewrite_new(struct tablet *tablet, struct schema *schema, const struct view *inputs,
                            struct period period) {
    struct rewrite *self =
        NEW(struct rewrite, .tablet = tablet, .schema = schema, .inputs = inputs, .period = period,
            .merge = merge_new(inputs->rowsets.items, inputs->rowsets.count, schema, period),
            .places = xcalloc(inputs->rowsets.count, sizeof(struct place *)),
            .row_bytes = xcalloc(inputs->rowsets.count, sizeof(size_t)), .run_rows = FIRST_RUN_ROWS,
            .widest_row = 1, .finished = view_new());
    for (size_t i = 0; i < inputs->rowsets.count; i++) {
        self->row_bytes[i] = most_row_bytes(self, inputs->rowsets.items[i]);
        self->widest_row = MAX(self->widest_row, self->row_bytes[i]);
    }
    for (size_t kind = 0; kind < STREAM_COUNT; kind++) self->streams[kind].run.reads_once = true;
    batch_init(&self->keys, schema, NULL, schema->key_count);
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

/* Dealing */

/* What has been dealt of a run. */
struct dealt {
    size_t rows, most_bytes, spans;
};

static void take_run(struct rewrite *self, const struct run *run, struct dealt *dealt) {
    dealt->rows += run->count;
    dealt->most_bytes += run->count * self->row_bytes[run->input];
    if (self->places[run->input]) return;
    size_t rows = run->walk->rowset->rows;
    self->places[run->input] = xcalloc(rows, sizeof(struct place));
    self->place_bytes += rows * sizeof(struct place);
}

static inline struct error *deal_version(struct rewrite *self, const struct run *run, size_t rank) {
    size_t in_span = run->places[rank];
    enum stream_kind kind = selection_has(run->alive, in_span) ? LIVE : HISTORY;
    struct stream_state *stream = &self->streams[kind];
    if (UNLIKELY(!stream->output)) TRY(start_file(self, kind));
    uint32_t row = span_row(&run->walk->span, in_span);
    self->places[run->input][row] = (struct place){stream->output, stream->rows++};
    weave_add_from(&stream->run, run->input, run->walk->rowset, row);
    return NULL;
}

/* The same for a whole run, which is first sorted into the streams. */
static struct error *deal_versions(struct rewrite *self, const struct run *run) {
    uint32_t rows[STREAM_COUNT][BLOCK_ROWS];
    size_t live = 0;
    for (size_t i = 0; i < run->count; i++) {
        rows[LIVE][live] = rows[HISTORY][i - live] = span_row(&run->walk->span, run->places[i]);
        live += selection_has(run->alive, run->places[i]);
    }
    struct place *places = self->places[run->input];
    for (enum stream_kind kind = 0; kind < STREAM_COUNT; kind++) {
        struct stream_state *stream = &self->streams[kind];
        size_t count = kind == LIVE ? live : run->count - live;
        if (count == 0) continue;
        if (!stream->output) TRY(start_file(self, kind));
        struct place place = {stream->output, stream->rows};
        for (size_t i = 0; i < count; i++, place.row++) places[rows[kind][i]] = place;
        stream->rows = place.row;
        weave_add_rows(&stream->run, run->walk->rowset, rows[kind], count);
    }
    return NULL;
}

static struct error *deal_some(struct rewrite *self, size_t most, struct dealt *dealt) {
    struct braided braided;
    if (merge_next_braid(self->merge, most, &braided)) {
        const struct braid_entry *entry = braided.entries, *end = entry + braided.count;
        for (size_t i = 0; i < braided.run_count; i++) take_run(self, &braided.runs[i], dealt);
        for (; entry < end; entry++)
            TRY(deal_version(self, &braided.runs[entry->list], entry->rank));
        return NULL;
    }
    struct run run;
    TRY(merge_next_run(self->merge, most, &run));
    dealt->spans += run.count == 0;
    if (run.count == 0) return NULL;
    take_run(self, &run, dealt);
    return run.count == 1 ? deal_version(self, &run, 0) : deal_versions(self, &run);
}

static struct error *deal_run(struct rewrite *self) {
    struct dealt dealt = {0};
    size_t limit = max_run_bytes(self);
    while (dealt.rows < self->run_rows && dealt.spans < SPANS_PER_RUN && dealt.most_bytes < limit) {
        size_t sure_to_fit = DIV_CEIL(limit - dealt.most_bytes, self->widest_row);
        TRY(deal_some(self, MIN(self->run_rows - dealt.rows, sure_to_fit), &dealt));
    }
    return NULL;
}

/* Copying */

static struct error *copy_keys(struct rewrite *self, struct stream_state *stream) {
    batch_clear(&self->keys);
    for (size_t i = 0; i < self->schema->key_count; i++)
        TRY(weave_gather(&stream->run, &self->schema->columns[i], &self->keys.columns[i]));
    self->run_bytes += batch_size(&self->keys);
    return disk_writer_add_keys(stream->writer, self->keys.columns);
}

static struct error *gather_births(struct rewrite *self, struct stream_state *stream) {
    size_t count = stream->run.stitches.count;
    vector_retype(&self->cells, &(struct column){.physical = PHYS_I64});
    uint64_t *births = vector_extend(&self->cells, count);
    TRY(weave_births(&stream->run, births));
    struct rowset_info *info = &self->outputs.items[stream->output - 1].info;
    uint64_t first = info->first_birth, last = info->last_birth, horizon = self->period.from;
    for (size_t i = 0; i < count; i++) {
        /* No snapshot can tell older births apart, and equal ones take no space. */
        uint64_t birth = births[i] < horizon ? 0 : births[i];
        first = MIN(first, birth);
        last = MAX(last, birth);
        births[i] = birth_flip(birth);
    }
    info->first_birth = first;
    info->last_birth = last;
    return NULL;
}

/* Column 0 stands for the whole key, and the one past the schema's is the births. */
static struct error *copy_column(struct rewrite *self, struct stream_state *stream, size_t index) {
    if (index == 0) return copy_keys(self, stream);
    if (index == self->schema->column_count) {
        TRY(gather_births(self, stream));
    } else {
        vector_retype(&self->cells, &self->schema->columns[index]);
        TRY(weave_gather(&stream->run, &self->schema->columns[index], &self->cells));
    }
    self->run_bytes += vector_size(&self->cells);
    return disk_writer_add_column(stream->writer, &self->cells);
}

static struct error *end_stream_run(struct rewrite *self, struct stream_state *stream) {
    weave_clear(&stream->run);
    struct file_limits full = self->tablet->store->full;
    bool is_full = disk_writer_size(stream->writer) >= full.bytes ||
                   disk_writer_pending(stream->writer) >= MAX_BLOCK_BYTES ||
                   stream->rows >= full.rows;
    self->outputs.items[stream->output - 1].info.is_full = is_full;
    return is_full ? finish_file(self, stream) : NULL;
}

/* A file ends only between runs, so the next aims at a size that cannot overfill one by much. */
static struct error *end_run(struct rewrite *self) {
    size_t rows = 0, bytes = self->run_bytes;
    self->next_column = self->run_bytes = 0;
    for (struct stream_state *stream = self->streams; stream < self->streams + STREAM_COUNT;
         stream++) {
        rows += stream->run.stitches.count;
        if (stream->run.stitches.count) TRY(end_stream_run(self, stream));
    }
    if (bytes == 0) return NULL;
    const struct store *store = self->tablet->store;
    size_t fit = MIN(4 * store->run_bytes, store->full.bytes) * rows / bytes;
    self->run_rows = MIN(MAX(fit, (size_t)1), (size_t)MAX_RUN_ROWS);
    return NULL;
}

static void update_charge(struct rewrite *self) {
    size_t bytes = self->place_bytes + vector_footprint(&self->cells);
    for (size_t i = 0; i < self->keys.column_count; i++)
        bytes += vector_footprint(&self->keys.columns[i]);
    for (size_t kind = 0; kind < STREAM_COUNT; kind++) {
        const struct stream_state *stream = &self->streams[kind];
        bytes += stream->run.stitches.capacity * WEAVE_ROW_BYTES +
                 vector_footprint(&stream->run.grouped);
        if (stream->writer) bytes += disk_writer_footprint(stream->writer);
    }
    budget_charge(self->tablet->store->memory, bytes);
    budget_refund(self->tablet->store->memory, self->charged);
    self->charged = bytes;
}

static struct error *copy_step(struct rewrite *self) {
    if (self->next_column == 0) TRY(deal_run(self));
    size_t last = self->schema->column_count, end = self->run_bytes + BYTES_PER_STEP;
    for (size_t i = 0; i < COLUMNS_PER_STEP && self->next_column <= last && self->run_bytes < end;
         i++) {
        size_t index = self->next_column;
        for (size_t kind = 0; kind < STREAM_COUNT; kind++)
            if (self->streams[kind].run.stitches.count)
                TRY(copy_column(self, &self->streams[kind], index));
        self->next_column = index ? index + 1 : self->schema->key_count;
    }
    if (self->next_column > last) TRY(end_run(self));
    update_charge(self);
    return NULL;
}

/* Deaths */

struct carrier {
    const struct place *places;
    const struct output *outputs; /* NULL if deaths are only to be checked. */
    bool has_stray;               /* One is of a row that was not kept. */
};

static void carry_death(void *arg, struct death death) {
    struct carrier *carrier = arg;
    carrier->has_stray |= !carrier->places || !carrier->places[death.row].output;
    if (carrier->has_stray || !carrier->outputs) return;
    struct place place = carrier->places[death.row];
    deaths_add(&carrier->outputs[place.output - 1].rowset->deaths,
               (struct death){place.row, death.timestamp});
}

static bool carry_deaths(struct rewrite *self, size_t input, struct period period,
                         const struct output *outputs) {
    struct carrier carrier = {.places = self->places[input], .outputs = outputs};
    deaths_visit(&self->inputs->rowsets.items[input]->deaths, period, carry_death, &carrier);
    return !carrier.has_stray;
}

static struct period later_period(const struct rewrite *self) {
    return (struct period){self->period.below, TIMESTAMP_NEVER};
}

/* Later deaths are checked now, since rewrite_catch_up cannot fail. */
static struct error *finish_input(struct rewrite *self, size_t input) {
    if (carry_deaths(self, input, self->period, self->outputs.items) &&
        carry_deaths(self, input, later_period(self), NULL))
        return NULL;
    return error_new(ERR_CORRUPT, "a row has died that, by its file, was never born");
}

struct error *rewrite_step(struct rewrite *self, bool *done) {
    *done = false;
    if (self->next_column > 0 || !merge_done(self->merge)) return copy_step(self);
    for (size_t kind = 0; kind < STREAM_COUNT; kind++)
        if (self->streams[kind].writer) return finish_file(self, &self->streams[kind]);
    if (self->next_input < self->inputs->rowsets.count) TRY(finish_input(self, self->next_input++));
    *done = self->next_input == self->inputs->rowsets.count;
    return NULL;
}

const struct view *rewrite_outputs(const struct rewrite *self) {
    return self->finished;
}

uint64_t rewrite_live_bytes(const struct rewrite *self) {
    const struct disk_writer *writer = self->streams[LIVE].writer;
    return self->live_bytes + (writer ? disk_writer_size(writer) : 0);
}

/* A truncation is done again on the outputs. Row by row, it would stall the tablet's writes, and
 * leave a record for each row where the inputs' keys alternate. */
void rewrite_catch_up(struct rewrite *self, uint64_t truncated) {
    struct period period = later_period(self);
    bool truncates = truncated >= period.from;
    if (truncates) period.below = truncated;
    for (size_t i = 0; i < self->inputs->rowsets.count; i++)
        CHECK(carry_deaths(self, i, period, self->outputs.items));
    if (truncates) view_kill_rows(self->finished, truncated);
}

void rewrite_free(struct rewrite *self) {
    for (struct stream_state *stream = self->streams; stream < self->streams + STREAM_COUNT;
         stream++) {
        disk_writer_close(stream->writer);
        weave_release(&stream->run);
    }
    batch_release(&self->keys);
    vector_release(&self->cells);
    merge_free(self->merge);
    for (size_t i = 0; i < self->inputs->rowsets.count; i++) free(self->places[i]);
    free(self->places);
    free(self->row_bytes);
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
