/* Each folder holds a sealed file, "identity":
 *
 *     server id | role (u8) | folder id | count (varint) | each folder's id and last known path
 *
 * In the place of a format version, the log's has the level of all the folders. No server starts
 * without that file, and none writes before it has read it.
 *
 * The log's folder is the last in the list. Formatting takes two passes, so that a crash cannot
 * leave a list that names an unformatted folder: first each new folder gets its id and an empty
 * list, then all get the full list, the log's last. A data folder that has no room for its file is
 * listed all the same. It holds nothing, so a start that takes it for lost loses nothing. */
#include "server/identity.h"

#include "base/log.h"
#include "server/formats.h"

static const struct file_format identity_format = {"PUKUSELF", UINT32_MAX};

enum { HEAD_SIZE = 2 * sizeof(struct id) + 1 }; /* All before the list. */

struct draft {
    struct slice contents; /* Empty if there is nothing to write. */
    bool is_held;
};

struct folder {
    const char *path;
    bool is_held, formatted, lacks_room;
    struct id id;
    struct slice list; /* As stored. */
    struct error *trouble;
};

/* One item of a list. */
struct listed {
    struct id id;
    struct slice path;
};

struct survey {
    struct identity *identity;
    struct arena arena;
    struct folder *folders, *log;
    size_t count;
};

static const char *role_name(unsigned role) {
    return role == SERVER_MASTER ? "master" : "tablet server";
}

static bool is_absent(struct env *env, const char *path) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    struct error *err AUTO_FREE = env_list_dir(env, path, &arena, &names);
    return error_is(err, ERR_NOT_FOUND);
}

/* Makes the folder and locks it, unless *is_held. */
static struct error *hold(struct env *env, const char *path, bool *is_held) {
    if (*is_held) return NULL;
    TRY(files_make_dirs(env, path));
    TRY(env_lock_dir(env, path));
    *is_held = true;
    return NULL;
}

static struct error *check_empty(struct env *env, const char *path) {
    static const char *const harmless[] = {"lost+found", "identity.new", "log"};
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    TRY(env_list_dir(env, path, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        bool known = false;
        for (size_t k = 0; k < COUNT_OF(harmless); k++)
            known |= !strcmp(names.items[i], harmless[k]);
        if (!known)
            return error_new(ERR_INVALID,
                             "%s is neither empty nor a server's folder: it holds \"%s\"", path,
                             names.items[i]);
    }
    return NULL;
}

static size_t read_list(struct survey *survey, const struct folder *folder, struct listed **out) {
    struct reader in = {.rest = folder->list};
    size_t count = read_count(&in, sizeof(struct id));
    *out = ARENA_NEW(&survey->arena, struct listed, count);
    for (size_t i = 0; i < count; i++) {
        (*out)[i].id = read_id(&in);
        (*out)[i].path = read_sized(&in);
    }
    return count;
}

static bool has_list(const struct folder *folder) {
    return folder->list.size > 1;
}

/* Leaves bytes empty if the folder is. */
static struct error *read_file(struct env *env, const char *folder, struct buffer *bytes) {
    char *path AUTO_FREE = xformat("%s/identity", folder);
    struct error *err = files_read_sealed(env, path, &identity_format, bytes);
    /* The last process may have died between naming a file here and syncing the name. */
    if (!err) return env_sync_dir(env, folder);
    if (err->code != ERR_NOT_FOUND) return err;
    error_free(err);
    return check_empty(env, folder);
}

static struct error *write_file(struct env *env, const char *folder, uint32_t level,
                                struct slice contents) {
    char *path AUTO_FREE = xformat("%s/identity", folder);
    struct file_format format = identity_format;
    format.version = level;
    return files_write_sealed(env, path, &format, contents);
}

/* Of a file that is known to be sound. */
static struct error *read_level(struct survey *survey, const struct folder *folder) {
    struct identity *identity = survey->identity;
    char *path AUTO_FREE = xformat("%s/identity", folder->path);
    struct file_format found;
    TRY(files_peek_format(identity->env, path, &found));
    if (found.version > identity->levels.newest)
        return error_new(ERR_UNSUPPORTED,
                         "%s is of level %u, and this server reads only up to %u; run a newer "
                         "release, or raise --max-level. Nothing was changed",
                         folder->path, found.version, identity->levels.newest);
    if (folder != survey->log) return NULL;
    if (found.version < identity->levels.oldest)
        return error_new(ERR_UNSUPPORTED,
                         "%s is of level %u, and this server needs at least %u; first upgrade the "
                         "cluster to a release in between. Nothing was changed",
                         folder->path, found.version, identity->levels.oldest);
    identity->pledged = found.version;
    return NULL;
}

/* A folder that must not be used is an error. One that cannot be read only gets its trouble. */
static struct error *read_folder(struct survey *survey, struct folder *folder) {
    struct identity *identity = survey->identity;
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct error *err = hold(identity->env, folder->path, &folder->is_held);
    if (error_is(err, ERR_NO_SPACE) && is_absent(identity->env, folder->path)) {
        error_free(err); /* It is as good as empty, and formatting will try again. */
        return NULL;
    }
    if (!err) err = read_file(identity->env, folder->path, &bytes);
    if (!err && bytes.size) err = read_level(survey, folder);
    if (error_is(err, ERR_BUSY) || error_is(err, ERR_UNSUPPORTED)) return err;
    folder->trouble = err;
    if (err || bytes.size == 0) return NULL;

    struct reader in = {.rest = buffer_slice(&bytes)};
    struct id server = read_id(&in);
    unsigned role = read_u8(&in);
    folder->id = read_id(&in);
    folder->list = arena_copy(&survey->arena, in.rest);
    folder->formatted = true;
    if (in.overrun) return error_new(ERR_CORRUPT, "the identity in %s is cut short", folder->path);
    if (role != identity->role)
        return error_new(ERR_INVALID, "%s belongs to a %s, not a %s", folder->path, role_name(role),
                         role_name(identity->role));
    if (!id_is_zero(identity->server) && !id_equal(identity->server, server))
        return error_new(ERR_INVALID, "%s belongs to another server than the folders before it",
                         folder->path);
    identity->server = server;
    for (const struct folder *other = survey->folders; other < folder; other++)
        if (id_equal(other->id, folder->id))
            return error_new(ERR_INVALID, "%s is a copy of %s", folder->path, other->path);
    return NULL;
}

static struct error *check_log_is_there(struct survey *survey, const struct folder *witness) {
    struct listed *listed = NULL;
    size_t count = read_list(survey, witness, &listed);
    if (count == 0 || id_equal(listed[count - 1].id, survey->log->id)) return NULL;
    return error_new(ERR_NOT_FOUND,
                     "this server's folder %.*s is empty or was not given, and it holds the log: "
                     "mount it, and name it with --log-dir or --dir as before. If it is "
                     "lost, empty all folders to start as a new server",
                     SLICE_ARGS(listed[count - 1].path));
}

/* A folder that cannot be read is taken for the one that had its path. */
static struct folder *find_listed(const struct survey *survey, const struct listed *listed) {
    for (size_t i = 0; i < survey->count; i++)
        if (id_equal(survey->folders[i].id, listed->id)) return &survey->folders[i];
    for (size_t i = 0; i < survey->count; i++) {
        struct folder *folder = &survey->folders[i];
        if (folder->trouble && slice_equal(slice_of_text(folder->path), listed->path))
            return folder;
    }
    return NULL;
}

static struct error *note_missing(struct identity *identity, struct slice path) {
    if (identity->role == SERVER_MASTER)
        return error_new(ERR_NOT_FOUND,
                         "this master's folder %.*s is empty or was not given: name it with --dir "
                         "as before, or empty all folders to start afresh",
                         SLICE_ARGS(path));
    identity->missing = arena_text(&identity->arena, path);
    log_error("the data folder %s is empty or was not given, so this server starts without the "
              "replicas that were there, and the masters will rebuild them. If that is a mistake, "
              "restart it with the folder",
              identity->missing);
    return NULL;
}

/* Trouble is borne only in a folder that a tablet server has had before. */
static struct error *match_folders(struct survey *survey) {
    struct listed *listed = NULL;
    size_t count = read_list(survey, survey->log, &listed);
    for (size_t i = 0; i < count; i++) {
        struct folder *folder = find_listed(survey, &listed[i]);
        if (folder && survey->identity->role == SERVER_TSERVER) folder->id = listed[i].id;
    }
    for (size_t i = 0; i < survey->count; i++)
        if (id_is_zero(survey->folders[i].id)) TRY(error_copy(survey->folders[i].trouble));
    for (size_t i = 0; i < survey->count; i++) TRY(check_log_is_there(survey, &survey->folders[i]));
    for (size_t i = 0; i < count; i++)
        if (!find_listed(survey, &listed[i])) TRY(note_missing(survey->identity, listed[i].path));
    return NULL;
}

static struct slice contents_of(const struct survey *survey, const struct folder *folder,
                                struct slice list, struct arena *arena) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    put_id(&bytes, survey->identity->server);
    put_u8(&bytes, (uint8_t)survey->identity->role);
    put_id(&bytes, folder->id);
    put_bytes(&bytes, list);
    return arena_copy(arena, buffer_slice(&bytes));
}

static struct error *write_folder(struct survey *survey, struct folder *folder, struct slice list) {
    struct env *env = survey->identity->env;
    TRY(hold(env, folder->path, &folder->is_held));
    uint32_t level = folder == survey->log ? survey->identity->pledged : LEVEL_FIRST;
    return write_file(env, folder->path, level, contents_of(survey, folder, list, &survey->arena));
}

/* A tablet server that has run before must be able to start with disks that are full or bad. A
 * folder that has some list can do with a stale one. */
static struct error *update_folder(struct survey *survey, struct folder *folder,
                                   struct slice list) {
    if (folder->trouble || folder->lacks_room || slice_equal(folder->list, list)) return NULL;
    struct error *err = write_folder(survey, folder, list);
    if (!err || !has_list(survey->log) || survey->identity->role == SERVER_MASTER) return err;
    folder->lacks_room = !has_list(folder) && err->code == ERR_NO_SPACE;
    if (has_list(folder))
        log_failure(LOG_WARN, err,
                    "could not record this server's folders in %s; the next start tries again",
                    folder->path);
    else if (folder->lacks_room)
        log_failure(LOG_WARN, err, "%s will be formatted once its disk has room", folder->path);
    else
        folder->trouble = err;
    return NULL;
}

static struct error *format_folders(struct survey *survey) {
    struct identity *identity = survey->identity;
    if (id_is_zero(identity->server)) identity->server = id_random(identity->env);
    struct buffer list CLEANUP(buffer_release) = {0};
    put_varint(&list, survey->count);
    for (size_t i = 0; i < survey->count; i++) {
        struct folder *folder = &survey->folders[i];
        if (!folder->formatted && !folder->trouble) {
            folder->id = id_random(identity->env);
            TRY(update_folder(survey, folder, slice_of("\0", 1)));
        }
        put_id(&list, folder->id);
        put_sized(&list, slice_of_text(folder->path));
    }
    for (size_t i = 0; i < survey->count; i++)
        TRY(update_folder(survey, &survey->folders[i], buffer_slice(&list)));
    identity->drafts = ARENA_NEW(&identity->arena, struct draft, identity->dir_count);
    for (size_t i = 0; i < identity->dir_count; i++) {
        const struct folder *folder = &survey->folders[i];
        if (!folder->lacks_room) continue;
        identity->drafts[i] = (struct draft){
            contents_of(survey, folder, buffer_slice(&list), &identity->arena), folder->is_held};
    }
    return NULL;
}

/* Another disk may have been mounted there meanwhile. A file of an earlier try is no such sign. */
struct error *identity_format_late(struct identity *identity, size_t dir) {
    struct draft *draft = &identity->drafts[dir];
    const char *folder = identity->dirs[dir];
    if (draft->contents.size == 0) return NULL;
    struct buffer found CLEANUP(buffer_release) = {0};
    TRY(hold(identity->env, folder, &draft->is_held));
    TRY(read_file(identity->env, folder, &found));
    if (found.size && !slice_equal(slice_of(found.data, MIN(found.size, (size_t)HEAD_SIZE)),
                                   slice_of(draft->contents.data, HEAD_SIZE)))
        return error_new(ERR_INVALID, "%s was new at the start, and now has an identity", folder);
    TRY(write_file(identity->env, folder, LEVEL_FIRST, draft->contents));
    draft->contents.size = 0;
    return NULL;
}

static struct error *read_cluster(struct identity *identity) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    char *path AUTO_FREE = xformat("%s/cluster", identity->log_dir);
    struct error *err = files_read_sealed(identity->env, path, &cluster_format, &bytes);
    if (!err) identity->cluster = read_id(&(struct reader){.rest = buffer_slice(&bytes)});
    if (!error_is(err, ERR_NOT_FOUND)) return err;
    error_free(err);
    return NULL;
}

/* The log's folder may lie within a data folder, and must not be made in one that is somebody
 * else's. */
static struct error *check_log_can_be_made(struct survey *survey) {
    if (!is_absent(survey->identity->env, survey->log->path)) return NULL;
    for (const struct folder *folder = survey->folders; folder < survey->log; folder++) {
        TRY(check_log_is_there(survey, folder));
        TRY(error_copy(folder->trouble));
    }
    return NULL;
}

static struct error *survey_folders(struct survey *survey) {
    struct identity *identity = survey->identity;
    survey->count = identity->dir_count + 1;
    survey->folders = ARENA_NEW(&survey->arena, struct folder, survey->count);
    survey->log = &survey->folders[identity->dir_count];
    survey->log->path = identity->log_dir;
    for (size_t i = 0; i < identity->dir_count; i++) {
        survey->folders[i].path = identity->dirs[i];
        TRY(read_folder(survey, &survey->folders[i]));
    }
    TRY(check_log_can_be_made(survey));
    TRY(read_folder(survey, survey->log));
    TRY(error_wrap(error_copy(survey->log->trouble),
                   "a server cannot run without its log (if that is lost, empty all folders to "
                   "start as a new server)"));
    TRY(match_folders(survey));
    TRY(format_folders(survey));
    return read_cluster(identity);
}

const char *identity_find_log(struct env *env, const char *const *dirs, size_t dir_count) {
    for (size_t i = 0; i < dir_count; i++) {
        char *path AUTO_FREE = xformat("%s/log/identity", dirs[i]);
        struct buffer bytes CLEANUP(buffer_release) = {0};
        struct error *err AUTO_FREE = files_read_sealed(env, path, &identity_format, &bytes);
        if (!err || err->code == ERR_CORRUPT) return dirs[i];
    }
    return dirs[0];
}

struct error *identity_open(struct env *env, enum server_role role, struct level_range levels,
                            const char *const *dirs, size_t dir_count, const char *log_dir,
                            struct identity **out) {
    if (dir_count == 0) return error_new(ERR_INVALID, "a server needs a folder: give --dir");
    struct identity *identity = NEW(struct identity, .env = env, .role = role,
                                    .dir_count = dir_count, .levels = level_range_filled(levels));
    identity->pledged = identity->levels.newest; /* Unless the folders say otherwise. */
    identity->dirs = ARENA_NEW(&identity->arena, const char *, dir_count);
    for (size_t i = 0; i < dir_count; i++)
        identity->dirs[i] = arena_text(&identity->arena, slice_of_text(dirs[i]));
    identity->log_dir = arena_format(&identity->arena, "%s/log",
                                     log_dir ?: identity_find_log(env, dirs, dir_count));

    struct survey survey = {.identity = identity};
    struct error *err = survey_folders(&survey);
    identity->troubles = ARENA_NEW(&identity->arena, struct error *, survey.count);
    for (size_t i = 0; i < survey.count; i++) {
        if (err)
            error_free(survey.folders[i].trouble);
        else
            identity->troubles[i] = survey.folders[i].trouble;
    }
    arena_release(&survey.arena);
    if (err) {
        arena_release(&identity->arena);
        free(identity);
        return err;
    }
    *out = identity;
    return NULL;
}

struct id identity_cluster(struct identity *identity) {
    LOCK_SCOPE(&identity->lock);
    return identity->cluster;
}

struct error *identity_join(struct identity *identity, struct id cluster) {
    char *path AUTO_FREE = xformat("%s/cluster", identity->log_dir);
    TRY(files_write_sealed(identity->env, path, &cluster_format, id_slice(&cluster)));
    LOCK_SCOPE(&identity->lock);
    identity->cluster = cluster;
    return NULL;
}

struct error *identity_pledge(struct identity *identity, uint32_t level) {
    if (level <= identity->pledged) return NULL;
    char *path AUTO_FREE = xformat("%s/identity", identity->log_dir);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    TRY(files_read_sealed(identity->env, path, &identity_format, &bytes));
    TRY(write_file(identity->env, identity->log_dir, level, buffer_slice(&bytes)));
    identity->pledged = level;
    return NULL;
}

/* identity_open will say what is wrong with the files. */
void identity_peek(struct env *env, const char *dir, struct id *server, struct id *cluster) {
    char *log_dir AUTO_FREE = xformat("%s/log", dir);
    char *path AUTO_FREE = xformat("%s/identity", log_dir);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct error *err = files_read_sealed(env, path, &identity_format, &bytes);
    *server = err ? (struct id){0} : read_id(&(struct reader){.rest = buffer_slice(&bytes)});
    error_free(err);
    struct identity identity = {.env = env, .log_dir = log_dir};
    error_free(read_cluster(&identity));
    *cluster = identity.cluster;
}
