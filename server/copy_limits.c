#include "server/copy_limits.h"

enum {
    DEFAULT_RATE = 128 << 20,
    DEFAULT_AT_ONCE = 8,
    PIECES_PER_SECOND = 16, /* So that no call waits long for its share of a low rate. */
    MIN_PIECE = 256,
};

struct copy_limits *copy_limits_new(uint64_t rate, size_t at_once, size_t memory) {
    if (!rate) rate = DEFAULT_RATE;
    if (!at_once) at_once = DEFAULT_AT_ONCE;
    size_t piece = MIN(rate / PIECES_PER_SECOND, MIN(memory / at_once, COPY_MAX_PIECE));
    return NEW(struct copy_limits, rate, MAX(piece, MIN_PIECE), .free_turns = at_once);
}

uint64_t copy_limits_pace(struct copy_limits *limits, enum copy_direction direction,
                          uint64_t now_us, size_t bytes, unsigned haste) {
    limits->bytes[direction] += bytes;
    LOCK_SCOPE(&limits->mutex);
    uint64_t start_us = MAX(limits->free_at_us[direction], now_us);
    limits->free_at_us[direction] = start_us + (bytes * 1000000 / limits->rate >> haste);
    return (start_us - now_us) / 1000;
}

/* Under the mutex. */
static void grant_turns(struct copy_limits *limits) {
    for (; limits->free_turns > 0 && limits->waiting.count > 0; limits->free_turns--) {
        struct copy_turn *turn = LIST_POP(&limits->waiting, struct copy_turn, link);
        turn->waits = false;
        env_post(turn->loop, turn->begin, turn->arg);
    }
}

void copy_turn_await(struct copy_limits *limits, struct copy_turn *turn) {
    LOCK_SCOPE(&limits->mutex);
    turn->waits = true;
    list_push(&limits->waiting, &turn->link);
    grant_turns(limits);
}

bool copy_turn_withdraw(struct copy_limits *limits, struct copy_turn *turn) {
    LOCK_SCOPE(&limits->mutex);
    if (!turn->waits) return false;
    list_remove(&limits->waiting, &turn->link);
    turn->waits = false;
    return true;
}

void copy_turn_end(struct copy_limits *limits) {
    LOCK_SCOPE(&limits->mutex);
    limits->free_turns++;
    grant_turns(limits);
}
