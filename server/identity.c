/* Each folder holds a sealed file, "identity":
 *
 *     server id | role (u8) | folder id | count (varint) | each folder's id and last known path
 *
 * Formatting takes two passes, so that a crash cannot leave a list that names an unformatted
 * folder: first each new folder gets its id and an empty list, then all get the full list. */
#include "server/identity.h"

#include "base/files.h"

static const struct file_format identity_format = {"PUKUSELF", 1};
static const struct file_format cluster_format = {"PUKUCLUS", 1};

struct folder {
    const char *path;
    bool formatted;
    struct id id;
    struct slice list; /* As stored. */
};

struct survey {
    struct identity *identity;
    struct arena arena;
    struct folder *folders;
    size_t count;
};

static const char *role_name(unsigned role) {
    return role == SERVER_MASTER ? "master" : "tablet server";
}

static struct error *check_empty(struct survey *survey, const char *path) {
    static const char *const harmless[] = {"lost+found", "identity.new", "log"};
    struct names names;
    TRY(env_list_dir(survey->identity->env, path, &survey->arena, &names));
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

static struct error *read_folder(struct survey *survey, struct folder *folder) {
    struct identity *identity = survey->identity;
    struct buffer bytes CLEANUP(buffer_release) = {0};
    TRY(files_make_dirs(identity->env, folder->path));
    TRY(env_lock_dir(identity->env, folder->path));
    const char *path = arena_format(&survey->arena, "%s/identity", folder->path);
    struct error *err = files_read_sealed(identity->env, path, &identity_format, &bytes);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        return check_empty(survey, folder->path);
    }
    TRY(err);

    struct reader in = {.rest = buffer_slice(&bytes)};
    struct id server = read_id(&in);
    unsigned role = read_u8(&in);
    folder->id = read_id(&in);
    folder->list = arena_copy(&survey->arena, in.rest);
    folder->formatted = true;
    if (in.overrun) return error_new(ERR_CORRUPT, "%s is cut short", path);
    if (role != identity->role)
        return error_new(ERR_INVALID, "%s belongs to a %s, not a %s", folder->path, role_name(role),
                         role_name(identity->role));
    if (!id_is_zero(identity->server) && !id_equal(identity->server, server))
        return error_new(ERR_INVALID, "%s belongs to another server than the folders before it",
                         folder->path);
    identity->server = server;
    return NULL;
}

static struct error *check_none_missing(const struct survey *survey, const struct folder *witness) {
    struct reader in = {.rest = witness->list};
    for (size_t listed = read_count(&in, sizeof(struct id)); listed > 0; listed--) {
        struct id id = read_id(&in);
        struct slice path = read_sized(&in);
        bool present = false;
        for (size_t i = 0; i < survey->count; i++) present |= id_equal(survey->folders[i].id, id);
        if (!present)
            return error_new(ERR_NOT_FOUND,
                             "this server's folder %.*s is empty or was not given: name it with "
                             "--dir or --log-dir as before, or empty all folders to start afresh",
                             SLICE_ARGS(path));
    }
    return NULL;
}

static struct error *write_folder(struct survey *survey, struct folder *folder, struct slice list) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    put_id(&bytes, survey->identity->server);
    put_u8(&bytes, (uint8_t)survey->identity->role);
    put_id(&bytes, folder->id);
    put_bytes(&bytes, list);
    const char *path = arena_format(&survey->arena, "%s/identity", folder->path);
    return files_write_sealed(survey->identity->env, path, &identity_format, buffer_slice(&bytes));
}

static struct error *format_folders(struct survey *survey) {
    struct identity *identity = survey->identity;
    if (id_is_zero(identity->server)) identity->server = id_random(identity->env);
    struct buffer list CLEANUP(buffer_release) = {0};
    put_varint(&list, survey->count);
    for (size_t i = 0; i < survey->count; i++) {
        struct folder *folder = &survey->folders[i];
        if (!folder->formatted) {
            folder->id = id_random(identity->env);
            TRY(write_folder(survey, folder, slice_of("\0", 1)));
        }
        put_id(&list, folder->id);
        put_sized(&list, slice_of_text(folder->path));
    }
    for (size_t i = 0; i < survey->count; i++)
        if (!slice_equal(survey->folders[i].list, buffer_slice(&list)))
            TRY(write_folder(survey, &survey->folders[i], buffer_slice(&list)));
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

static struct error *survey_folders(struct survey *survey) {
    struct identity *identity = survey->identity;
    survey->count = identity->dir_count + 1;
    survey->folders = ARENA_NEW(&survey->arena, struct folder, survey->count);
    for (size_t i = 0; i < survey->count; i++) {
        survey->folders[i].path = i < identity->dir_count ? identity->dirs[i] : identity->log_dir;
        TRY(read_folder(survey, &survey->folders[i]));
    }
    for (size_t i = 0; i < survey->count; i++) TRY(check_none_missing(survey, &survey->folders[i]));
    TRY(format_folders(survey));
    return read_cluster(identity);
}

struct error *identity_open(struct env *env, enum server_role role, const char *const *dirs,
                            size_t dir_count, const char *log_dir, struct identity **out) {
    if (dir_count == 0) return error_new(ERR_INVALID, "a server needs a folder: give --dir");
    struct identity *identity =
        NEW(struct identity, .env = env, .role = role, .dir_count = dir_count);
    identity->dirs = ARENA_NEW(&identity->arena, const char *, dir_count);
    for (size_t i = 0; i < dir_count; i++)
        identity->dirs[i] = arena_text(&identity->arena, slice_of_text(dirs[i]));
    identity->log_dir = arena_format(&identity->arena, "%s/log", log_dir ? log_dir : dirs[0]);

    struct survey survey = {.identity = identity};
    struct error *err = survey_folders(&survey);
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

struct id identity_peek_cluster(struct env *env, const char *dir) {
    char *log_dir AUTO_FREE = xformat("%s/log", dir);
    struct identity identity = {.env = env, .log_dir = log_dir};
    error_free(read_cluster(&identity)); /* identity_open will say what is wrong. */
    return identity.cluster;
}
