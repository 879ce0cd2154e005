/* btree.h: an ordered map from byte strings to 32-bit values. Keys are never removed, and all
 * memory goes at once. Zero is an empty tree.
 *
 *                         [ · | m · | t · ]                 branch: the first key of each child
 *                          /     |      \
 *              [ a c f ] -> [ m p ] -> [ t x ]              leaves, chained
 *
 * Beside each key's address a node keeps its first eight bytes as a number, and a leaf the next
 * four too, so most comparisons stay inside the node. Keys that arrive in order cost one comparison
 * and leave full nodes.
 *
 * Threads: any number of readers, or one writer. */
#pragma once

#include "base/arena.h"
#include "storage/key_order.h"

#define BTREE_ABSENT UINT32_MAX

struct btree {
    struct btree_node *root, *last_leaf;
    unsigned height; /* Levels of branches. */
    size_t count;
    struct arena nodes;
    uint8_t *key_space; /* Keys are packed into pieces of the arena. */
    size_t key_space_left;
};

/* Copies the key, of at most UINT16_MAX bytes. Returns the value replaced, or BTREE_ABSENT. */
uint32_t btree_put(struct btree *tree, struct slice key, uint32_t value);
uint32_t btree_get(const struct btree *tree, struct slice key);
/* The same two for keys that are distinct and ascend. Their values count up from first. */
void btree_put_sorted(struct btree *tree, const struct slice *keys, size_t count, uint32_t first,
                      uint32_t *replaced);
void btree_get_sorted(const struct btree *tree, const struct slice *keys, size_t count,
                      uint32_t *values);
void btree_release(struct btree *tree);

static inline size_t btree_footprint(const struct btree *tree) {
    return tree->nodes.footprint;
}

/* A put spoils a cursor, but the keys that it gave last as long as the tree. */
struct btree_cursor {
    const struct btree_node *leaf;
    unsigned slot;
};

struct btree_cursor btree_seek(const struct btree *tree, struct slice lowest);
MUST_USE bool btree_next(struct btree_cursor *cursor, struct slice *key, uint32_t *value);
