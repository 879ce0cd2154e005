/* The file is sealed (base/files.h). Ids are 16 bytes, and numbers are varints.
 *
 *     target | goal | fingerprint | was level | handed over | digest | newest column
 *            | column count | (source | target)...
 *            | tablet count | (source | target | as of | complete | last key)... */
#include "tools/migrate/journal.h"

#include "base/files.h"
#include "base/map.h"

static const struct file_format format = {"PUKUMIGR", 1};

enum { SMALLEST_LINK = 2, SMALLEST_MARK = 35 };

struct id id_of_text(const char *text) {
    struct id id;
    return id_parse(slice_of_text(text), &id) ? id : (struct id){{0}};
}

/* The id comes from a server, so only its digits go into the path. */
static char *journal_path(const struct migration *migration, const char *source_id) {
    return xformat("%s/%s", migration->journal_dir, id_format(id_of_text(source_id)).text);
}

static void decode(struct reader *in, struct journal *journal) {
    journal->target = read_id(in);
    journal->goal = read_varint(in);
    journal->fingerprint = read_varint(in);
    journal->was_level = read_u8(in);
    journal->handed_over = read_u8(in);
    journal->digest = read_varint(in);
    journal->newest_column = (uint32_t)read_varint(in);
    for (size_t left = read_count(in, SMALLEST_LINK); left > 0; left--) {
        uint32_t source = (uint32_t)read_varint(in), target = (uint32_t)read_varint(in);
        VEC_PUSH(&journal->columns, (struct column_link){source, target});
    }
    for (size_t left = read_count(in, SMALLEST_MARK); left > 0; left--) {
        struct tablet_mark mark = {.source = read_id(in)};
        mark.target = read_id(in);
        mark.as_of = read_varint(in);
        mark.complete = read_u8(in);
        put_bytes(&mark.last_key, read_sized(in));
        VEC_PUSH(&journal->tablets, mark);
    }
}

struct error *journal_load(const struct migration *migration, const char *source_id,
                           struct journal *journal) {
    char *path AUTO_FREE = journal_path(migration, source_id);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct error *err = files_read_sealed(migration->env, path, &format, &bytes);
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(err);
        return NULL;
    }
    struct reader in = {.rest = buffer_slice(&bytes)};
    if (!err) decode(&in, journal);
    if (!err && in.overrun) err = error_new(ERR_CORRUPT, "%s is malformed", path);
    return error_wrap(err, "could not read how far it had come (remove the file and give "
                           "--overwrite to compare all rows again)");
}

struct error *journal_save(const struct migration *migration, const char *source_id,
                           const struct journal *journal) {
    struct buffer out CLEANUP(buffer_release) = {0};
    put_id(&out, journal->target);
    put_varint(&out, journal->goal);
    put_varint(&out, journal->fingerprint);
    put_u8(&out, journal->was_level);
    put_u8(&out, journal->handed_over);
    put_varint(&out, journal->digest);
    put_varint(&out, journal->newest_column);
    put_varint(&out, journal->columns.count);
    VEC_EACH (link, &journal->columns) {
        put_varint(&out, link->source);
        put_varint(&out, link->target);
    }
    put_varint(&out, journal->tablets.count);
    VEC_EACH (mark, &journal->tablets) {
        put_id(&out, mark->source);
        put_id(&out, mark->target);
        put_varint(&out, mark->as_of);
        put_u8(&out, mark->complete);
        put_sized(&out, buffer_slice(&mark->last_key));
    }
    char *path AUTO_FREE = journal_path(migration, source_id);
    return files_write_sealed(migration->env, path, &format, buffer_slice(&out));
}

void journal_follow_tablets(struct journal *journal, const struct side *source,
                            const struct side *target) {
    struct journal before CLEANUP(journal_release) = {.tablets = journal->tablets};
    struct map known CLEANUP(map_release) = {0};
    VEC_EACH (mark, &before.tablets) map_put(&known, id_slice(&mark->source), mark);
    memset(&journal->tablets, 0, sizeof journal->tablets);
    for (size_t i = 0; i < puku_parts_count(source->parts); i++) {
        struct tablet_mark mark = {.source = id_of_text(puku_parts_tablet_id(source->parts, i)),
                                   .target = id_of_text(puku_parts_tablet_id(target->parts, i))};
        struct tablet_mark *old = map_get(&known, id_slice(&mark.source));
        if (old && id_equal(old->target, mark.target)) {
            mark = *old;
            old->last_key = (struct buffer){0};
        }
        VEC_PUSH(&journal->tablets, mark);
    }
}

bool journal_has_lost_tablets(const struct journal *journal, const struct side *source) {
    size_t kept = 0; /* Both lists are in order of partition key. */
    for (size_t i = 0; kept < journal->tablets.count && i < puku_parts_count(source->parts); i++)
        kept += id_equal(journal->tablets.items[kept].source,
                         id_of_text(puku_parts_tablet_id(source->parts, i)));
    return kept < journal->tablets.count;
}

void mark_forget(struct tablet_mark *mark) {
    mark->as_of = 0;
    mark->complete = false;
    mark->last_key.size = 0;
}

void journal_forget_tablets(struct journal *journal) {
    VEC_EACH (mark, &journal->tablets) mark_forget(mark);
}

void journal_release(struct journal *journal) {
    VEC_EACH (mark, &journal->tablets) buffer_release(&mark->last_key);
    VEC_RELEASE(&journal->tablets);
    VEC_RELEASE(&journal->columns);
}
