#include "storage/memory/btree.h"

#include "base/error.h"

enum { FANOUT = 32, MAX_HEIGHT = 8, KEY_SPACE_BYTES = 1024, CACHE_LINE = 64 };
enum { GROUP_KEYS = 16 }; /* So many descend together, and share each wait for memory. */

/* A stored key is a u16 size and the bytes. A branch never compares with its first key. */
struct btree_node {
    unsigned count;
    struct btree_node *next; /* Of a leaf. */
    uint64_t heads[FANOUT];
    union slot {
        struct {
            uint32_t value, neck;
        };
        struct btree_node *child;
    } slots[FANOUT];
    const uint8_t *keys[FANOUT];
};

enum level { LEAF, BRANCH };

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

static struct probe probe_of(struct slice key) {
    return (struct probe){key_head(key), key};
}

static struct slice stored_key(const uint8_t *stored) {
    return slice_of(stored + 2, load_u16(stored));
}

static int compare_slot(const struct btree_node *node, unsigned slot, struct probe probe) {
    if (node->heads[slot] != probe.head) return node->heads[slot] < probe.head ? -1 : 1;
    return key_order(stored_key(node->keys[slot]), probe.key);
}

/* The four bytes after a key's head, likewise padded. */
static inline uint32_t key_neck(struct slice key) {
    if (key.size >= 12) return __builtin_bswap32(load_u32(key.data + 8));
    uint32_t neck = 0;
    for (size_t i = 8; i < key.size; i++) neck |= (uint32_t)key.data[i] << (88 - 8 * i);
    return neck;
}

/* The first slot whose key is not below the probe. The search among heads has no branch to
 * mispredict; only ties look at the keys. */
static inline unsigned lower_bound(const struct btree_node *node, enum level level,
                                   struct probe probe, bool *equal) {
    unsigned low = level == BRANCH, left = node->count - low;
    for (; left > 1; left -= left / 2)
        low += node->heads[low + left / 2 - 1] < probe.head ? left / 2 : 0;
    low += left && node->heads[low] < probe.head;
    unsigned high = low;
    while (high < node->count && node->heads[high] == probe.head) high++;
    if (level == LEAF && low < high) {
        uint32_t neck = key_neck(probe.key);
        while (low < high && node->slots[low].neck < neck) low++;
        while (low < high && node->slots[high - 1].neck > neck) high--;
    }
    *equal = false;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        int order = key_order(stored_key(node->keys[middle]), probe.key);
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

/* A search seldom needs the addresses of the keys, but an insert moves them. */
static inline void prefetch_node(const struct btree_node *node, bool to_insert) {
    size_t size = to_insert ? sizeof *node : offsetof(struct btree_node, keys);
    for (size_t at = 0; at < size; at += CACHE_LINE) __builtin_prefetch((const char *)node + at);
}

static unsigned child_slot(const struct btree_node *branch, struct probe probe) {
    bool equal;
    unsigned slot = lower_bound(branch, BRANCH, probe, &equal);
    return slot - !equal;
}

static struct btree_node *descend(const struct btree *tree, struct probe probe, struct path *path) {
    struct btree_node *node = tree->root;
    for (struct turn *turn = path->turns; turn < path->turns + tree->height; turn++) {
        *turn = (struct turn){node, child_slot(node, probe)};
        node = node->slots[turn->slot].child;
        /* One wait for memory, in place of one for each step of the search and of the insert. */
        prefetch_node(node, true);
    }
    return node;
}

static bool is_past_end(const struct btree *tree, struct probe probe) {
    return tree->count == 0 || compare_slot(tree->last_leaf, tree->last_leaf->count - 1, probe) < 0;
}

static uint32_t leaf_get(const struct btree_node *leaf, struct probe probe) {
    bool equal;
    unsigned slot = lower_bound(leaf, LEAF, probe, &equal);
    return equal ? leaf->slots[slot].value : BTREE_ABSENT;
}

uint32_t btree_get(const struct btree *tree, struct slice key) {
    struct probe probe = probe_of(key);
    if (is_past_end(tree, probe)) return BTREE_ABSENT;
    struct path path;
    return leaf_get(descend(tree, probe, &path), probe);
}

/* How many of the ascending keys are not past the end. */
static size_t count_inside(const struct btree *tree, const struct slice *keys, size_t count) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (is_past_end(tree, probe_of(keys[middle])))
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void find_leaves(const struct btree *tree, const struct slice *keys, size_t count,
                        bool to_insert, struct btree_node *leaves[GROUP_KEYS]) {
    for (size_t i = 0; i < count; i++) leaves[i] = tree->root;
    for (unsigned level = 0; level < tree->height; level++) {
        for (size_t i = 0; i < count; i++) {
            leaves[i] = leaves[i]->slots[child_slot(leaves[i], probe_of(keys[i]))].child;
            if (i == 0 || leaves[i] != leaves[i - 1])
                prefetch_node(leaves[i], to_insert && level + 1 == tree->height);
        }
    }
}

void btree_get_sorted(const struct btree *tree, const struct slice *keys, size_t count,
                      uint32_t *values) {
    size_t inside = count_inside(tree, keys, count);
    for (size_t done = 0; done < inside; done += GROUP_KEYS) {
        struct btree_node *leaves[GROUP_KEYS];
        size_t group = MIN(inside - done, (size_t)GROUP_KEYS);
        find_leaves(tree, keys + done, group, false, leaves);
        for (size_t i = 0; i < group; i++)
            values[done + i] = leaf_get(leaves[i], probe_of(keys[done + i]));
    }
    for (size_t i = inside; i < count; i++) values[i] = BTREE_ABSENT;
}

static struct btree_node *node_new(struct btree *tree) {
    struct btree_node *node = arena_alloc(&tree->nodes, sizeof *node);
    node->count = 0;
    node->next = NULL;
    return node;
}

static inline struct entry entry_new(struct btree *tree, struct probe probe, uint32_t value) {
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
    return (struct entry){probe.head, stored, {.value = value, .neck = key_neck(probe.key)}};
}

static void move_slots(struct btree_node *to, unsigned to_slot, const struct btree_node *from,
                       unsigned from_slot) {
    size_t count = from->count - from_slot;
    if (count == 0) return;
    memmove(to->heads + to_slot, from->heads + from_slot, count * sizeof to->heads[0]);
    memmove(to->keys + to_slot, from->keys + from_slot, count * sizeof(const uint8_t *));
    memmove(to->slots + to_slot, from->slots + from_slot, count * sizeof to->slots[0]);
}

static inline void node_insert(struct btree_node *node, unsigned slot, struct entry entry) {
    if (slot < node->count) move_slots(node, slot + 1, node, slot);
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
    struct probe probe = probe_of(key);
    if (!tree->root) tree->root = tree->last_leaf = node_new(tree);
    if (tree->last_leaf->count < FANOUT && is_past_end(tree, probe)) {
        node_insert(tree->last_leaf, tree->last_leaf->count, entry_new(tree, probe, value));
        return BTREE_ABSENT;
    }

    struct path path;
    struct btree_node *leaf = descend(tree, probe, &path);
    bool equal;
    unsigned slot = lower_bound(leaf, LEAF, probe, &equal);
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

/* What btree_put does, in the key's leaf. False if that has to be split. */
static bool leaf_put(struct btree *tree, struct btree_node *leaf, struct probe probe,
                     uint32_t value, uint32_t *replaced) {
    bool equal;
    unsigned slot = lower_bound(leaf, LEAF, probe, &equal);
    *replaced = equal ? leaf->slots[slot].value : BTREE_ABSENT;
    if (equal)
        leaf->slots[slot].value = value;
    else if (leaf->count < FANOUT)
        node_insert(leaf, slot, entry_new(tree, probe, value));
    else
        return false;
    return true;
}

static void put_group(struct btree *tree, const struct slice *keys, size_t count, uint32_t first,
                      uint32_t *replaced) {
    struct btree_node *leaves[GROUP_KEYS], *split = NULL; /* Its later keys may have moved. */
    find_leaves(tree, keys, count, true, leaves);
    for (uint32_t i = 0; i < count; i++) {
        if (leaves[i] != split &&
            leaf_put(tree, leaves[i], probe_of(keys[i]), first + i, &replaced[i]))
            continue;
        replaced[i] = btree_put(tree, keys[i], first + i);
        split = leaves[i];
    }
}

void btree_put_sorted(struct btree *tree, const struct slice *keys, size_t count, uint32_t first,
                      uint32_t *replaced) {
    size_t inside = count_inside(tree, keys, count);
    for (uint32_t done = 0; done < inside; done += GROUP_KEYS)
        put_group(tree, keys + done, MIN(inside - done, (size_t)GROUP_KEYS), first + done,
                  replaced + done);
    for (uint32_t i = (uint32_t)inside; i < count; i++) {
        struct btree_node *leaf = tree->last_leaf;
        replaced[i] = BTREE_ABSENT;
        if (tree->count > 0 && leaf->count < FANOUT)
            node_insert(leaf, leaf->count, entry_new(tree, probe_of(keys[i]), first + i));
        else
            btree_put(tree, keys[i], first + i);
    }
}

void btree_release(struct btree *tree) {
    arena_release(&tree->nodes);
    *tree = (struct btree){0};
}

struct btree_cursor btree_seek(const struct btree *tree, struct slice lowest) {
    if (!tree->root) return (struct btree_cursor){0};
    struct probe probe = probe_of(lowest);
    struct path path;
    const struct btree_node *leaf = descend(tree, probe, &path);
    bool equal;
    return (struct btree_cursor){leaf, lower_bound(leaf, LEAF, probe, &equal)};
}

bool btree_next(struct btree_cursor *cursor, struct slice *key, uint32_t *value) {
    if (cursor->leaf && cursor->slot == cursor->leaf->count)
        *cursor = (struct btree_cursor){cursor->leaf->next, 0};
    if (!cursor->leaf) return false;
    *key = stored_key(cursor->leaf->keys[cursor->slot]);
    *value = cursor->leaf->slots[cursor->slot++].value;
    return true;
}
