/* The sealed file "catalog":  founding | Raft checkpoint | catalog
 *
 * 1. It exists before the group is first opened, and before the folders name their cluster.
 * 2. One new version is on its way at a time, and none is older than the last.
 * 3. The same bytes are what a lagging master copies. It stores them while its group still runs,
 *    which is safe because they are committed state, and then reopens the group from them.
 * 4. On a master that joined later, the name ends in the index at which it did: "catalog.17".
 * 5. An old replica's file goes before its log. With an empty log it could vote twice.
 * 6. A new replica's goes into the first folder, but the folders may come in any order later. */
#include "master/catalog_group.h"

#include <inttypes.h>

#include "base/log.h"
#include "server/cluster.h"
#include "server/copy.h"
#include "server/formats.h"
#include "server/members.h"

enum { TICKET_PAUSE_MS = 2000 }; /* After an admission, lest a bad disk fill the log. */

/* Each checkpoint writes the whole catalog, so a large one waits for more entries: as many again
 * for each of these. */
enum { CHECKPOINT_STEP_BYTES = 64 * KIB };

/* The newest that every master of a cluster at that level can read. */
static struct file_format format_at(uint32_t level) {
    struct file_format format = catalog_format;
    if (level < LEVEL_TRANSACTIONS) format.version = level < LEVEL_GRANTS ? 5 : 6;
    return format;
}

struct image {
    struct founding founding;
    struct raft_checkpoint checkpoint;
    struct catalog catalog;
};

static struct blob *image_encode(const struct founding *founding,
                                 const struct raft_checkpoint *checkpoint,
                                 const struct catalog *catalog) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    founding_encode(founding, &bytes);
    raft_checkpoint_encode(checkpoint, &bytes);
    catalog_encode(catalog, &bytes);
    return blob_copy(buffer_slice(&bytes));
}

static struct error *image_decode(struct slice bytes, struct image *image) {
    struct reader in = {.rest = bytes};
    TRY(founding_decode(&in, &image->founding));
    TRY(raft_checkpoint_decode(&in, &image->checkpoint));
    struct error *err = catalog_decode(&in, &image->catalog);
    if (err) catalog_release(&image->catalog);
    return err;
}

static void take_image(struct catalog_group *group, struct image *image) {
    catalog_release(&group->catalog);
    group->founding = image->founding;
    group->applied = image->checkpoint;
    group->catalog = image->catalog;
    image->catalog = (struct catalog){0};
}

/* The file's name */

static void set_member(struct catalog_group *group, const char *dir, uint64_t joined) {
    free(group->path);
    group->joined = joined;
    group->path = joined ? xformat("%s/catalog.%" PRIu64, dir, joined) : xformat("%s/catalog", dir);
}

static bool parse_name(const char *name, uint64_t *joined) {
    static const char prefix[] = "catalog.";
    *joined = 0;
    if (strncmp(name, prefix, strlen(prefix)) != 0) return strcmp(name, "catalog") == 0;
    const char *digits = name + strlen(prefix);
    *joined = strtoull(digits, NULL, 10);
    return *joined > 0 && digits[strspn(digits, "0123456789")] == '\0';
}

static struct error *find_file(struct catalog_group *group) {
    const struct identity *identity = group->server->identity;
    struct arena arena CLEANUP(arena_release) = {0};
    const char *found = NULL;
    uint64_t latest = 0;
    for (const char **dir = identity->dirs; dir < identity->dirs + identity->dir_count; dir++) {
        struct names names;
        TRY(env_list_dir(group->env, *dir, &arena, &names));
        for (uint64_t i = 0, joined; i < names.count; i++) {
            if (!parse_name(names.items[i], &joined) || (found && joined <= latest)) continue;
            found = *dir;
            latest = joined;
        }
    }
    set_member(group, found ?: identity->dirs[0], latest);
    /* A process that was killed may have renamed the file without syncing its folder. */
    return found ? env_sync_dir(group->env, found) : NULL;
}

static struct error *remove_files(struct catalog_group *group, const char *dir) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    TRY(env_list_dir(group->env, dir, &arena, &names));
    for (uint64_t i = 0, joined; i < names.count; i++)
        if (parse_name(names.items[i], &joined))
            TRY(env_remove(group->env, arena_format(&arena, "%s/%s", dir, names.items[i])));
    return env_sync_dir(group->env, dir);
}

/* New versions of the file. Each runs through the steps that it needs of these:
 *
 *     a checkpoint:  write
 *     the founding:  create, write, open
 *     an admission:  discard, forget, create, write, open
 *     a copy:        fetch, write, close, open */

enum step { STEP_DISCARD, STEP_FORGET, STEP_BEGIN, STEP_WRITE, STEP_CLOSE, STEP_FINISH };

struct version {
    struct catalog_group *group;
    enum step next;
    struct copy_order order;
    struct blob *bytes;
    uint64_t index;
    uint32_t level; /* The catalog's. */
    bool replaces;  /* image is to take the place of the state in memory. */
    bool forms;     /* It is a new replica's first. */
    struct image image;
    done_fn *done;
    void *arg;
};

static struct error *join_cluster(struct catalog_group *group, struct id cluster) {
    struct identity *identity = group->server->identity;
    struct id joined = identity_cluster(identity);
    if (id_is_zero(joined)) return identity_join(identity, cluster);
    if (id_equal(joined, cluster)) return NULL;
    return error_new(ERR_CORRUPT, "the catalog is of cluster %s, but the folder of %s",
                     id_format(cluster).text, id_format(joined).text);
}

static struct error *discard_replica(void *arg) {
    struct catalog_group *group = ((struct version *)arg)->group;
    const struct identity *identity = group->server->identity;
    for (size_t i = 0; i < identity->dir_count; i++) TRY(remove_files(group, identity->dirs[i]));
    return NULL;
}

static struct error *write_version(void *arg) {
    struct version *version = arg;
    struct catalog_group *group = version->group;
    struct file_format format = format_at(version->level);
    TRY(files_write_sealed(group->env, group->path, &format, blob_whole(version->bytes).bytes));
    return version->replaces ? join_cluster(group, version->image.founding.cluster_id) : NULL;
}

static struct error *accept_copy(struct version *version) {
    struct slice bytes = buffer_slice(&version->order.manifest);
    TRY(image_decode(bytes, &version->image));
    version->index = version->image.checkpoint.index;
    version->level = version->image.catalog.level;
    if (!id_equal(version->image.founding.cluster_id, version->group->founding.cluster_id))
        return error_new(ERR_INVALID, "the copy is of another cluster");
    if (version->index <= version->group->applied.index)
        return error_new(ERR_CANCELLED, "the copy is no longer needed");
    version->bytes = blob_copy(bytes);
    return NULL;
}

static void version_finish(struct version *version, struct error *err) {
    struct catalog_group *group = version->group;
    group->busy = false;
    if (!err) {
        blob_unref(group->saved);
        group->saved = blob_ref(version->bytes);
        group->saved_index = version->index;
        if (version->forms) {
            error_free(group->vacancy);
            group->vacancy = NULL;
        }
        if (version->replaces) {
            take_image(group, &version->image);
            catalog_group_open(group);
        } else if (group->raft) {
            raft_group_checkpointed(group->raft, version->index);
        }
    }
    version->done(version->arg, err);
    blob_unref(version->bytes);
    buffer_release(&version->order.manifest);
    catalog_release(&version->image.catalog);
    free(version);
}

static void version_resume(void *arg, struct error *err) {
    struct version *version = arg;
    struct catalog_group *group = version->group;
    if (!err && !version->bytes && version->next == STEP_WRITE) err = accept_copy(version);
    if (err || (version->next == STEP_CLOSE && !(version->replaces && group->raft)))
        version->next = STEP_FINISH;
    switch (version->next++) {
    case STEP_DISCARD:
        env_work(group->env, LANE_BACKGROUND, discard_replica, version_resume, version);
        break;
    case STEP_FORGET:
        raft_host_remove(group->server->raft, group->env, CATALOG_GROUP_ID, version_resume,
                         version);
        break;
    case STEP_BEGIN:
        if (version->bytes)
            raft_host_create(group->server->raft, group->env, CATALOG_GROUP_ID, version_resume,
                             version);
        else
            copy_fetch(group->server, &version->order, version_resume, version);
        break;
    case STEP_WRITE:
        env_work(group->env, LANE_BACKGROUND, write_version, version_resume, version);
        break;
    case STEP_CLOSE:
        raft_group_close(group->raft, version_resume, version);
        group->raft = NULL;
        group->transacted(group->arg);
        break;
    case STEP_FINISH: version_finish(version, err); break;
    }
}

static void version_start(struct version *version) {
    CHECK(!version->group->busy);
    version->group->busy = true;
    version_resume(version, NULL);
}

static void on_saved(void *arg UNUSED, struct error *err) {
    log_failure(LOG_WARN, err, "could not save the catalog, so its log grows; check the disk");
}

static void save(void *arg) {
    struct catalog_group *group = arg;
    if (group->busy) return;
    version_start(NEW(struct version, .group = group, .next = STEP_WRITE,
                      .bytes = image_encode(&group->founding, &group->applied, &group->catalog),
                      .index = group->applied.index, .level = group->catalog.level,
                      .done = on_saved));
}

void catalog_group_save(struct catalog_group *group) {
    if (group->raft) save(group);
}

struct error *catalog_file_check(struct env *env, const char *path) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    return files_read_sealed(env, path, &catalog_format, &bytes);
}

static void on_copied(void *arg UNUSED, struct error *err) {
    if (!err) log_info("copied the catalog from the leading master");
    log_failure(LOG_WARN, err,
                "could not copy the catalog from the leading master, and will try again");
}

static void on_copy_needed(void *arg, const struct raft_member *leader) {
    struct catalog_group *group = arg;
    if (group->busy) return;
    struct copy_order order = {
        .group = CATALOG_GROUP_ID, .from = leader->address, .above_index = group->applied.index};
    version_start(NEW(struct version, .group = group, .next = STEP_BEGIN, .order = order,
                      .replaces = true, .done = on_copied));
}

void catalog_group_form(struct catalog_group *group, const struct founding *founding,
                        uint64_t joined, done_fn *done, void *arg) {
    group->ticket = 0;
    if (joined) group->ticket_due_ms = env_now_ms(group->env) + TICKET_PAUSE_MS;
    set_member(group, group->server->identity->dirs[0], joined);
    struct image image = {.founding = *founding, .checkpoint.members = founding->members};
    version_start(NEW(struct version, .group = group, .next = joined ? STEP_DISCARD : STEP_BEGIN,
                      .bytes = image_encode(founding, &image.checkpoint, &image.catalog),
                      .replaces = true, .forms = true, .image = image, .done = done, .arg = arg));
}

/* Losing the replica */

static void on_shut(void *arg, struct error *err) {
    ((struct catalog_group *)arg)->closing = false;
    error_free(err);
}

static void shut(struct catalog_group *group) {
    if (!group->raft) return;
    raft_group_close(group->raft, on_shut, group);
    group->raft = NULL;
    group->closing = true;
    group->led = false;
    group->transacted(group->arg); /* The coordinator must not outlive the docket. */
}

static void vacate(struct catalog_group *group, struct error *why) {
    log_error("%s", why->text);
    shut(group);
    error_free(group->vacancy);
    group->vacancy = why;
}

static bool lists_others(const struct server *server) {
    return server->master_count > 1 ||
           (server->master_count && !address_equal(server->masters, &server->address));
}

static const char *prospect(const struct catalog_group *group) {
    if (lists_others(group->server) || cluster_masters(group->server).count > 1)
        return "waits to be rebuilt from a majority of the others";
    return "it knows no other master to rebuild it from (restart it on a sound copy of its folder, "
           "or with any others in --masters)";
}

static void on_failed(void *arg, struct error *err) {
    struct catalog_group *group = arg;
    if (err->code == ERR_CORRUPT) {
        vacate(group, error_wrap(err, "this master's catalog is damaged, and %s", prospect(group)));
        return;
    }
    log_failure(LOG_ERROR, err, "this master has stopped serving the catalog; restart it");
    shut(group);
    group->failed = true;
}

void catalog_group_learn_masters(struct catalog_group *group, const struct raft_members *members) {
    struct server *server = group->server;
    cluster_learn_masters(server, members);
    struct raft_members masters = cluster_masters(server);
    if (!catalog_group_is_formed(group) || masters.index <= group->joined ||
        raft_members_match(&masters, server->id, group->joined))
        return;
    char *list AUTO_FREE = members_format(&masters);
    vacate(group,
           error_new(
               ERR_UNAVAILABLE,
               "this master was removed from cluster %s, and serves no client; the masters are %s",
               id_format(group->founding.cluster_id).text, list));
}

uint64_t catalog_group_ticket(struct catalog_group *group) {
    if (catalog_group_is_formed(group) || group->failed || group->busy || group->closing ||
        env_now_ms(group->env) < group->ticket_due_ms)
        return 0;
    if (!group->ticket) group->ticket = env_random(group->env) | 1;
    return group->ticket;
}

/* The machine */

struct proposal {
    done_fn *done;
    void *arg;
};

static void settle(struct proposal *proposal, struct error *outcome) {
    if (proposal)
        proposal->done(proposal->arg, outcome);
    else
        error_free(outcome);
    free(proposal);
}

static void on_abandoned(void *arg UNUSED, void *tag) {
    settle(tag,
           error_new(ERR_NOT_LEADER, "this master stopped leading before it knew the outcome"));
}

static struct error *apply_entry(struct catalog_group *group, const struct raft_entry *entry) {
    group->catalog.now = entry->timestamp;
    struct error *outcome = entry->kind == RAFT_ENTRY_DATA
                                ? catalog_apply(&group->catalog, entry->payload.bytes)
                                : NULL;
    if (!catalog_is_outcome(outcome)) return outcome;
    raft_checkpoint_advance(&group->applied, entry);
    settle(entry->tag, outcome);
    return NULL;
}

static bool is_of_docket(const struct raft_entry *entry) {
    struct reader in = {.rest = entry->payload.bytes};
    return entry->kind == RAFT_ENTRY_DATA && read_u8(&in) == DOCKET_COMMAND;
}

static bool is_checkpoint_due(const struct catalog_group *group) {
    size_t steps = 1 + blob_whole(group->saved).bytes.size / CHECKPOINT_STEP_BYTES;
    return group->applied.index - group->saved_index >= group->checkpoint_entries * steps;
}

static void on_apply(void *arg, const struct raft_entry *entries, size_t count) {
    struct catalog_group *group = arg;
    struct error *err = NULL;
    task_fn *tell = group->transacted;
    for (size_t i = 0; i < count; i++) {
        if (!is_of_docket(&entries[i])) tell = group->changed;
        if (!err) err = apply_entry(group, &entries[i]);
        if (err && entries[i].tag) on_abandoned(group, entries[i].tag);
    }
    if (err) {
        struct raft_group *raft = group->raft;
        on_failed(group, err); /* First, so that no read is let through. */
        raft_group_applied(raft);
        return;
    }
    raft_group_applied(group->raft);
    if (is_checkpoint_due(group)) save(group);
    tell(group->arg);
}

static void on_changed(void *arg) {
    struct catalog_group *group = arg;
    bool leads = catalog_group_leads(group);
    if (leads != group->led) log_info("this master %s", leads ? "leads" : "no longer leads");
    group->led = leads;
    if (group->raft) catalog_group_learn_masters(group, raft_group_status(group->raft).committed);
    group->changed(group->arg);
}

void catalog_group_open(struct catalog_group *group) {
    static const struct raft_machine machine = {
        .apply = on_apply,
        .abandoned = on_abandoned,
        .changed = on_changed,
        .checkpoint_wanted = save,
        .copy_needed = on_copy_needed,
        .failed = on_failed,
    };
    catalog_group_learn_masters(group, &group->applied.members);
    if (group->failed || group->vacancy) return;
    struct raft_group_options options = {CATALOG_GROUP_ID, &group->applied, &machine, group,
                                         group->joined};
    struct error *err = raft_group_open(group->server->raft, group->env, &options, &group->raft);
    if (err)
        on_failed(group, err);
    else if (id_equal(group->applied.members.items[0].server, group->server->id))
        raft_group_campaign(group->raft);
}

static void unpin(void *blob) {
    blob_unref(blob);
}

static struct error *pin(void *arg, struct id id, struct arena *arena UNUSED,
                         struct copy_image *image) {
    struct catalog_group *group = arg;
    if (!id_is_zero(id)) return error_new(ERR_NOT_FOUND, "a master holds no tablets");
    TRY(catalog_group_check_formed(group));
    *image = (struct copy_image){.index = group->saved_index,
                                 .manifest = blob_whole(group->saved).bytes,
                                 .release = unpin,
                                 .arg = blob_ref(group->saved)};
    return NULL;
}

struct error *catalog_group_load(struct catalog_group *group) {
    struct identity *identity = group->server->identity;
    group->env = server_loop(group->server, CATALOG_GROUP_ID);
    TRY(find_file(group));
    copy_serve(group->server, pin, group);

    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct error *err = files_read_sealed(group->env, group->path, &catalog_format, &bytes);
    if (error_is(err, ERR_NOT_FOUND) && id_is_zero(identity_cluster(identity))) {
        error_free(err);
        return NULL;
    }
    struct image image = {0};
    if (!err) err = image_decode(buffer_slice(&bytes), &image);
    if (error_is(err, ERR_NOT_FOUND) && lists_others(group->server)) {
        vacate(group, error_wrap(err,
                                 "this master's catalog is missing, perhaps from a rebuild that "
                                 "was cut short, and %s",
                                 prospect(group)));
        return NULL;
    }
    if (error_is(err, ERR_CORRUPT) && lists_others(group->server)) {
        on_failed(group, err);
        return NULL;
    }
    TRY(error_wrap(err, "could not load the catalog, and --masters names no other that has it"));
    take_image(group, &image);
    group->saved = blob_copy(buffer_slice(&bytes));
    group->saved_index = group->applied.index;
    return join_cluster(group, group->founding.cluster_id);
}

struct error *catalog_group_check_formed(const struct catalog_group *group) {
    if (catalog_group_is_formed(group)) return NULL;
    return error_new(ERR_UNAVAILABLE, "%s",
                     group->vacancy ? group->vacancy->text
                                    : "this master has not joined a cluster");
}

bool catalog_group_leads(const struct catalog_group *group) {
    if (!group->raft) return false;
    struct raft_status status = raft_group_status(group->raft);
    return status.role == RAFT_LEADER && status.ready;
}

static struct error *not_leader(const struct catalog_group *group) {
    return error_new(ERR_NOT_LEADER, "%s",
                     group->vacancy ? group->vacancy->text : "this master is not the leader");
}

void catalog_group_read(struct catalog_group *group, uint64_t *timestamp, uint64_t deadline_ms,
                        done_fn *done, void *arg) {
    if (group->raft)
        raft_group_read(group->raft, timestamp, deadline_ms, done, arg);
    else
        env_post_done(group->env, done, arg, not_leader(group));
}

struct error *catalog_group_propose(struct catalog_group *group, struct slice command,
                                    done_fn *done, void *arg) {
    if (!group->raft) return not_leader(group);
    struct proposal *proposal = NEW(struct proposal, done, arg);
    struct blob *payload = blob_copy(command);
    struct error *err = raft_group_propose(group->raft, blob_whole(payload), proposal);
    blob_unref(payload);
    if (err) free(proposal);
    return err;
}

struct error *catalog_group_change_members(struct catalog_group *group,
                                           const struct raft_members *members, done_fn *done,
                                           void *arg) {
    if (!group->raft) return not_leader(group);
    struct proposal *proposal = NEW(struct proposal, done, arg);
    struct error *err = raft_group_change_members(group->raft, members, proposal);
    if (err) free(proposal);
    return err;
}
