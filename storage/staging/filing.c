#include "storage/staging/filing.h"

#include "storage/staging/edits.h"
#include "storage/upkeep/rewrite.h"

/* Some rowsets of one stage, and of one kind of record, that become files. */
struct job {
    uint64_t transaction;
    bool holds_edits;
    uint64_t weight; /* Of its files; or 0 for a flush's, which is known only at the end. */
    struct view *inputs;
    struct schema *schema;
    struct rewrite *rewrite; /* NULL until its turn. */
};

struct filing {
    struct tablet *tablet;
    const struct manifest *next;
    struct period period;
    bool is_flush;
    VEC(struct job) jobs;
    size_t next_job;
    struct view *files;
};

static struct filing *filing_new(struct tablet *tablet, const struct manifest *next) {
    uint64_t end = manifest_settled(next) + 1;
    return NEW(struct filing, tablet, next, {end, end}, .files = view_new());
}

/* Takes the reference to the inputs over. */
static void add_job(struct filing *self, struct job job) {
    if (job.inputs->rowsets.count == 0) {
        view_unref(job.inputs);
        return;
    }
    size_t parts = 0;
    VEC_EACH (rowset, &job.inputs->rowsets) {
        size_t own = job.holds_edits ? edits_parts(*rowset) : 0;
        parts = MAX(parts, own);
    }
    job.schema = parts ? edits_schema(parts) : schema_ref(self->next->definition.schema);
    VEC_PUSH(&self->jobs, job);
}

/* Flushes */

/* The new view also tells a write that is being planned to start again. */
static void freeze(struct filing *self, struct stage *stage) {
    struct view *view = view_new(), *inputs[] = {view_new(), view_new()};
    VEC_EACH (rowset, &stage->view->rowsets) {
        if ((*rowset)->rows == 0) continue;
        view_add(view, *rowset);
        view_add(rowset_is_in_memory(*rowset) ? inputs[holds_edits(*rowset)] : self->files,
                 *rowset);
    }
    stage->intake = (struct intake){0};
    stage->edits = NULL;
    stage_set_view(self->tablet, stage, view);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        add_job(self, (struct job){stage->terms.transaction, i, .inputs = inputs[i]});
}

struct filing *filing_for_flush(struct tablet *tablet, struct manifest *next) {
    stages_encode(tablet, &next->stages);
    struct filing *self = filing_new(tablet, next);
    self->is_flush = true;
    VEC_EACH (stage, &tablet->stages) freeze(self, *stage);
    struct staging *staging = &tablet->staging;
    LOCK_SCOPE(&tablet->lock);
    staging->lost_hold = MIN(staging->lost_hold, staging->new_hold);
    staging->new_hold = TIMESTAMP_NEVER;
    return self;
}

/* Compactions. The files of a stage are judged by the tablet's policy, with all history expired. */

static struct manifest without_history(const struct manifest *manifest) {
    return (struct manifest){.position.timestamp = manifest_settled(manifest),
                             .definition = manifest->definition,
                             .horizon = manifest_settled(manifest) + 1};
}

static bool are_alike(struct rowset *a, struct rowset *b) {
    const struct rowset_info *one = &as_file_rowset(a)->info, *other = &as_file_rowset(b)->info;
    return one->transaction == other->transaction && one->holds_edits == other->holds_edits;
}

/* Gives the highest score, and unless that is 0 the files that have it. */
static double worst_files(const struct tablet *tablet, const struct view *filed,
                          struct view **out) {
    struct manifest manifest = without_history(&tablet->manifest);
    struct rowset *const *files = filed->rowsets.items;
    double worst = 0;
    for (size_t i = 0; i < filed->rowsets.count; i++) {
        size_t first = 0;
        while (!are_alike(files[first], files[i])) first++;
        if (first < i) continue;
        struct view *group CLEANUP(view_unref_indirect) = view_new();
        VEC_EACH (file, &filed->rowsets)
            if (are_alike(*file, files[i])) view_add(group, *file);
        double score = policy_outlook(group, &manifest, tablet->store->full).score;
        if (score <= worst) continue;
        worst = score;
        view_unref(*out);
        *out = view_ref(group);
    }
    return worst;
}

double filing_score(const struct tablet *tablet, const struct view *filed) {
    struct view *files CLEANUP(view_unref_indirect) = NULL;
    return worst_files(tablet, filed, &files);
}

static void choose_merge(struct filing *self) {
    struct tablet *tablet = self->tablet;
    struct view *group CLEANUP(view_unref_indirect) = NULL;
    worst_files(tablet, tablet->staging.filed, &group);
    if (!group) return;
    struct manifest manifest = without_history(&tablet->manifest);
    struct view *inputs = view_new();
    policy_choose(group, &manifest, tablet->store->full, inputs);
    const struct rowset_info *info = &as_file_rowset(group->rowsets.items[0])->info;
    add_job(self, (struct job){info->transaction, info->holds_edits,
                               policy_weight(inputs, &manifest), .inputs = inputs});
}

struct filing *filing_for_compaction(struct tablet *tablet, const struct manifest *next,
                                     bool may_merge) {
    struct filing *self = filing_new(tablet, next);
    if (may_merge) choose_merge(self);
    VEC_EACH (file, &tablet->staging.filed->rowsets)
        if (!filing_has_work(self) || !view_has(self->jobs.items[0].inputs, *file))
            view_add(self->files, *file);
    return self;
}

/* The round */

bool filing_has_work(const struct filing *self) {
    return self->jobs.count > 0;
}

static void label_outputs(struct filing *self, const struct job *job) {
    VEC_EACH (rowset, &rewrite_outputs(job->rewrite)->rowsets) {
        struct rowset_info *info = &as_file_rowset(*rowset)->info;
        info->transaction = job->transaction;
        info->holds_edits = job->holds_edits;
        info->weight = job->weight ?: rewrite_live_bytes(job->rewrite);
        view_add(self->files, *rowset);
    }
}

struct error *filing_step(struct filing *self, bool *done) {
    if (self->next_job < self->jobs.count) {
        struct job *job = &self->jobs.items[self->next_job];
        if (!job->rewrite)
            job->rewrite = rewrite_new(self->tablet, job->schema, job->inputs, self->period);
        bool is_written;
        TRY(rewrite_step(job->rewrite, &is_written));
        if (is_written) label_outputs(self, job);
        self->next_job += is_written;
    }
    *done = self->next_job == self->jobs.count;
    return NULL;
}

const struct view *filing_files(const struct filing *self) {
    return self->files;
}

static void filing_free(struct filing *self) {
    VEC_EACH (job, &self->jobs) {
        if (job->rewrite) rewrite_free(job->rewrite);
        view_unref(job->inputs);
        schema_unref(job->schema);
    }
    VEC_RELEASE(&self->jobs);
    view_unref(self->files);
    free(self);
}

/* The stage may have finished meanwhile, and another of that name may have joined. */
static void install_job(struct tablet *tablet, const struct job *job) {
    struct stage *stage = stage_of(tablet, job->transaction);
    if (!stage || !view_has(stage->view, job->inputs->rowsets.items[0])) return;
    rewrite_catch_up(job->rewrite, 0);
    stage_set_view(tablet, stage,
                   view_replace(stage->view, job->inputs, rewrite_outputs(job->rewrite)));
}

void filing_install(struct filing *self) {
    struct tablet *tablet = self->tablet;
    struct staging *staging = &tablet->staging;
    VEC_EACH (job, &self->jobs) install_job(tablet, job);
    struct view *before CLEANUP(view_unref_indirect) = staging->filed;
    VEC_EACH (file, &before->rowsets)
        if (!view_has(self->files, *file))
            tablet_discard(tablet,
                           (struct leftover){FILE_OF_ROWS, as_file_rowset(*file)->info.number,
                                             rowset_ref(*file), CLAIM_IMAGES});
    VEC_EACH (file, &self->files->rowsets) deaths_forget(&(*file)->deaths, self->period.below);
    double score = filing_score(tablet, self->files);
    mutex_lock(&tablet->lock);
    staging->filed = view_ref(self->files);
    staging->compaction_score = score;
    if (self->is_flush) staging->lost_hold = TIMESTAMP_NEVER;
    stages_review(tablet);
    mutex_unlock(&tablet->lock);
    filing_free(self);
}

void filing_discard(struct filing *self, enum claim claim) {
    VEC_EACH (job, &self->jobs) {
        if (job->rewrite) rewrite_discard(job->rewrite, claim);
        job->rewrite = NULL;
    }
    filing_free(self);
}
