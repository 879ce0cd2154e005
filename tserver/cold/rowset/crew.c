/* The caller takes errands from the same list as its helpers, and waits only for those that one of
 * them has begun. So nothing depends on when a helper gets a worker, or whether it does, and an
 * errand may have a crew of its own. */
#include "tserver/cold/rowset/crew.h"

#include "base/nowait.h"

enum { MAX_HELPERS = 15, SERVER_HELPERS = 64, NAP_MS = 1, LONGEST_NAP_MS = 20 };

struct crew {
    atomic_size_t refs;
    struct lake_access *access;
    struct cold_errands *errands; /* With a reference. */
    atomic_size_t next, busy;
    _Atomic(struct error *) failure; /* The first. Others may read it until the crew is freed. */
};

static void crew_unref(struct crew *crew) {
    if (crew->refs-- > 1) return;
    cold_errands_unref(crew->errands);
    error_free(crew->failure);
    free(crew);
}

static struct error *work(void *arg) {
    struct crew *crew = arg;
    crew->busy++;
    for (size_t i; !crew->failure && (i = crew->next++) < crew->errands->count;) {
        struct error *err = crew->errands->run(crew->errands, i), *none = NULL;
        if (err && !atomic_compare_exchange_strong(&crew->failure, &none, err)) error_free(err);
    }
    crew->busy--;
    return NULL;
}

static void dismiss(void *arg, struct error *err) {
    struct crew *crew = arg;
    error_free(err);
    crew->access->helpers--;
    crew_unref(crew);
}

static void enlist(void *arg) {
    struct crew *crew = arg;
    env_work(crew->access->env, LANE_FOREGROUND, work, dismiss, crew);
}

static void call_helpers(struct crew *crew) {
    struct lake_access *access = crew->access;
    size_t wanted = MIN(crew->errands->count - 1, (size_t)MAX_HELPERS);
    for (size_t i = 0; i < wanted && access->helpers < SERVER_HELPERS; i++) {
        access->helpers++;
        crew->refs++;
        env_post(access->env, enlist, crew);
    }
}

static struct error *await_helpers(void *arg) {
    struct crew *crew = arg;
    for (uint64_t ms = 0, nap_ms; crew->busy && !crew->failure; ms += nap_ms) {
        nap_ms = MIN(NAP_MS + ms / 8, (uint64_t)LONGEST_NAP_MS);
        TRY(env_sleep_ms(crew->access->env, nap_ms, NULL));
    }
    return NULL;
}

struct error *crew_run_errands(struct cold_crew *shared, struct cold_errands *errands) {
    struct lake_access *access = CONTAINER_OF(shared, struct lake_access, crew);
    struct crew *crew = NEW(struct crew, 1, access, .errands = errands);
    errands->refs++;
    call_helpers(crew);
    struct error *err = work(crew);
    if (crew->busy) err = env_work_aside(access->env, await_helpers, crew);
    if (!err) err = error_copy(crew->failure);
    crew_unref(crew);
    return err;
}

/* One column of several row groups */

struct fetching {
    struct cold_errands errands;
    struct lake_rowset *file; /* With a reference. */
    size_t field;
    struct company company;
    group_numbers groups;
};

static struct error *fetch(struct cold_errands *errands, size_t index) {
    const struct fetching *self = CONTAINER_OF(errands, struct fetching, errands);
    struct page *outline CLEANUP(page_unpin) = NULL, *chunk CLEANUP(page_unpin) = NULL;
    TRY(lake_file_pin_outline(self->file, &outline));
    struct chunk_name name = {page_parsed(outline), self->groups.items[index], self->field};
    return lake_file_pin_chunk(self->file, name, &self->company, true, &chunk);
}

static void fetching_free(struct cold_errands *errands) {
    struct fetching *self = CONTAINER_OF(errands, struct fetching, errands);
    rowset_unref(&self->file->cold.rowset);
    VEC_RELEASE(&self->groups);
    free(self);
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
        if (bytes <= file->access->crew.cached_bytes) VEC_PUSH(&missing, *group);
    }
    if (missing.count < 2) {
        VEC_RELEASE(&missing);
        return NULL;
    }
    struct fetching *self = NEW(struct fetching, {1, missing.count, fetch, fetching_free}, file,
                                field, company, missing);
    rowset_ref(&file->cold.rowset);
    struct error *err = crew_run_errands(&file->access->crew, &self->errands);
    cold_errands_unref(&self->errands);
    return err;
}
