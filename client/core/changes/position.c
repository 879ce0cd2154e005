/* position.c: a position is "p1" and then these bytes in base64url, without padding:
 *
 *     u32      checksum of the table's id
 *     place    the floor
 *     repeated until the checksum:
 *       u64    a tablet's tag
 *       place  its own, with the timestamp counted from the floor's
 *     u32      checksum of all before it
 *
 *     place    varint timestamp | u8 1 if in a snapshot, else 0 | varint size | key */
#include "client/core/changes/position.h"

#include "base/base64url.h"
#include "base/checksum.h"

static const char PREFIX[] = "p1";

int tablet_place_compare(struct tablet_place a, struct tablet_place b) {
    if (a.timestamp != b.timestamp) return a.timestamp < b.timestamp ? -1 : 1;
    if (a.in_snapshot != b.in_snapshot) return a.in_snapshot ? -1 : 1;
    return slice_compare(a.key, b.key);
}

static uint32_t short_checksum(struct slice bytes) {
    return (uint32_t)checksum(bytes);
}

static void put_place(struct buffer *out, struct tablet_place place, uint64_t base) {
    put_varint(out, place.timestamp - base);
    put_u8(out, place.in_snapshot);
    put_sized(out, place.key);
}

static struct tablet_place read_place(struct reader *in, uint64_t base) {
    struct tablet_place place = {.timestamp = base + read_varint(in)};
    place.in_snapshot = read_u8(in);
    place.key = read_sized(in);
    in->overrun |= place.timestamp < base;
    return place;
}

char *table_position_format(const struct table_position *position, const char *table_id) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    put_u32le(&bytes, short_checksum(slice_of_text(table_id)));
    put_place(&bytes, position->floor, 0);
    VEC_EACH (named, &position->ahead) {
        put_u64le(&bytes, named->tablet);
        put_place(&bytes, named->place, position->floor.timestamp);
    }
    put_u32le(&bytes, short_checksum(buffer_slice(&bytes)));

    struct buffer text = {0};
    put_bytes(&text, slice_of_text(PREFIX));
    put_base64url(&text, buffer_slice(&bytes));
    put_u8(&text, '\0');
    return (char *)text.data;
}

/* Gives what the last checksum covers. */
static bool unwrap(struct slice text, struct arena *arena, struct slice *body) {
    struct reader in = {.rest = text};
    if (!slice_equal(read_bytes(&in, strlen(PREFIX)), slice_of_text(PREFIX))) return false;
    if (!base64url_decode(in.rest, arena, body) || body->size < sizeof(uint32_t)) return false;
    body->size -= sizeof(uint32_t);
    return load_u32(body->data + body->size) == short_checksum(*body);
}

struct error *table_position_parse(struct slice text, const char *table_id, struct arena *arena,
                                   struct table_position *out) {
    struct reader in = {0};
    in.overrun = !unwrap(text, arena, &in.rest);
    uint32_t table = read_u32le(&in);
    *out = (struct table_position){.floor = read_place(&in, 0)};
    while (in.rest.size && !in.overrun) {
        uint64_t tablet = read_u64le(&in);
        VEC_PUSH(&out->ahead, (struct named_place){tablet, read_place(&in, out->floor.timestamp)});
    }
    if (in.overrun || out->floor.key.size)
        return error_new(ERR_INVALID, "the position is damaged, or not one that a reader gave");
    if (table != short_checksum(slice_of_text(table_id)))
        return error_new(ERR_INVALID,
                         "the position is another table's, or an earlier one's of this name");
    return NULL;
}

void table_position_release(struct table_position *position) {
    VEC_RELEASE(&position->ahead);
}
