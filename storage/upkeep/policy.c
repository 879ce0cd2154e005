/* A file is history if all its rows are dead, and current otherwise. In order of urgency:
 *
 *   expired   History behind the horizon is dropped, which rewrites nothing.
 *   dead      A current file is rewritten if half of it is dead rows that scans must read, or that
 *             have expired. Scans skip a block that is all dead, so a reload in key order leaves a
 *             file alone until it has become history. A fifth will do once all deaths have expired.
 *   dropped   So is one of which about a quarter is columns whose drop has expired.
 *   overlap   Four or more current files that share a key are merged.
 *   tiny      Four or more small files that are neighbours in key order are merged, and so are
 *             eight or more small history files that expire at about the same time.
 *   forgotten A round without files moves the manifest's horizon past many deaths, which frees the
 *             memory of their times.
 *
 * A cold rowset is dropped like any other once it is expired history, and is otherwise left alone.
 *
 * A flushed file weighs as much as its flush, and a merged one as much as its inputs together; dead
 * rows are discounted. No merge takes a file that is over a third of the total, so each triples the
 * weight of the rows in it. A row is therefore rewritten about log3(tablet / flush) times, and a
 * key lies in a few files of each of as many weights. Files that overlap nothing stay as they are.
 *
 * The tablet cannot flush during a round, so a round takes a bounded amount. A full compaction is a
 * sweep of such rounds over the files that were current at its start, and over what it makes of
 * them. Each round takes neighbours from the first file that is not yet rewritten or that overlaps
 * the next. It uses up a file of the first kind or moves the lowest overlap up, so the sweep ends,
 * whatever is flushed meanwhile.
 */
#include "storage/upkeep/policy.h"

#include "storage/rowset/cold_rowset.h"
#include "storage/upkeep/burial.h"

#define DEAD_FRACTION 0.5
#define DROPPED_FRACTION 0.25
#define EXPIRED_FRACTION 0.2
#define MAX_WEIGHT ((uint64_t)1 << 48)

enum {
    MIN_MERGE = 4,
    MIN_HISTORY_MERGE = 8,
    MAX_MERGE = 32,
    TINY_BYTES_DIVISOR = 16, /* These two are of a full file. */
    TINY_ROWS_DIVISOR = 64,
    MANY_FILES = 256,
    MANY_DEATHS = 1024,
    HISTORY_PARTS = 4,    /* A merge keeps versions longer by at most one. */
    ROUND_FULL_FILES = 8, /* A round reads as many bytes as this many full files have. */
};

struct candidate {
    struct file_rowset *file;
    struct deaths_summary dead;
    uint64_t weight;
};

struct survey {
    const struct view *view;
    const struct manifest *manifest;
    struct file_limits full;
    VEC(struct candidate) current; /* By first key. */
    VEC(struct candidate) history; /* By latest death. */
};

struct choice {
    double score;
    size_t count;
    struct candidate files[MAX_MERGE];
};

static double dead_fraction(const struct candidate *candidate) {
    return (double)candidate->dead.count / candidate->file->rowset.rows;
}

static struct candidate candidate_of(struct file_rowset *file, const struct manifest *manifest) {
    struct candidate candidate = {
        file, deaths_summarize(&file->rowset.deaths, manifest_settled(manifest) + 1), 0};
    candidate.weight = (uint64_t)((double)file->info.weight * (1 - dead_fraction(&candidate)));
    return candidate;
}

static int by_number(const struct candidate *a, const struct candidate *b) {
    return COMPARE(a->file->info.number, b->file->info.number);
}

static int by_first_key(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    int order = slice_compare(a->file->rowset.keys.lower, b->file->rowset.keys.lower);
    return order ? order : by_number(a, b);
}

static int by_latest_death(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return a->dead.latest != b->dead.latest ? COMPARE(a->dead.latest, b->dead.latest)
                                            : by_number(a, b);
}

static int by_weight(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    return a->weight != b->weight ? COMPARE(a->weight, b->weight) : by_number(a, b);
}

static void sort(struct candidate *items, size_t count, int (*order)(const void *, const void *)) {
    if (count > 1) qsort(items, count, sizeof *items, order);
}

static struct survey survey_new(const struct view *view, const struct manifest *manifest,
                                struct file_limits full) {
    struct survey survey = {.view = view, .manifest = manifest, .full = full};
    VEC_EACH (rowset, &view->rowsets) {
        struct file_rowset *file = as_file_rowset(*rowset);
        if (!file || file->is_unlisted) continue;
        struct candidate candidate = candidate_of(file, manifest);
        if (candidate.dead.count == file->rowset.rows)
            VEC_PUSH(&survey.history, candidate);
        else
            VEC_PUSH(&survey.current, candidate);
    }
    sort(survey.current.items, survey.current.count, by_first_key);
    sort(survey.history.items, survey.history.count, by_latest_death);
    return survey;
}

static void survey_release(struct survey *survey) {
    VEC_RELEASE(&survey->current);
    VEC_RELEASE(&survey->history);
}

static void consider(struct choice *best, const struct candidate *files, size_t count,
                     double score) {
    if (score < 1 || score <= best->score) return;
    best->score = score;
    best->count = count;
    memcpy(best->files, files, count * sizeof *files);
}

/* How many files from the start of the list one round may take. Any may take MIN_MERGE. */
static size_t round_prefix(const struct candidate *files, size_t count, struct file_limits full) {
    uint64_t bytes = 0, rows = 0;
    size_t taken = 0;
    for (; taken < MIN(count, (size_t)MAX_MERGE); taken++) {
        bytes += files[taken].file->info.size;
        rows += files[taken].file->rowset.rows;
        if (taken >= MIN_MERGE &&
            (bytes > ROUND_FULL_FILES * full.bytes || rows > ROUND_FULL_ROWS * full.rows))
            break;
    }
    return taken;
}

/* The most files from the start of the list that are fit to be merged, by weight or by size. */
static size_t balanced_prefix(const struct candidate *files, size_t count, struct file_limits full,
                              bool by_size) {
    uint64_t total = 0, largest = 0;
    size_t longest = 0;
    count = round_prefix(files, count, full);
    for (size_t i = 0; i < count; i++) {
        uint64_t amount = by_size ? files[i].file->info.size : files[i].weight;
        total += amount;
        largest = MAX(largest, amount);
        if (3 * largest <= total) longest = i + 1;
    }
    return longest;
}

static void consider_overlaps(const struct survey *survey, struct choice *best) {
    VEC(struct candidate) open = {0}; /* The files that hold the key reached. */
    VEC_EACH (next, &survey->current) {
        size_t kept = 0;
        VEC_EACH (earlier, &open)
            if (key_range_contains(earlier->file->rowset.keys, next->file->rowset.keys.lower))
                open.items[kept++] = *earlier;
        open.count = kept;
        VEC_PUSH(&open, *next);
        if (open.count < MIN_MERGE) continue;
        sort(open.items, open.count, by_weight);
        /* Light files that cannot be merged must not use up the round of heavier ones that can. */
        for (size_t start = 0, count = 0; count < MIN_MERGE && start + MIN_MERGE <= open.count;
             start++) {
            count = balanced_prefix(open.items + start, open.count - start, survey->full, false);
            consider(best, open.items + start, count, (double)count / MIN_MERGE);
        }
    }
    VEC_RELEASE(&open);
}

/* Many rows that pack well are worth a file, unless the tablet has very many files. */
static bool is_tiny(const struct survey *survey, const struct file_rowset *file) {
    return !file->info.is_full && file->info.size < survey->full.bytes / TINY_BYTES_DIVISOR &&
           (file->rowset.rows < survey->full.rows / TINY_ROWS_DIVISOR ||
            survey->current.count + survey->history.count > MANY_FILES);
}

static void consider_joining(const struct survey *survey, const struct candidate *files,
                             size_t count, size_t fewest, struct choice *best) {
    size_t taken = balanced_prefix(files, count, survey->full, true);
    if (taken >= fewest) consider(best, files, taken, 1 + (double)taken / MAX_MERGE);
}

static void consider_tiny_current(const struct survey *survey, struct choice *best) {
    const struct candidate *files = survey->current.items;
    for (size_t start = 0, end = 0; start < survey->current.count; start++) {
        end = MAX(end, start);
        while (end < survey->current.count && is_tiny(survey, files[end].file)) end++;
        consider_joining(survey, files + start, end - start, MIN_MERGE, best);
    }
}

static void consider_tiny_history(const struct survey *survey, struct choice *best) {
    const struct candidate *files = survey->history.items;
    uint64_t longest_us = survey->manifest->definition.history_us / HISTORY_PARTS;
    for (size_t start = 0, end = 0; start < survey->history.count; start++) {
        end = MAX(end, start);
        while (end < survey->history.count && is_tiny(survey, files[end].file) &&
               timestamp_to_us(files[end].dead.latest - files[start].dead.latest) <= longest_us)
            end++;
        consider_joining(survey, files + start, end - start, MIN_HISTORY_MERGE, best);
    }
}

/* How many times over the threshold its dead rows are, if they are. */
static double dead_score(const struct survey *survey, const struct candidate *candidate) {
    if (dead_fraction(candidate) < DEAD_FRACTION) return 0;
    struct rowset *rowset = &candidate->file->rowset;
    uint32_t in_the_way = candidate->dead.count - candidate->dead.dead_blocks * BLOCK_ROWS;
    uint32_t expired = deaths_summarize(&rowset->deaths, survey->manifest->horizon).count;
    return MAX(in_the_way, expired) / DEAD_FRACTION / rowset->rows;
}

static void choose(const struct survey *survey, struct choice *best) {
    VEC_EACH (each, &survey->current) consider(best, each, 1, dead_score(survey, each));
    VEC_EACH (each, &survey->current)
        consider(best, each, 1, each->file->dropped / DROPPED_FRACTION);
    consider_overlaps(survey, best);
    consider_tiny_current(survey, best);
    consider_tiny_history(survey, best);
}

/* The current file worth rewriting soonest as the horizon moves, or NULL. */
static const struct candidate *ripest(const struct survey *survey) {
    const struct candidate *best = NULL;
    VEC_EACH (file, &survey->current)
        if (dead_fraction(file) >= EXPIRED_FRACTION && (!best || by_latest_death(file, best) < 0))
            best = file;
    return best;
}

void policy_note_schema(const struct view *view, const struct manifest *manifest) {
    struct schema *schema CLEANUP(schema_unref_indirect) =
        shapes_stored_schema(&manifest->shapes, manifest->definition.schema);
    VEC_EACH (rowset, &view->rowsets) {
        struct file_rowset *file = as_file_rowset(*rowset);
        if (file) file->dropped = file_rowset_share_beyond(file, schema);
    }
}

/* The latest death in a current file, if many may still have their times. */
static uint64_t last_to_forget(const struct survey *survey) {
    uint64_t count = 0, latest = 0;
    VEC_EACH (file, &survey->current) {
        if (file->dead.latest < survey->manifest->horizon) continue;
        count += file->dead.count;
        latest = MAX(latest, file->dead.latest);
    }
    return count >= MANY_DEATHS ? latest : TIMESTAMP_NEVER;
}

/* The last death in a cold rowset that is history, or else TIMESTAMP_NEVER. */
static uint64_t end_of_cold(struct rowset *rowset, const struct manifest *manifest) {
    if (!as_cold_rowset(rowset)) return TIMESTAMP_NEVER;
    struct deaths_summary dead = deaths_summarize(&rowset->deaths, manifest_settled(manifest) + 1);
    return dead.count == rowset->rows ? dead.latest : TIMESTAMP_NEVER;
}

struct outlook policy_outlook(const struct view *view, const struct manifest *manifest,
                              struct file_limits full) {
    struct survey survey CLEANUP(survey_release) = survey_new(view, manifest, full);
    struct choice best = {0};
    choose(&survey, &best);
    struct outlook outlook = {best.score, .ripe_death = last_to_forget(&survey)};
    burial_foresee(manifest, full, &outlook);
    uint64_t drop = shapes_first_drop(&manifest->shapes, manifest->definition.schema);
    if (survey.current.count) outlook.ripe_death = MIN(outlook.ripe_death, drop);
    const struct candidate *ripe = ripest(&survey);
    if (ripe) outlook.ripe_death = MIN(outlook.ripe_death, ripe->dead.latest);
    if (survey.history.count)
        outlook.ripe_death = MIN(outlook.ripe_death, survey.history.items[0].dead.latest);
    VEC_EACH (rowset, &view->rowsets)
        outlook.ripe_death = MIN(outlook.ripe_death, end_of_cold(*rowset, manifest));
    return outlook;
}

static void take_expired(const struct survey *survey, struct view *inputs) {
    VEC_EACH (file, &survey->history)
        if (file->dead.latest < survey->manifest->horizon) view_add(inputs, &file->file->rowset);
    VEC_EACH (rowset, &survey->view->rowsets)
        if (end_of_cold(*rowset, survey->manifest) < survey->manifest->horizon)
            view_add(inputs, *rowset);
}

void policy_choose(const struct view *view, const struct manifest *manifest,
                   struct file_limits full, struct view *inputs) {
    struct survey survey CLEANUP(survey_release) = survey_new(view, manifest, full);
    take_expired(&survey, inputs);
    if (inputs->rowsets.count) return;
    struct choice best = {0};
    choose(&survey, &best);
    const struct candidate *ripe = ripest(&survey);
    if (ripe && ripe->dead.latest < manifest->horizon) consider(&best, ripe, 1, 1);
    for (size_t i = 0; i < best.count; i++) view_add(inputs, &best.files[i].file->rowset);
}

void policy_choose_cold(const struct view *view, struct view *inputs) {
    VEC_EACH (rowset, &view->rowsets)
        if (as_cold_rowset(*rowset) && inputs->rowsets.count == 0) view_add(inputs, *rowset);
}

uint64_t policy_begin_sweep(const struct view *view, const struct manifest *manifest,
                            struct file_limits full, struct view *inputs) {
    struct survey survey CLEANUP(survey_release) = survey_new(view, manifest, full);
    take_expired(&survey, inputs);
    bool is_compact = survey.current.count == 1 && survey.current.items[0].dead.count == 0 &&
                      survey.current.items[0].file->dropped == 0;
    uint64_t weight = 0;
    VEC_EACH (each, &survey.current) {
        each->file->sweep = is_compact ? SWEEP_NONE : SWEEP_DUE;
        weight += (uint64_t)((double)each->file->info.size * (1 - dead_fraction(each)));
    }
    return weight;
}

static bool is_swept(const struct candidate *files, size_t count) {
    return files[0].file->sweep == SWEEP_WRITTEN &&
           (count == 1 ||
            !key_range_contains(files[0].file->rowset.keys, files[1].file->rowset.keys.lower));
}

void policy_continue_sweep(const struct view *view, const struct manifest *manifest,
                           struct file_limits full, struct view *inputs) {
    struct survey survey CLEANUP(survey_release) = survey_new(view, manifest, full);
    struct candidate *files = survey.current.items;
    size_t count = 0, start = 0;
    VEC_EACH (each, &survey.current)
        if (each->file->sweep != SWEEP_NONE) files[count++] = *each;
    while (start < count && is_swept(files + start, count - start)) start++;
    if (start == count) return;
    size_t end = start + round_prefix(files + start, count - start, full);
    for (size_t i = start; i < end; i++) view_add(inputs, &files[i].file->rowset);
}

uint64_t policy_weight(const struct view *inputs, const struct manifest *manifest) {
    uint64_t weight = 0;
    VEC_EACH (rowset, &inputs->rowsets)
        weight += as_cold_rowset(*rowset) ? as_cold_rowset(*rowset)->file.bytes
                                          : candidate_of(as_file_rowset(*rowset), manifest).weight;
    return MIN(weight, MAX_WEIGHT);
}
