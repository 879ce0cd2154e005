#include "tests/simulation/history.h"

uint64_t history_next_moment(struct history *history) {
    return ++history->moment;
}

struct write *history_begin_write(struct history *history, size_t client,
                                  const struct change *changes, size_t count) {
    CHECK(count > 0 && count < MAX_CHANGES);
    struct write *write = ARENA_NEW(&history->arena, struct write, 1);
    *write = (struct write){
        .span.began = history_next_moment(history),
        .number = history->writes.count,
        .client = client,
        .changes = ARENA_NEW(&history->arena, struct change, count + 1),
        .change_count = count + 1,
    };
    memcpy(write->changes, changes, count * sizeof *changes);
    int64_t number = (int64_t)write->number, shard = changes->row.cells[COLUMN_SHARD];
    write->changes[count] = (struct change){
        .op = OP_INSERT,
        .row = {{shard, history->hot_keys + number, number % 10, number, VALUE_UNSET}}};
    VEC_PUSH(&history->writes, write);
    return write;
}

void history_end_write(struct history *history, struct write *write, enum write_fate fate,
                       uint64_t timestamp) {
    write->span.ended = history_next_moment(history);
    write->fate = fate;
    write->timestamp = timestamp;
}

void history_add_scan(struct history *history, const struct scan *scan) {
    struct scan *copy = ARENA_NEW(&history->arena, struct scan, 1);
    *copy = *scan;
    copy->span.ended = history_next_moment(history);
    size_t count = scan->only_counts ? 0 : scan->row_count;
    copy->rows = ARENA_NEW(&history->arena, struct row, count);
    copy_bytes(copy->rows, scan->rows, count * sizeof *scan->rows);
    VEC_PUSH(&history->scans, copy);
}

void history_release(struct history *history) {
    VEC_RELEASE(&history->writes);
    VEC_RELEASE(&history->scans);
    arena_release(&history->arena);
}

static bool holds(const struct condition *condition, int64_t value) {
    return value >= condition->lower && value < condition->upper;
}

bool scan_matches(const struct scan *scan, const struct row *row) {
    for (size_t i = 0; i < scan->condition_count; i++)
        if (!holds(&scan->conditions[i], row->cells[scan->conditions[i].column])) return false;
    return true;
}

bool scan_reaches_shard(const struct scan *scan, int64_t shard) {
    for (size_t i = 0; i < scan->condition_count; i++)
        if (scan->conditions[i].column == COLUMN_SHARD && !holds(&scan->conditions[i], shard))
            return false;
    return true;
}
