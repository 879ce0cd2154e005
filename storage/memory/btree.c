#include "storage/memory/btree.h"

#include "base/error.h"

enum { FANOUT = 32, MAX_HEIGHT = 8, KEY_SPACE_BYTES = 1024, CACHE_LINE = 64 };

/* A stored key is a u16 size and the bytes. A branch never compares with its first key. */
struct btree_node {
    unsigned count;
    struct btree_node *next; /* Of a leaf. */
    uint64_t heads[FANOUT];
    const uint8_t *keys[FANOUT];
    union slot {
        uint32_t value;
        struct btree_node *child;
    } slots[FANOUT];
};

struct entry {
    uint64_t head;
    const uint8_t *key;
    union slot slot;
};

struct probe {
    uint64_t head;
    struct slice key;
};

/* The branches above a leaf, from the root down, and the child taken in each. Fill it forwards:
 * gcc 12.2 at -O2 dropped the stores of a loop that counted down over two parallel arrays. */
struct path {
    struct turn {
        struct btree_node *branch;
        unsigned slot;
    } turns[MAX_HEIGHT];
};

static struct slice stored_key(const uint8_t *stored) {
    return slice_of(stored + 2, load_u16(stored));
}

static int compare_slot(const struct btree_node *node, unsigned slot, struct probe probe) {
    if (node->heads[slot] != probe.head) return node->heads[slot] < probe.head ? -1 : 1;
    return slice_compare(stored_key(node->keys[slot]), probe.key);
}

/* The first slot from low on whose key is not below the probe. The search among heads has no
 * branch to mispredict; only ties look at the keys. */
static unsigned lower_bound(const struct btree_node *node, unsigned low, struct probe probe,
                            bool *equal) {
    unsigned left = node->count - low;
    for (; left > 1; left -= left / 2)
        low += node->heads[low + left / 2 - 1] < probe.head ? left / 2 : 0;
    low += left && node->heads[low] < probe.head;
    unsigned high = low;
    while (high < node->count && node->heads[high] == probe.head) high++;
    *equal = false;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        int order = slice_compare(stored_key(node->keys[middle]), probe.key);
        if (order == 0) {
            *equal = true;
            return middle;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct btree_node *descend(const struct btree *tree, struct probe probe, struct path *path) {
    struct btree_node *node = tree->root;
    for (struct turn *turn = path->turns; turn < path->turns + tree->height; turn++) {
        bool equal;
        unsigned slot = lower_bound(node, 1, probe, &equal);
        slot -= !equal;
        *turn = (struct turn){node, slot};
        node = node->slots[slot].child;
        /* One wait for memory, in place of one for each step of the search and of the insert. */
        for (size_t at = 0; at < sizeof *node; at += CACHE_LINE)
            __builtin_prefetch((char *)node + at);
    }
    return node;
}

static bool is_past_end(const struct btree *tree, struct probe probe) {
    return tree->count == 0 || compare_slot(tree->last_leaf, tree->last_leaf->count - 1, probe) < 0;
}

uint32_t btree_get(const struct btree *tree, struct slice key) {
    struct probe probe = {key_head(key), key};
    if (is_past_end(tree, probe)) return BTREE_ABSENT;
    struct path path;
    const struct btree_node *leaf = descend(tree, probe, &path);
    bool equal;
    unsigned slot = lower_bound(leaf, 0, probe, &equal);
    return equal ? leaf->slots[slot].value : BTREE_ABSENT;
}

static struct btree_node *node_new(struct btree *tree) {
    struct btree_node *node = arena_alloc(&tree->nodes, sizeof *node);
    node->count = 0;
    node->next = NULL;
    return node;
}

static struct entry entry_new(struct btree *tree, struct probe probe, uint32_t value) {
    CHECK(probe.key.size <= UINT16_MAX);
    size_t size = 2 + probe.key.size;
    if (size > tree->key_space_left) {
        tree->key_space_left = MAX(size, (size_t)KEY_SPACE_BYTES);
        tree->key_space = arena_alloc(&tree->nodes, tree->key_space_left);
    }
    uint8_t *stored = tree->key_space;
    tree->key_space += size;
    tree->key_space_left -= size;
    store_u16(stored, (uint16_t)probe.key.size);
    copy_bytes(stored + 2, probe.key.data, probe.key.size);
    tree->count++;
    return (struct entry){probe.head, stored, {.value = value}};
}

static void move_slots(struct btree_node *to, unsigned to_slot, const struct btree_node *from,
                       unsigned from_slot) {
    size_t count = from->count - from_slot;
    if (count == 0) return;
    memmove(to->heads + to_slot, from->heads + from_slot, count * sizeof to->heads[0]);
    memmove(to->keys + to_slot, from->keys + from_slot, count * sizeof(const uint8_t *));
    memmove(to->slots + to_slot, from->slots + from_slot, count * sizeof to->slots[0]);
}

static void node_insert(struct btree_node *node, unsigned slot, struct entry entry) {
    move_slots(node, slot + 1, node, slot);
    node->heads[slot] = entry.head;
    node->keys[slot] = entry.key;
    node->slots[slot] = entry.slot;
    node->count++;
}

static struct entry entry_for_child(struct btree_node *child) {
    return (struct entry){child->heads[0], child->keys[0], {.child = child}};
}

/* Inserts into a full node, and returns its new right sibling. At the tree's right edge the old
 * node stays full, since keys that come in order would never return to it. */
static struct btree_node *node_split(struct btree *tree, struct btree_node *node, unsigned slot,
                                     struct entry entry, bool at_edge) {
    struct btree_node *right = node_new(tree);
    unsigned kept = at_edge ? FANOUT : FANOUT / 2;
    move_slots(right, 0, node, kept);
    right->count = FANOUT - kept;
    node->count = kept;
    if (slot < kept)
        node_insert(node, slot, entry);
    else
        node_insert(right, slot - kept, entry);
    return right;
}

static void split_upwards(struct btree *tree, struct btree_node *leaf, unsigned slot,
                          struct entry entry, const struct path *path) {
    bool at_edge = leaf == tree->last_leaf && slot == FANOUT;
    struct btree_node *right = node_split(tree, leaf, slot, entry, at_edge);
    right->next = leaf->next;
    leaf->next = right;
    if (leaf == tree->last_leaf) tree->last_leaf = right;

    for (const struct turn *turn = path->turns + tree->height; turn > path->turns;) {
        struct btree_node *branch = (--turn)->branch;
        if (branch->count < FANOUT) {
            node_insert(branch, turn->slot + 1, entry_for_child(right));
            return;
        }
        right = node_split(tree, branch, turn->slot + 1, entry_for_child(right), at_edge);
    }
    CHECK(tree->height < MAX_HEIGHT);
    struct btree_node *root = node_new(tree);
    node_insert(root, 0, entry_for_child(tree->root));
    node_insert(root, 1, entry_for_child(right));
    tree->root = root;
    tree->height++;
}

uint32_t btree_put(struct btree *tree, struct slice key, uint32_t value) {
    struct probe probe = {key_head(key), key};
    if (!tree->root) tree->root = tree->last_leaf = node_new(tree);
    if (tree->last_leaf->count < FANOUT && is_past_end(tree, probe)) {
        node_insert(tree->last_leaf, tree->last_leaf->count, entry_new(tree, probe, value));
        return BTREE_ABSENT;
    }

    struct path path;
    struct btree_node *leaf = descend(tree, probe, &path);
    bool equal;
    unsigned slot = lower_bound(leaf, 0, probe, &equal);
    if (equal) {
        uint32_t replaced = leaf->slots[slot].value;
        leaf->slots[slot].value = value;
        return replaced;
    }
    if (leaf->count < FANOUT)
        node_insert(leaf, slot, entry_new(tree, probe, value));
    else
        split_upwards(tree, leaf, slot, entry_new(tree, probe, value), &path);
    return BTREE_ABSENT;
}

void btree_release(struct btree *tree) {
    arena_release(&tree->nodes);
    *tree = (struct btree){0};
}

struct btree_cursor btree_seek(const struct btree *tree, struct slice lowest) {
    if (!tree->root) return (struct btree_cursor){0};
    struct probe probe = {key_head(lowest), lowest};
    struct path path;
    const struct btree_node *leaf = descend(tree, probe, &path);
    bool equal;
    return (struct btree_cursor){leaf, lower_bound(leaf, 0, probe, &equal)};
}

bool btree_next(struct btree_cursor *cursor, struct slice *key, uint32_t *value) {
    if (cursor->leaf && cursor->slot == cursor->leaf->count)
        *cursor = (struct btree_cursor){cursor->leaf->next, 0};
    if (!cursor->leaf) return false;
    *key = stored_key(cursor->leaf->keys[cursor->slot]);
    *value = cursor->leaf->slots[cursor->slot++].value;
    return true;
}
