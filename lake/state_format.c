/*     state:   id | format | location | last round | timestamp | [table name | schema] | groups |
 *              commits | garbage | plans | doomed paths | abandoned rounds | own |
 *              [berths | pins | held files]
 *     round:   number | wall time | kind | timestamp
 *     group:   id | tablet | base file | amendments | first key | last key | order | is lossy
 *     file:    path | bytes | rows | round | own | details
 *     garbage: path | round
 *     plan:    kind | tablet | group ids
 *     berth:   tablet | kind | bytes per second
 *     pin:     tablet | generation | round | file count
 *     held:    path | tablet | group | the number of the round that wrote it | that which dropped
 * it
 *
 * Numbers are varints. Bytes and texts have their size in front, and lists their count. The first
 * part in brackets is there unless the timestamp is 0, and the second only in format 2. */
#include "lake/state.h"

static void put_text(struct buffer *out, const char *text) {
    put_sized(out, slice_of_text(text));
}

static const char *read_text(struct reader *in, struct arena *arena) {
    return arena_text(arena, read_sized(in));
}

static enum round_kind read_kind(struct reader *in) {
    uint8_t kind = read_u8(in);
    in->overrun |= kind < ROUND_EXPORT || kind > ROUND_PLAN;
    return in->overrun ? ROUND_PLAN : kind;
}

void round_encode(const struct round *round, struct buffer *out) {
    put_varint(out, round->number);
    put_varint(out, round->wall_ms);
    put_u8(out, round->kind);
    put_varint(out, round->timestamp);
}

struct round round_decode(struct reader *in) {
    struct round round = {.number = read_varint(in)};
    round.wall_ms = read_varint(in);
    round.kind = read_kind(in);
    round.timestamp = read_varint(in);
    return round;
}

static void put_file(struct buffer *out, const struct lake_file *file) {
    put_text(out, file->path);
    put_varint(out, file->bytes);
    put_varint(out, file->rows);
    put_varint(out, file->round);
    put_sized(out, file->own);
    put_sized(out, file->details);
}

static struct lake_file read_file(struct reader *in, struct arena *arena) {
    struct lake_file file = {.path = read_text(in, arena)};
    file.bytes = read_varint(in);
    file.rows = read_varint(in);
    file.round = read_varint(in);
    file.own = arena_copy(arena, read_sized(in));
    file.details = arena_copy(arena, read_sized(in));
    return file;
}

void file_groups_encode(const struct file_group *groups, size_t count, struct buffer *out) {
    put_varint(out, count);
    for (size_t i = 0; i < count; i++) {
        const struct file_group *group = &groups[i];
        put_id(out, group->id);
        put_id(out, group->tablet);
        put_file(out, &group->base);
        put_varint(out, group->amendment_count);
        for (size_t j = 0; j < group->amendment_count; j++) put_file(out, &group->amendments[j]);
        put_sized(out, group->first_key);
        put_sized(out, group->last_key);
        put_varint(out, group->order);
        put_u8(out, group->is_lossy);
    }
}

void file_groups_decode(struct reader *in, struct arena *arena, group_list *out) {
    for (size_t left = read_count(in, 2 * sizeof(struct id)); left > 0; left--) {
        struct file_group group = {.id = read_id(in)};
        group.tablet = read_id(in);
        group.base = read_file(in, arena);
        group.amendment_count = read_count(in, 6);
        group.amendments = ARENA_NEW(arena, struct lake_file, group.amendment_count);
        for (size_t i = 0; i < group.amendment_count; i++)
            group.amendments[i] = read_file(in, arena);
        group.first_key = arena_copy(arena, read_sized(in));
        group.last_key = arena_copy(arena, read_sized(in));
        group.order = read_varint(in);
        group.is_lossy = read_u8(in);
        VEC_PUSH(out, group);
    }
}

static void put_plan(struct buffer *out, const struct lake_plan *plan) {
    put_u8(out, plan->kind);
    put_id(out, plan->tablet);
    put_varint(out, plan->group_count);
    for (size_t i = 0; i < plan->group_count; i++) put_id(out, plan->groups[i]);
}

static struct lake_plan read_plan(struct reader *in, struct arena *arena) {
    struct lake_plan plan = {.kind = read_kind(in)};
    plan.tablet = read_id(in);
    plan.group_count = read_count(in, sizeof(struct id));
    plan.groups = ARENA_NEW(arena, struct id, plan.group_count);
    for (size_t i = 0; i < plan.group_count; i++) plan.groups[i] = read_id(in);
    return plan;
}

bool lake_state_has_tiers(const struct lake_state *state) {
    return state->berths.count || state->pins.count;
}

static void put_tiers(struct buffer *out, const struct lake_state *state) {
    put_varint(out, state->berths.count);
    VEC_EACH (berth, &state->berths) {
        put_id(out, berth->tablet);
        put_u8(out, berth->kind);
        put_varint(out, berth->bytes_per_second);
    }
    put_varint(out, state->pins.count);
    VEC_EACH (pin, &state->pins) {
        put_id(out, pin->tablet);
        put_varint(out, pin->generation);
        put_varint(out, pin->round);
        put_varint(out, pin->file_count);
    }
    put_varint(out, state->held.count);
    VEC_EACH (file, &state->held) {
        put_text(out, file->path);
        put_id(out, file->tablet);
        put_id(out, file->group);
        put_varint(out, file->written);
        round_encode(&file->dropped, out);
    }
}

static void read_tiers(struct reader *in, struct lake_state *state) {
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--) {
        struct berth berth = {.tablet = read_id(in)};
        berth.kind = read_u8(in);
        berth.bytes_per_second = read_varint(in);
        in->overrun |= berth.kind == BERTH_NONE || berth.kind > BERTH_HOT;
        VEC_PUSH(&state->berths, berth);
    }
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--) {
        struct pin pin = {.tablet = read_id(in)};
        pin.generation = read_varint(in);
        pin.round = read_varint(in);
        pin.file_count = read_varint(in);
        VEC_PUSH(&state->pins, pin);
    }
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--) {
        struct held_file file = {.path = read_text(in, &state->arena)};
        file.tablet = read_id(in);
        file.group = read_id(in);
        file.written = read_varint(in);
        file.dropped = round_decode(in);
        VEC_PUSH(&state->held, file);
    }
    in->overrun |= state->held.count && !state->commits.count;
}

void lake_state_encode(const struct lake_state *state, struct buffer *out) {
    put_id(out, state->id);
    put_u8(out, state->format);
    put_text(out, state->location);
    round_encode(&state->last, out);
    put_varint(out, state->timestamp);
    if (state->timestamp) {
        put_text(out, state->table_name);
        schema_encode(state->schema, out);
    }
    file_groups_encode(state->groups.items, state->groups.count, out);
    put_varint(out, state->commits.count);
    VEC_EACH (round, &state->commits) round_encode(round, out);
    put_varint(out, state->garbage.count);
    VEC_EACH (file, &state->garbage) {
        put_text(out, file->path);
        put_varint(out, file->round);
    }
    put_varint(out, state->plans.count);
    VEC_EACH (plan, &state->plans) put_plan(out, plan);
    put_varint(out, state->doomed.count);
    VEC_EACH (path, &state->doomed) put_text(out, *path);
    put_varint(out, state->abandoned.count);
    VEC_EACH (round, &state->abandoned) round_encode(round, out);
    put_sized(out, state->own);
    if (lake_state_has_tiers(state)) put_tiers(out, state);
}

static struct error *read_state(struct reader *in, struct lake_state *state) {
    struct arena *arena = &state->arena;
    state->id = read_id(in);
    state->format = read_u8(in);
    in->overrun |= state->format == 0 || (int)state->format > LAKE_LAST_FORMAT;
    state->location = read_text(in, arena);
    state->last = round_decode(in);
    state->timestamp = read_varint(in);
    if (state->timestamp) {
        state->table_name = read_text(in, arena);
        TRY(schema_decode(in, &state->schema));
    }
    file_groups_decode(in, arena, &state->groups);
    for (size_t left = read_count(in, 4); left > 0; left--)
        VEC_PUSH(&state->commits, round_decode(in));
    for (size_t left = read_count(in, 2); left > 0; left--) {
        const char *path = read_text(in, arena);
        VEC_PUSH(&state->garbage, (struct garbage){path, read_varint(in)});
    }
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--)
        VEC_PUSH(&state->plans, read_plan(in, arena));
    for (size_t left = read_count(in, 1); left > 0; left--)
        VEC_PUSH(&state->doomed, read_text(in, arena));
    for (size_t left = read_count(in, 4); left > 0; left--)
        VEC_PUSH(&state->abandoned, round_decode(in));
    state->own = arena_copy(arena, read_sized(in));
    if (in->rest.size) read_tiers(in, state);
    return in->overrun ? error_new(ERR_CORRUPT, "a lake table's state is malformed") : NULL;
}

struct error *lake_state_decode(struct reader *in, struct lake_state **out) {
    struct lake_state *state = NEW(struct lake_state, .refs = 1);
    struct error *err = read_state(in, state);
    if (err)
        lake_state_unref(state);
    else
        *out = state;
    return err;
}
