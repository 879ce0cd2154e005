#include "storage/rowset/deaths.h"

enum { SHORT_TAIL = 16 }; /* Searching so few deaths for each row beats remembering the block. */

struct __attribute__((packed)) recent_death {
    uint64_t timestamp;
    uint16_t row;
};

struct death_block {
    struct selection dead;
    VEC(struct recent_death) recent;
};

static struct death_block *block_at(const struct deaths *deaths, size_t index) {
    return index < deaths->blocks.count ? deaths->blocks.items[index] : NULL;
}

/* The index of the first recent death that is not below timestamp. */
static size_t first_since(const struct death_block *block, uint64_t timestamp) {
    size_t low = 0, high = block->recent.count;
    if (high == 0 || block->recent.items[high - 1].timestamp < timestamp) return high;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (block->recent.items[middle].timestamp < timestamp)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct selection dead_below(const struct death_block *block, uint64_t timestamp) {
    struct selection dead = block->dead;
    for (size_t i = first_since(block, timestamp); i < block->recent.count; i++)
        selection_remove(&dead, block->recent.items[i].row);
    return dead;
}

static void charge(struct deaths *deaths, size_t bytes) {
    deaths->charged += bytes;
    budget_charge(deaths->budget, bytes);
}

void deaths_release(struct deaths *deaths) {
    VEC_EACH (block, &deaths->blocks) {
        if (*block) VEC_RELEASE(&(*block)->recent);
        free(*block);
    }
    VEC_RELEASE(&deaths->blocks);
    budget_refund(deaths->budget, deaths->charged);
}

static struct death_block *block_for_row(struct deaths *deaths, uint32_t row) {
    while (deaths->blocks.count <= row / BLOCK_ROWS) VEC_PUSH(&deaths->blocks, NULL);
    struct death_block **block = &deaths->blocks.items[row / BLOCK_ROWS];
    if (!*block) {
        *block = xcalloc(1, sizeof **block);
        charge(deaths, sizeof **block);
    }
    return *block;
}

void deaths_add(struct deaths *deaths, struct death death) {
    LOCK_SCOPE(&deaths->lock);
    struct death_block *block = block_for_row(deaths, death.row);
    uint16_t row = death.row % BLOCK_ROWS;
    CHECK(!selection_has(&block->dead, row));
    selection_add(&block->dead, row);
    deaths->all.count++;
    deaths->all.latest = MAX(deaths->all.latest, death.timestamp);
    if (death.timestamp == 0) return;

    size_t capacity = block->recent.capacity, slot = block->recent.count;
    if (death.timestamp < deaths->all.latest) slot = first_since(block, death.timestamp + 1);
    VEC_RESERVE(&block->recent, 1);
    struct recent_death *at = block->recent.items + slot;
    if (block->recent.capacity > capacity)
        charge(deaths, (block->recent.capacity - capacity) * sizeof *at);
    if (slot < block->recent.count) memmove(at + 1, at, (block->recent.count - slot) * sizeof *at);
    *at = (struct recent_death){death.timestamp, row};
    block->recent.count++;
}

bool deaths_has(const struct deaths *deaths, uint32_t row) {
    const struct death_block *block = block_at(deaths, row / BLOCK_ROWS);
    return block && selection_has(&block->dead, row % BLOCK_ROWS);
}

void deaths_forget(struct deaths *deaths, uint64_t below) {
    LOCK_SCOPE(&deaths->lock);
    VEC_EACH (each, &deaths->blocks) {
        struct death_block *block = *each;
        if (!block || block->recent.count == 0 || block->recent.items[0].timestamp >= below)
            continue;
        VEC_ERASE(&block->recent, 0, first_since(block, below));
        if (block->recent.count > 0) continue;
        size_t freed = block->recent.capacity * sizeof(struct recent_death);
        VEC_RELEASE(&block->recent);
        deaths->charged -= freed;
        budget_refund(deaths->budget, freed);
    }
}

struct deaths_summary deaths_summarize(struct deaths *deaths, uint64_t below) {
    LOCK_SCOPE(&deaths->lock);
    if (deaths->all.latest < below) return deaths->all;
    struct deaths_summary summary = {.count = deaths->all.count};
    VEC_EACH (each, &deaths->blocks) {
        const struct death_block *block = *each;
        if (!block) continue;
        size_t end = first_since(block, below);
        summary.count -= (uint32_t)(block->recent.count - end);
        if (end > 0) summary.latest = MAX(summary.latest, block->recent.items[end - 1].timestamp);
    }
    return summary;
}

void deaths_hide_range(struct deaths *deaths, uint64_t snapshot, uint32_t first,
                       struct selection *selection) {
    LOCK_SCOPE(&deaths->lock);
    const struct death_block *block = block_at(deaths, first / BLOCK_ROWS);
    if (!block) return;
    struct selection dead = dead_below(block, snapshot);
    size_t skipped = first % BLOCK_ROWS / 64;
    for (size_t i = skipped; i < SELECTION_WORDS; i++)
        selection->words[i - skipped] &= ~dead.words[i];
}

void dead_rows_release(struct dead_rows *dead) {
    VEC_EACH (block, &dead->blocks) free(*block);
    VEC_RELEASE(&dead->blocks);
}

static const struct selection *remember_block(struct dead_rows *dead, size_t index,
                                              const struct death_block *block) {
    while (dead->blocks.count <= index) VEC_PUSH(&dead->blocks, NULL);
    struct selection rows = dead_below(block, dead->below);
    return dead->blocks.items[index] = xmemdup(&rows, sizeof rows);
}

static bool died_below(const struct deaths *deaths, struct dead_rows *dead, uint32_t row) {
    if (!deaths_has(deaths, row)) return false;
    size_t index = row / BLOCK_ROWS, slot = row % BLOCK_ROWS;
    if (index < dead->blocks.count && dead->blocks.items[index])
        return selection_has(dead->blocks.items[index], slot);
    const struct death_block *block = deaths->blocks.items[index];
    size_t tail = first_since(block, dead->below);
    if (block->recent.count - tail > SHORT_TAIL)
        return selection_has(remember_block(dead, index, block), slot);
    for (size_t i = tail; i < block->recent.count; i++)
        if (block->recent.items[i].row == slot) return false;
    return true;
}

void deaths_hide_listed(struct deaths *deaths, struct dead_rows *dead, const uint32_t *rows,
                        size_t count, struct selection *selection) {
    LOCK_SCOPE(&deaths->lock);
    if (deaths->all.count == 0) return;
    for (size_t i = 0; i < count; i++)
        if (died_below(deaths, dead, rows[i])) selection_remove(selection, i);
}

/* Copies out a block's deaths in the period, so that the lock is held for one block at a time.
 * Returns false when no later block has any. */
static bool list_block(struct deaths *deaths, size_t index, struct period period,
                       struct death out[BLOCK_ROWS], size_t *count) {
    LOCK_SCOPE(&deaths->lock);
    *count = 0;
    if (index >= deaths->blocks.count || deaths->all.latest < period.from) return false;
    const struct death_block *block = deaths->blocks.items[index];
    if (!block) return true;
    uint32_t first_row = (uint32_t)(index * BLOCK_ROWS);
    if (period.from == 0) {
        struct selection forgotten = dead_below(block, 1);
        struct picks picks;
        selection_to_picks(&forgotten, &picks);
        for (size_t i = 0; i < picks.count; i++)
            out[(*count)++] = (struct death){first_row + picks.rows[i], 0};
    }
    size_t end = first_since(block, period.below);
    for (size_t i = first_since(block, period.from); i < end; i++) {
        struct recent_death recent = block->recent.items[i];
        out[(*count)++] = (struct death){first_row + recent.row, recent.timestamp};
    }
    return true;
}

void deaths_visit(struct deaths *deaths, struct period period, death_fn *visit, void *arg) {
    struct death listed[BLOCK_ROWS];
    size_t count;
    for (size_t index = 0; list_block(deaths, index, period, listed, &count); index++)
        for (size_t i = 0; i < count; i++) visit(arg, listed[i]);
}

uint32_t deaths_find_block(struct deaths *deaths, struct period period, uint32_t first,
                           struct selection *rows) {
    LOCK_SCOPE(&deaths->lock);
    if (deaths->all.latest < period.from) return UINT32_MAX;
    for (uint32_t index = first; index < deaths->blocks.count; index++) {
        const struct death_block *block = deaths->blocks.items[index];
        if (!block) continue;
        size_t begin = first_since(block, period.from), end = first_since(block, period.below);
        if (begin >= end) continue;
        *rows = (struct selection){0};
        for (size_t i = begin; i < end; i++) selection_add(rows, block->recent.items[i].row);
        return index;
    }
    return UINT32_MAX;
}

void deaths_encode(struct deaths *deaths, struct period period, struct buffer *out) {
    struct death listed[BLOCK_ROWS];
    size_t count;
    for (size_t index = 0; list_block(deaths, index, period, listed, &count); index++) {
        if (count == 0) continue;
        put_varint(out, index);
        put_varint(out, count);
        for (size_t i = 0; i < count; i++) {
            put_u16le(out, listed[i].row % BLOCK_ROWS);
            put_varint(out, listed[i].timestamp - (i ? listed[i - 1].timestamp : 0));
        }
    }
}

bool deaths_decode(struct deaths *deaths, struct slice bytes, uint32_t row_count) {
    struct reader in = {.rest = bytes};
    while (in.rest.size > 0 && !in.overrun) {
        uint64_t index = read_varint(&in), timestamp = 0;
        if (index > row_count / BLOCK_ROWS) return false;
        for (size_t count = read_count(&in, 3); count > 0; count--) {
            uint64_t row = index * BLOCK_ROWS + read_u16le(&in);
            timestamp += read_varint(&in);
            if (in.overrun || row >= row_count || deaths_has(deaths, (uint32_t)row)) return false;
            deaths_add(deaths, (struct death){(uint32_t)row, timestamp});
        }
    }
    return !in.overrun;
}
