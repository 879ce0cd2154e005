/* The caller takes chunks from the same list as its helpers, and waits only for those that one of
 * them has begun. So nothing depends on when a helper gets a worker, or whether it does. */
#include "tserver/cold/rowset/crew.h"

#include "base/nowait.h"

enum { MAX_HELPERS = 15, SERVER_HELPERS = 64, NAP_MS = 1 };

struct crew {
    atomic_size_t refs;
    struct lake_rowset *file; /* With a reference. */
    size_t field;
    struct company company;
    group_numbers groups;
    atomic_size_t next, busy;
};

static void crew_unref(struct crew *crew) {
    if (crew->refs-- > 1) return;
    rowset_unref(&crew->file->cold.rowset);
    VEC_RELEASE(&crew->groups);
    free(crew);
}

static struct error *fetch(const struct crew *crew, size_t group) {
    struct page *outline CLEANUP(page_unpin) = NULL, *chunk CLEANUP(page_unpin) = NULL;
    TRY(lake_file_pin_outline(crew->file, &outline));
    struct chunk_name name = {page_parsed(outline), group, crew->field};
    return lake_file_pin_chunk(crew->file, name, &crew->company, true, &chunk);
}

static struct error *work(void *arg) {
    struct crew *crew = arg;
    struct error *err = NULL;
    crew->busy++;
    for (size_t i; !err && (i = crew->next++) < crew->groups.count;)
        err = fetch(crew, crew->groups.items[i]);
    if (err) crew->next = crew->groups.count;
    crew->busy--;
    return err;
}

static void dismiss(void *arg, struct error *err) {
    struct crew *crew = arg;
    error_free(err); /* The caller meets it again. */
    crew->file->access->helpers--;
    crew_unref(crew);
}

static void enlist(void *arg) {
    struct crew *crew = arg;
    env_work(crew->file->access->env, LANE_FOREGROUND, work, dismiss, crew);
}

static void call_helpers(struct crew *crew) {
    struct lake_access *access = crew->file->access;
    size_t wanted = MIN(crew->groups.count - 1, (size_t)MAX_HELPERS);
    for (size_t i = 0; i < wanted && access->helpers < SERVER_HELPERS; i++) {
        access->helpers++;
        crew->refs++;
        env_post(access->env, enlist, crew);
    }
}

static struct error *await_helpers(void *arg) {
    struct crew *crew = arg;
    for (uint64_t ms = 0; crew->busy && ms < LAKE_PATIENCE_S * UINT64_C(1000);
         ms += NAP_MS + ms / 8)
        TRY(env_sleep_ms(crew->file->access->env, NAP_MS + ms / 8, NULL));
    return NULL;
}

/* Without what is read ahead, which has an allowance of its own. */
static uint64_t weigh(struct chunk_name name, const struct company *company) {
    const struct chunk_extent *chunks = name.outline->footer.chunks.items[name.group];
    uint64_t bytes = company->count ? 0 : chunks[name.field].size;
    for (size_t i = 0; i < company->count; i++)
        bytes += chunks[outline_field_of(name.outline, &company->columns[i])].size;
    return bytes;
}

struct error *crew_fetch(struct lake_rowset *file, const struct outline *outline, size_t field,
                         struct company company, const group_numbers *groups) {
    if (groups->count < 2 || nowait_is_running()) return NULL;
    group_numbers missing = {0};
    uint64_t bytes = 0;
    VEC_EACH (group, groups) {
        struct chunk_name name = {outline, *group, field};
        if (lake_file_has_chunk(file, name)) continue;
        bytes += weigh(name, &company);
        if (bytes <= file->access->reading.limit / 2) VEC_PUSH(&missing, *group);
    }
    if (missing.count < 2) {
        VEC_RELEASE(&missing);
        return NULL;
    }
    struct crew *crew = NEW(struct crew, 1, file, field, company, .groups = missing);
    rowset_ref(&file->cold.rowset);
    call_helpers(crew);
    struct error *err = work(crew);
    if (!err && crew->busy) error_free(env_work_aside(file->access->env, await_helpers, crew));
    crew_unref(crew);
    return err;
}
