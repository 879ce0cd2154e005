/* invariants.c: Raft's invariants, checked on every group of every server, the catalog's too. A
 * core is looked at each time that its work is collected, which is before any of it has an effect.
 *
 *  1. A term has one leader.
 *  2. Log matching: entries of one index and term are the same, and follow the same term.
 *  3. Leader completeness: a leader holds all that earlier terms committed.
 *  4. State machine safety: at an index, only one entry is ever committed or applied.
 *  5. A member votes once in a term, however often it restarts.
 *  6. A member's term never falls below one that it has spoken in, nor its commit index while it is
 *     open, and it keeps the entries that it has acknowledged until a later term replaces them.
 *  7. A leader confirms a read only if no later term had committed anything when the read began. */
#include <inttypes.h>

#include "base/checksum.h"
#include "raft/host/internal.h"
#include "tests/simulation/probes.h"

WRAP(raft_init);
WRAP(raft_release);
WRAP(raft_collect);
WRAP(raft_group_applied);
WRAP(raft_group_read);

struct member {
    struct id server;
    uint64_t joined;
};

/* What a member has told others, and so must remember. */
struct promises {
    uint64_t term;
    struct id vote;
    uint64_t acknowledged; /* An index, to the leader of that term. */
    uint64_t commit;       /* Since it was opened. */
};

struct written {
    uint64_t digest, previous_term, timestamp;
};

struct committed {
    uint64_t term, by_term; /* The entry's, and that of the first replica to know. */
};

struct chronicle {
    struct map leaders;              /* struct member, by term. */
    struct map entries;              /* struct written, by index and term. */
    struct map members;              /* struct promises, by struct member. */
    VEC(struct committed) committed; /* From index 1. */
};

static struct {
    struct run *run;
    struct map groups; /* struct chronicle, by id. */
    struct arena arena;
} all;

void invariants_attach(struct run *run) {
    all.run = run;
}

void invariants_detach(void) {
    MAP_EACH (entry, &all.groups) {
        struct chronicle *chronicle = entry->value;
        map_release(&chronicle->leaders);
        map_release(&chronicle->entries);
        map_release(&chronicle->members);
        VEC_RELEASE(&chronicle->committed);
    }
    map_release(&all.groups);
    arena_release(&all.arena);
    memset(&all, 0, sizeof all);
}

/* A new one is zero. */
static void *record_in(struct map *map, const void *key, size_t key_size, size_t size) {
    void *record = map_get(map, slice_of(key, key_size));
    if (record) return record;
    record = memset(arena_alloc(&all.arena, size), 0, size);
    map_put(map, slice_of(key, key_size), record);
    return record;
}

#define RECORD_IN(map, key, type) ((type *)record_in(map, &(key), sizeof(key), sizeof(type)))

static struct raft_group *group_of(struct raft *core) {
    return CONTAINER_OF(core, struct raft_group, core);
}

static struct chronicle *chronicle_of(const struct raft_group *group) {
    return RECORD_IN(&all.groups, group->replica.group, struct chronicle);
}

static struct member member_of(const struct raft_group *group) {
    return (struct member){group->core.config.self, group->core.config.joined};
}

static struct promises *promises_of(struct chronicle *chronicle, const struct raft_group *group) {
    struct member member = member_of(group);
    return RECORD_IN(&chronicle->members, member, struct promises);
}

static void require(bool holds, const struct raft_group *group, const char *breach, uint64_t at) {
    if (holds) return;
    run_fail(all.run, "%s %s %" PRIu64 " of group %s",
             cluster_node_of(all.run, group->shard->env)->address.host, breach, at,
             id_format(group->replica.group).text);
}

static void check_entry(struct chronicle *chronicle, const struct raft_group *group,
                        const struct raft_entry *entry) {
    const struct raft_tail *tail = &group->core.tail;
    uint64_t key[] = {entry->index, entry->term};
    struct written *first = RECORD_IN(&chronicle->entries, key, struct written);
    uint64_t digest = checksum_seeded(entry->payload.bytes, entry->kind);
    bool has_previous = entry->index > tail->base;
    uint64_t previous = has_previous ? tail_term(tail, entry->index - 1) : first->previous_term;
    if (!first->digest) *first = (struct written){digest, previous, 0};
    if (!first->timestamp) first->timestamp = entry->timestamp; /* A leader's has none yet. */
    require(first->digest == digest && first->previous_term == previous &&
                first->timestamp == entry->timestamp,
            group, "breaks log matching at entry", entry->index);
}

static void check_commits(struct chronicle *chronicle, const struct raft_group *group,
                          struct promises *promises) {
    const struct raft *core = &group->core;
    require(core->commit >= promises->commit, group, "takes back the commit of entry",
            promises->commit);
    for (uint64_t index = MAX(promises->commit + 1, core->tail.base); index <= core->commit;
         index++) {
        uint64_t term = tail_term(&core->tail, index);
        if (index == chronicle->committed.count + 1)
            VEC_PUSH(&chronicle->committed, (struct committed){term, core->ballot.term});
        require(index <= chronicle->committed.count &&
                    chronicle->committed.items[index - 1].term == term,
                group, "commits another entry at index", index);
    }
    promises->commit = core->commit;
}

static void check_leader(struct chronicle *chronicle, const struct raft_group *group) {
    const struct raft *core = &group->core;
    struct member self = member_of(group);
    struct member *leader = RECORD_IN(&chronicle->leaders, core->ballot.term, struct member);
    if (!id_is_zero(leader->server)) {
        require(id_equal(leader->server, self.server) && leader->joined == self.joined, group,
                "is a second leader in term", core->ballot.term);
        return;
    }
    *leader = self;
    all.run->coverage->elections++;
    size_t index = chronicle->committed.count;
    while (index > 0 && chronicle->committed.items[index - 1].by_term >= core->ballot.term) index--;
    require(index <= core->tail.base ||
                (index <= core->tail.last &&
                 tail_term(&core->tail, index) == chronicle->committed.items[index - 1].term),
            group, "leads without the committed entry", index);
}

static void note_message(const struct raft_group *group, struct promises *promises,
                         const struct raft_message *message) {
    enum raft_message_kind kind = message->kind;
    bool asks = kind == RAFT_VOTE, grants = kind == RAFT_VOTE_REPLY && message->ok;
    bool acknowledges = kind == RAFT_APPEND_REPLY && message->ok;
    if (!(asks || grants || acknowledges) || message->term < promises->term) return;
    if (message->term > promises->term)
        *promises = (struct promises){.term = message->term, .commit = promises->commit};
    if (acknowledges) {
        promises->acknowledged = MAX(promises->acknowledged, message->index);
        return;
    }
    struct id vote = asks ? group->core.config.self : message->peer;
    require(id_is_zero(promises->vote) || id_equal(promises->vote, vote), group,
            "votes twice in term", message->term);
    promises->vote = vote;
}

static void check_promises(const struct raft_group *group, const struct promises *promises) {
    const struct raft *core = &group->core;
    require(core->ballot.term >= promises->term, group, "has forgotten term", promises->term);
    if (core->ballot.term > promises->term) return;
    require(id_is_zero(promises->vote) || id_equal(promises->vote, core->ballot.vote), group,
            "has forgotten its vote in term", promises->term);
    require(core->tail.last >= promises->acknowledged, group,
            "has forgotten that it acknowledged entry", promises->acknowledged);
}

void __wrap_raft_collect(struct raft *core, uint64_t now_ms, uint64_t ceiling,
                         struct raft_output *out) {
    __real_raft_collect(core, now_ms, ceiling, out);
    const struct raft_group *group = group_of(core);
    struct chronicle *chronicle = chronicle_of(group);
    struct promises *promises = promises_of(chronicle, group);
    if (core->role == RAFT_LEADER) check_leader(chronicle, group);
    for (size_t i = 0; i < out->entry_count; i++) check_entry(chronicle, group, &out->entries[i]);
    check_commits(chronicle, group, promises);
    for (size_t i = 0; i < out->message_count; i++)
        note_message(group, promises, &out->messages[i]);
    check_promises(group, promises);
}

void __wrap_raft_group_applied(struct raft_group *group) {
    struct chronicle *chronicle = chronicle_of(group);
    VEC_EACH (entry, &group->run) {
        require(entry->index <= chronicle->committed.count &&
                    chronicle->committed.items[entry->index - 1].term == entry->term,
                group, "applies an entry that was not committed at index", entry->index);
        check_entry(chronicle, group, entry);
    }
    __real_raft_group_applied(group);
}

/* Reads */

struct read {
    struct raft_group *group;
    uint64_t commit; /* Anyone's, when it began. */
    done_fn *done;
    void *arg;
};

static void end_read(void *arg, struct error *err) {
    struct read read = *(struct read *)arg;
    free(arg);
    if (!err)
        require(read.group->core.commit >= read.commit, read.group,
                "confirms a read without knowing of the committed entry", read.commit);
    read.done(read.arg, err);
}

void __wrap_raft_group_read(struct raft_group *group, uint64_t *timestamp, uint64_t deadline_ms,
                            done_fn *done, void *arg) {
    if (!timestamp || *timestamp == RAFT_READ_NOW) {
        arg = NEW(struct read, group, chronicle_of(group)->committed.count, done, arg);
        done = end_read;
    }
    __real_raft_group_read(group, timestamp, deadline_ms, done, arg);
}

/* Each node's open groups, for the audit. */

void __wrap_raft_init(struct raft *core, const struct raft_config *config,
                      struct raft_ballot ballot, const struct raft_tail *tail, uint64_t applied,
                      uint64_t now_ms) {
    __real_raft_init(core, config, ballot, tail, applied, now_ms);
    struct raft_group *group = group_of(core);
    promises_of(chronicle_of(group), group)->commit = 0;
    struct node *node = cluster_node_of(all.run, group->shard->env);
    if (node) map_put(&node->groups, id_slice(&group->replica.group), group);
}

void __wrap_raft_release(struct raft *core) {
    struct raft_group *group = group_of(core);
    struct node *node = cluster_node_of(all.run, group->shard->env);
    if (node) map_remove(&node->groups, id_slice(&group->replica.group));
    __real_raft_release(core);
}
