#include "lake/hudi/own.h"

enum { VERSION = 1 };

struct error *hudi_own_decode(const struct lake_state *state, struct hudi_own *out) {
    if (state->own.size == 0) return NULL;
    struct reader in = {.rest = state->own};
    uint8_t version = read_u8(&in);
    if (version != VERSION)
        return error_new(ERR_UNSUPPORTED, "the Hudi table's state has version %u, not %u", version,
                         VERSION);
    for (size_t left = read_count(&in, 2); left; left--) {
        struct slice name = read_sized(&in);
        VEC_PUSH(&out->retired, (struct hudi_retired_name){name, read_varint(&in)});
    }
    for (size_t left = read_count(&in, 3); left; left--) {
        struct hudi_step step = {.kind = read_u8(&in)};
        step.path = arena_text(&out->arena, read_sized(&in));
        step.bytes = read_sized(&in);
        in.overrun |= step.kind < HUDI_CREATE || step.kind > HUDI_REMOVE;
        VEC_PUSH(&out->steps, step);
    }
    if (in.overrun) return error_new(ERR_CORRUPT, "the Hudi table's state is malformed");
    return NULL;
}

void hudi_own_store(const struct hudi_own *own, struct lake_state *state) {
    struct buffer out CLEANUP(buffer_release) = {0};
    put_u8(&out, VERSION);
    put_varint(&out, own->retired.count);
    VEC_EACH (retired, &own->retired) {
        put_sized(&out, retired->name);
        put_varint(&out, retired->round);
    }
    put_varint(&out, own->steps.count);
    VEC_EACH (step, &own->steps) {
        put_u8(&out, step->kind);
        put_sized(&out, slice_of_text(step->path));
        put_sized(&out, step->bytes);
    }
    state->own = arena_copy(&state->arena, buffer_slice(&out));
}

void hudi_own_release(struct hudi_own *own) {
    VEC_RELEASE(&own->retired);
    VEC_RELEASE(&own->steps);
    arena_release(&own->arena);
}
