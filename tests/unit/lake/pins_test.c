/* Files come and go at random, as do pins and commits. The model lists each pin's files. */
#include "lake/pins.h"

#include "base/random.h"
#include "lake/successor.h"
#include "tests/unit/test.h"

enum { TABLETS = 3, MAX_FILES = 64, STEPS = 120 };

struct model_pin {
    struct pin pin;
    uint64_t files; /* A bit for each, by the number that is its path. */
};

struct model {
    struct random random;
    struct lake_state *state;
    VEC(struct model_pin) pins;
    size_t file_count;
    uint64_t stored, generation;
};

static uint64_t bit_of(const char *path) {
    return 1ULL << strtoul(path, NULL, 10);
}

static uint64_t live_files(const struct lake_state *state, struct id tablet) {
    uint64_t files = 0;
    VEC_EACH (group, &state->groups)
        if (id_equal(group->tablet, tablet)) files |= bit_of(group->base.path);
    return files;
}

static struct lake_state *next_round(const struct model *self) {
    return successor_of(self->state,
                        &(struct round){self->state->last.number + 1, .kind = ROUND_PLAN});
}

/* It goes through the stored form, as it does to the next master. */
static void conclude(struct model *self, struct lake_state *after) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    lake_state_encode(after, &bytes);
    lake_state_unref(after);
    lake_state_unref(self->state);
    struct reader in = {.rest = buffer_slice(&bytes)};
    assert_ok(lake_state_decode(&in, &self->state));
    VEC_EACH (path, &self->state->doomed) self->stored &= ~bit_of(*path);
}

static void rewrite(struct model *self, struct id tablet) {
    struct lake_state *after = next_round(self);
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    VEC_EACH (group, &self->state->groups)
        if (id_equal(group->tablet, tablet) && random_below(&self->random, 2))
            VEC_PUSH(&outcome.removed, group->id);
    for (size_t left = random_below(&self->random, 3); left && self->file_count < MAX_FILES;
         left--) {
        struct file_group group = {
            {{(uint8_t)self->file_count}}, tablet, .base.round = after->last.number};
        group.base.path = arena_format(&outcome.arena, "%zu", self->file_count++);
        self->stored |= bit_of(group.base.path);
        VEC_PUSH(&outcome.written, group);
    }
    struct file_changes changes CLEANUP(file_changes_release) = {0};
    successor_take_outcome(after, self->state, &outcome, &changes);
    conclude(self, after);
}

static void change_pins(struct model *self, struct tier_change *change) {
    struct lake_state *after = successor_of(self->state, &self->state->last);
    tier_change_apply(change, after);
    tier_change_release(change);
    after->last.number++;
    conclude(self, after);
}

static void pin(struct model *self, struct id tablet) {
    struct model_pin made = {{tablet, .generation = ++self->generation},
                             live_files(self->state, tablet)};
    struct tier_change change = {0};
    VEC_PUSH(&change.pinned, made.pin);
    VEC_PUSH(&self->pins, made);
    change_pins(self, &change);
}

static void unpin(struct model *self) {
    if (self->pins.count == 0) return;
    size_t index = random_below(&self->random, self->pins.count);
    struct tier_change change = {0};
    VEC_PUSH(&change.unpinned, self->pins.items[index].pin);
    VEC_ERASE(&self->pins, index, 1);
    change_pins(self, &change);
}

static void clean(struct model *self) {
    if (self->state->commits.count < 2) return;
    struct lake_state *after = next_round(self);
    successor_expire(after, after->commits.count - 1);
    conclude(self, after);
}

/* Gives the files that are live or pinned, none of which may be gone. */
static uint64_t check(const struct model *self) {
    uint64_t needed = 0;
    for (size_t i = 0; i < TABLETS; i++) {
        struct id tablet = {{(uint8_t)i}};
        const struct model_pin *newest = NULL;
        VEC_EACH (each, &self->pins)
            if (id_equal(each->pin.tablet, tablet)) needed |= (newest = each)->files;
        const struct pin *current = pins_current(self->state, tablet);
        bool is_current = newest && newest->files == live_files(self->state, tablet);
        assert_int_equal(current ? current->generation : 0,
                         is_current ? newest->pin.generation : 0);
        needed |= live_files(self->state, tablet);
    }
    assert_int_equal(needed & ~self->stored, 0);
    return needed;
}

static void test_a_file_stays_just_as_long_as_it_is_needed(void **unused UNUSED) {
    size_t most_held = 0;
    for (uint64_t seed = 1; seed <= 50; seed++) {
        struct model self = {{seed},
                             .state = lake_state_new((struct id){{1}}, LAKE_ICEBERG, "/lake")};
        self.state->last.kind = ROUND_PLAN;
        for (size_t step = 0; step < STEPS; step++) {
            struct id tablet = {{(uint8_t)random_below(&self.random, TABLETS)}};
            switch (random_below(&self.random, 5)) {
            case 0: pin(&self, tablet); break;
            case 1: unpin(&self); break;
            case 2: clean(&self); break;
            default: rewrite(&self, tablet); break;
            }
            uint64_t needed = check(&self);
            if (self.state->commits.count == 1) assert_int_equal(self.stored, needed);
            most_held = MAX(most_held, self.state->held.count);
        }
        while (self.pins.count) unpin(&self);
        assert_false(lake_state_has_tiers(self.state));
        assert_int_equal(self.state->held.count, 0);
        VEC_RELEASE(&self.pins);
        lake_state_unref(self.state);
    }
    assert_true(most_held > 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_file_stays_just_as_long_as_it_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
