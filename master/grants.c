/*     grant:  user (sized) | pattern (sized) | level (u8), or 0 to revoke */
#include "master/grants.h"

#include "base/alloc.h"

/* Its stored form but for the level. */
static void put_key(const Puku__Grant *grant, struct buffer *out) {
    put_sized(out, slice_of_text(grant->user));
    put_sized(out, slice_of_text(grant->tables));
}

void grant_encode(const Puku__Grant *grant, struct buffer *out) {
    put_key(grant, out);
    put_u8(out, grant->has_level ? (uint8_t)grant->level : 0);
}

/* From malloc, in one piece. */
static Puku__Grant *grant_decode(struct reader *in) {
    struct slice user = read_sized(in), tables = read_sized(in);
    uint8_t level = read_u8(in);
    Puku__Grant *grant = xcalloc(1, sizeof *grant + user.size + tables.size + 2);
    puku__grant__init(grant);
    grant->user = (char *)(grant + 1);
    grant->tables = grant->user + user.size + 1;
    copy_bytes(grant->user, user.data, user.size);
    copy_bytes(grant->tables, tables.data, tables.size);
    if (level) PB_SET(grant, level, (Puku__Grant__Level)level);
    struct error *flaw = grant_check(grant);
    in->overrun |= flaw != NULL;
    error_free(flaw);
    return grant;
}

static struct error *revoke_grant(struct grants *grants, struct slice key,
                                  const Puku__Grant *grant) {
    Puku__Grant *revoked AUTO_FREE = map_remove(&grants->all, key);
    if (revoked) return NULL;
    return error_new(ERR_NOT_FOUND,
                     "user \"%s\" has no grant on exactly \"%s\"; puku grants lists them",
                     grant->user, grant->tables);
}

struct error *grants_apply(struct grants *grants, struct reader *in) {
    Puku__Grant *grant = grant_decode(in);
    struct buffer key CLEANUP(buffer_release) = {0};
    put_key(grant, &key);
    if (grant->has_level && !in->overrun) {
        free(map_put(&grants->all, buffer_slice(&key), grant));
        return NULL;
    }
    struct error *err = in->overrun ? NULL : revoke_grant(grants, buffer_slice(&key), grant);
    free(grant);
    return err;
}

struct error *grants_check_room(const struct grants *grants, const Puku__Grant *grant) {
    struct buffer key CLEANUP(buffer_release) = {0};
    put_key(grant, &key);
    if (!grant->has_level || map_count(&grants->all) < GRANTS_MAX ||
        map_get(&grants->all, buffer_slice(&key)))
        return NULL;
    return error_new(ERR_INVALID,
                     "a cluster may have at most %d grants; replace some with a pattern",
                     GRANTS_MAX);
}

void grants_release(struct grants *grants) {
    MAP_EACH (entry, &grants->all) free(entry->value);
    map_release(&grants->all);
}
