/* script_test.c: drives cores by hand from the files in scripts/. Each holds blocks of commands,
 * a line "----", the output that they must give, and an empty line. With --regenerate, the files
 * are rewritten with the output that the commands do give.
 *
 * Replicas are a, b, c and so on; in a list of members, "d?" is a learner. Entries are shown as
 * index/term. Nothing is delivered or synced, and no time passes, until a command says so:
 *
 *     cluster MEMBERS      start these          join N INDEX      a new replica, added at INDEX
 *     deliver NS           their messages       drop NS           lose their messages
 *     sync NS              finish their writes  settle NS         deliver and sync until still
 *     wait MS NS           let their timers run crash NS          lose what was not synced
 *     down N NS, up N NS   tell them about N    stall NS          their logs are stuck
 *     campaign NS          propose N COUNT      members N MEMBERS transfer N HEIR
 *     read N TIMESTAMP     ceiling N TIMESTAMP  trim N INDEX      press N INDEX
 *     install N FROM       status NS            quietly COMMAND   leave out its output
 *     quiesce NS           resume NS            abdicate N        step down at once
 *     clog NS, unclog NS   their disks are full, or no longer
 *     transfer N           to whichever voter is fittest
 *     keep N COUNT         lose all but its first messages
 *     sync N COUNT         finish all but its last writes
 */
#include <glob.h>
#include <stdio.h>

#include "base/arena.h"
#include "raft/core/core.h"
#include "tests/unit/test.h"

#define MAX_NODES 5
#define MAX_LOG 64
#define ENTRIES_PER_MESSAGE 2
#define ENTRIES_PER_WINDOW 4

struct disk {
    struct raft_ballot ballot;
    struct raft_checkpoint checkpoint;
    struct raft_entry log[MAX_LOG]; /* By index. */
    uint64_t last;
};

struct letter {
    struct raft_message message;
    struct raft_entry entries[ENTRIES_PER_MESSAGE];
};

struct node {
    char name;
    uint64_t joined;
    struct raft raft;
    struct disk written, synced;
    size_t writes;
    VEC(struct letter) inbox;
    uint64_t ceiling, deadline_ms;
    /* As last shown. */
    enum raft_role role;
    uint64_t term, commit, confirmed;
};

struct stage {
    struct node nodes[MAX_NODES];
    uint64_t now_ms;
    struct buffer out;
    struct arena arena;
};

static struct id id_of(char name) {
    return (struct id){{(uint8_t)name}};
}

static char name_of(struct id id) {
    return (char)(id.bytes[0] ? id.bytes[0] : '-');
}

static struct node *node_of(struct stage *stage, char name) {
    assert_in_range(name, 'a', 'a' + MAX_NODES - 1);
    return &stage->nodes[name - 'a'];
}

static struct raft_members parse_members(const char *text) {
    struct raft_members members = {0};
    for (; *text; text++)
        if (*text != '?')
            members.items[members.count++] =
                (struct raft_member){.server = id_of(*text), .voter = text[1] != '?'};
    return members;
}

/* Showing */

static void show_entries(struct buffer *out, const struct raft_entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++)
        buffer_format(out, "%s%lu/%lu%s", i ? " " : " [", entries[i].index, entries[i].term,
                      i + 1 == count ? "]" : "");
}

static void show_message(struct buffer *out, char from, const struct raft_message *m) {
    static const char *const kinds[] = {"pre-vote",  "pre-vote reply", "vote",    "vote reply",
                                        "append",    "append reply",   "confirm", "confirm reply",
                                        "take over", "seek",           "resign",  "decline"};
    buffer_format(out, "%c -> %c: %s, term %lu", from, name_of(m->peer), kinds[m->kind], m->term);
    if (m->kind == RAFT_PRE_VOTE || m->kind == RAFT_VOTE)
        buffer_format(out, ", last %lu/%lu", m->index, m->index_term);
    if (m->kind == RAFT_PRE_VOTE_REPLY || m->kind == RAFT_VOTE_REPLY)
        buffer_format(out, m->ok ? ", yes" : ", no");
    if (m->kind == RAFT_APPEND)
        buffer_format(out, ", commit %lu, after %lu/%lu", m->commit, m->index, m->index_term);
    if (m->kind == RAFT_APPEND_REPLY && m->ok) buffer_format(out, ", synced %lu", m->index);
    if (m->kind == RAFT_APPEND_REPLY && !m->ok)
        buffer_format(out, ", refused %lu, try %lu/%lu", m->index, m->hint, m->index_term);
    if (m->kind == RAFT_CONFIRM || m->kind == RAFT_CONFIRM_REPLY)
        buffer_format(out, ", round %lu", m->round);
    if (m->kind == RAFT_CONFIRM) buffer_format(out, ", timestamp %lu", m->timestamp);
    show_entries(out, m->entries, m->count);
    buffer_format(out, "\n");
}

static void show_changes(struct buffer *out, struct node *node) {
    const struct raft *raft = &node->raft;
    if (node->role != raft->role || node->term != raft->ballot.term)
        buffer_format(out, "%c is %s in term %lu\n", node->name, raft_role_name(raft->role),
                      raft->ballot.term);
    if (raft->commit > node->commit)
        buffer_format(out, "%c commits %lu\n", node->name, raft->commit);
    if (raft->leading.confirmed > node->confirmed)
        buffer_format(out, "%c has confirmed round %lu\n", node->name, raft->leading.confirmed);
    node->role = raft->role;
    node->term = raft->ballot.term;
    node->commit = raft->commit;
    node->confirmed = raft->leading.confirmed;
}

static void show_status(struct buffer *out, const struct node *node) {
    const struct raft *raft = &node->raft;
    buffer_format(out, "%c: %s, term %lu, leader %c, log %lu..%lu/%lu, commit %lu, members ",
                  node->name, raft_role_name(raft->role), raft->ballot.term, name_of(raft->leader),
                  raft->tail.base + 1, raft->tail.last, tail_last_term(&raft->tail), raft->commit);
    const struct raft_members *members = raft_members(raft);
    for (size_t i = 0; i < members->count; i++)
        buffer_format(out, "%c%s", name_of(members->items[i].server),
                      members->items[i].voter ? "" : "?");
    buffer_format(out, node->deadline_ms ? ", timer\n" : ", idle\n");
}

/* Driving */

static void write_out(struct stage *stage, struct node *node, const struct raft_output *out) {
    node->writes++;
    node->written.ballot = node->raft.ballot;
    for (size_t i = 0; i < out->entry_count; i++) {
        struct raft_entry entry = out->entries[i];
        assert_true(entry.index < MAX_LOG);
        entry.payload = (struct blob_slice){NULL, arena_copy(&stage->arena, entry.payload.bytes)};
        node->written.log[node->written.last = entry.index] = entry;
    }
    buffer_format(&stage->out, "%c writes", node->name);
    if (out->ballot_changed)
        buffer_format(&stage->out, " term %lu, vote %c", node->raft.ballot.term,
                      name_of(node->raft.ballot.vote));
    show_entries(&stage->out, out->entries, out->entry_count);
    buffer_format(&stage->out, "\n");
}

static void post(struct stage *stage, struct node *node, const struct raft_message *message) {
    show_message(&stage->out, node->name, message);
    struct letter letter = {.message = *message};
    letter.message.peer = id_of(node->name);
    assert_true(message->count <= ENTRIES_PER_MESSAGE);
    for (size_t i = 0; i < message->count; i++)
        letter.entries[i] = node->written.log[message->entries[i].index];
    struct node *to = node_of(stage, name_of(message->peer));
    if (to->name) VEC_PUSH(&to->inbox, letter);
}

static void step(struct stage *stage, struct node *node, struct raft_event event) {
    event.now_ms = stage->now_ms;
    raft_step(&node->raft, &event);
}

static void load(struct stage *stage, struct node *node, struct raft_load range) {
    buffer_format(&stage->out, "%c loads %lu..%lu for %c\n", node->name, range.first, range.last,
                  name_of(range.peer));
    step(stage, node,
         (struct raft_event){.kind = RAFT_LOADED,
                             .peer = range.peer,
                             .term = node->raft.ballot.term,
                             .entries = &node->synced.log[range.first],
                             .count = range.last - range.first + 1});
}

/* Applying and loading take no time here. */
static void work(struct stage *stage, struct node *node) {
    struct raft_output out;
    do {
        raft_collect(&node->raft, stage->now_ms, node->ceiling, &out);
        show_changes(&stage->out, node);
        if (out.write) write_out(stage, node, &out);
        for (size_t i = 0; i < out.message_count; i++) post(stage, node, &out.messages[i]);
        if (out.copy_needed) buffer_format(&stage->out, "%c needs a copy\n", node->name);
        for (size_t i = 0; i < out.load_count; i++) load(stage, node, out.loads[i]);
    } while (out.load_count > 0);
    node->deadline_ms = out.deadline_ms;
    step(stage, node, (struct raft_event){.kind = RAFT_APPLIED, .index = node->raft.commit});
    raft_evict(&node->raft, SIZE_MAX);
}

static void start(struct stage *stage, struct node *node) {
    const struct disk *disk = &node->synced;
    struct raft_config config = {.self = id_of(node->name),
                                 .joined = node->joined,
                                 .seed = (uint64_t)node->name,
                                 .election_ms = 200,
                                 .silence_ms = 2000,
                                 .copy_hold_ms = 10000,
                                 .message_bytes = ENTRIES_PER_MESSAGE * sizeof(struct raft_entry),
                                 .window_bytes = ENTRIES_PER_WINDOW * sizeof(struct raft_entry)};
    struct raft_tail tail;
    tail_init(&tail, disk->checkpoint.index, disk->checkpoint.term, &disk->checkpoint);
    for (uint64_t index = disk->checkpoint.index + 1; index <= disk->last; index++)
        tail_append(&tail, &disk->log[index]);
    raft_release(&node->raft);
    raft_init(&node->raft, &config, disk->ballot, &tail, disk->checkpoint.index, stage->now_ms);
    node->written = *disk;
    node->writes = node->inbox.count = 0;
    node->commit = disk->checkpoint.index;
}

static void create(struct stage *stage, char name, const char *members, uint64_t joined) {
    struct node *node = node_of(stage, name);
    raft_release(&node->raft);
    VEC_RELEASE(&node->inbox);
    *node = (struct node){.name = name, .joined = joined, .ceiling = UINT64_MAX};
    node->synced.checkpoint.members = parse_members(members);
    start(stage, node);
    work(stage, node);
}

static bool deliver(struct stage *stage, struct node *node) {
    size_t count = node->inbox.count;
    VEC_EACH (letter, &node->inbox) {
        letter->message.entries = letter->entries;
        step(stage, node, (struct raft_event){.kind = RAFT_MESSAGE, .message = &letter->message});
        work(stage, node);
    }
    node->inbox.count = 0;
    return count > 0;
}

static bool sync_writes(struct stage *stage, struct node *node, size_t spare) {
    if (node->writes == 0) return false;
    if (spare == 0) node->synced = node->written;
    for (; node->writes > spare; node->writes--)
        step(stage, node, (struct raft_event){.kind = RAFT_PERSISTED});
    work(stage, node);
    return true;
}

static void settle(struct stage *stage, const char *names) {
    for (bool busy = true; busy;) {
        busy = false;
        for (const char *name = names; *name; name++) {
            busy |= deliver(stage, node_of(stage, *name));
            busy |= sync_writes(stage, node_of(stage, *name), 0);
        }
    }
}

static void wait_for(struct stage *stage, uint64_t ms, const char *names) {
    for (; ms > 0; ms--) {
        stage->now_ms++;
        for (const char *name = names; *name; name++) {
            struct node *node = node_of(stage, *name);
            if (!node->deadline_ms || node->deadline_ms > stage->now_ms) continue;
            step(stage, node, (struct raft_event){.kind = RAFT_TIMER});
            work(stage, node);
        }
    }
}

static void install(struct stage *stage, struct node *node, const struct raft *source) {
    node->synced.checkpoint = (struct raft_checkpoint){
        source->applied, tail_term(&source->tail, source->applied), *raft_members(source)};
    node->synced.last = source->applied;
    start(stage, node);
}

/* Commands */

static bool is(const char *word, const char *text) {
    return strcmp(word, text) == 0;
}

static struct error *command_node(struct stage *stage, struct node *node, const char *verb,
                                  const char *word) {
    struct raft *raft = &node->raft;
    uint64_t number = strtoull(word, NULL, 10);
    if (is(verb, "deliver")) {
        deliver(stage, node);
    } else if (is(verb, "sync")) {
        sync_writes(stage, node, number);
    } else if (is(verb, "drop")) {
        node->inbox.count = 0;
    } else if (is(verb, "keep")) {
        node->inbox.count = MIN(node->inbox.count, number);
    } else if (is(verb, "crash")) {
        start(stage, node);
    } else if (is(verb, "status")) {
        show_status(&stage->out, node);
    } else if (is(verb, "down") || is(verb, "up")) {
        enum raft_event_kind kind = is(verb, "up") ? RAFT_PEER_UP : RAFT_PEER_DOWN;
        step(stage, node, (struct raft_event){.kind = kind, .peer = id_of(word[0])});
    } else if (is(verb, "stall") || is(verb, "campaign")) {
        step(stage, node,
             (struct raft_event){.kind = is(verb, "stall") ? RAFT_LOG_STALLED : RAFT_CAMPAIGN});
    } else if (is(verb, "quiesce") || is(verb, "resume")) {
        step(stage, node,
             (struct raft_event){.kind = is(verb, "quiesce") ? RAFT_QUIESCE : RAFT_RESUME});
    } else if (is(verb, "clog") || is(verb, "unclog")) {
        step(stage, node,
             (struct raft_event){.kind = is(verb, "clog") ? RAFT_CLOGGED : RAFT_UNCLOGGED});
    } else if (is(verb, "abdicate")) {
        return raft_step_down(raft, stage->now_ms);
    } else if (is(verb, "read")) {
        step(stage, node, (struct raft_event){.kind = RAFT_READ, .timestamp = number});
    } else if (is(verb, "ceiling")) {
        node->ceiling = number;
    } else if (is(verb, "trim") || is(verb, "press")) {
        raft_trim(raft, number, is(verb, "press") ? RAFT_KEEP_FOR_LIVE : RAFT_KEEP_FOR_ALL,
                  stage->now_ms);
        buffer_format(&stage->out, "%c keeps its log from %lu\n", node->name, raft->tail.base + 1);
    } else if (is(verb, "install")) {
        install(stage, node, &node_of(stage, word[0])->raft);
    } else if (is(verb, "propose")) {
        for (; number > 0; number--) TRY(raft_propose(raft, (struct blob_slice){0}));
    } else if (is(verb, "members")) {
        struct raft_members members = parse_members(word);
        return raft_change_members(raft, &members);
    } else if (is(verb, "transfer")) {
        return raft_transfer(raft, id_of(word[0]), stage->now_ms);
    } else {
        FAIL("unknown command \"%s\"", verb);
    }
    return NULL;
}

static void command_nodes(struct stage *stage, const char *names, const char *verb,
                          const char *word) {
    for (; *names; names++) {
        struct node *node = node_of(stage, *names);
        struct error *err = command_node(stage, node, verb, word);
        if (err) buffer_format(&stage->out, "%c refuses: %s\n", node->name, err->text);
        error_free(err);
        work(stage, node);
    }
}

static void command(struct stage *stage, const char *line) {
    bool quietly = strncmp(line, "quietly ", 8) == 0;
    size_t shown = stage->out.size;
    char verb[16] = "", first[16] = "", second[16] = "";
    assert_true(sscanf(line + (quietly ? 8 : 0), "%15s %15s %15s", verb, first, second) >= 2);
    if (is(verb, "cluster") || is(verb, "join")) {
        for (const char *name = first; *name; name++)
            if (*name != '?')
                create(stage, *name, is(verb, "join") ? "" : first, strtoull(second, NULL, 10));
    } else if (is(verb, "settle")) {
        settle(stage, first);
    } else if (is(verb, "wait")) {
        wait_for(stage, strtoull(first, NULL, 10), second);
    } else if (is(verb, "down") || is(verb, "up")) {
        command_nodes(stage, second, verb, first);
    } else {
        command_nodes(stage, first, verb, second);
    }
    if (quietly) stage->out.size = shown;
}

/* Files */

/* Copies a script, with the output that its commands give in place of the one that it expects. */
static void replay(FILE *file, struct buffer *given, struct buffer *got) {
    struct stage *stage AUTO_FREE = xcalloc(1, sizeof *stage);
    stage->now_ms = 1;
    bool in_output = false;
    for (char line[256]; fgets(line, sizeof line, file);) {
        put_bytes(given, slice_of_text(line));
        in_output &= line[0] != '\n';
        if (in_output) continue;
        put_bytes(got, slice_of_text(line));
        in_output = is(line, "----\n");
        if (in_output) {
            put_bytes(got, buffer_slice(&stage->out));
            stage->out.size = 0;
        } else if (line[0] != '#' && line[0] != '\n') {
            command(stage, line);
        }
    }
    for (size_t i = 0; i < MAX_NODES; i++) {
        raft_release(&stage->nodes[i].raft);
        VEC_RELEASE(&stage->nodes[i].inbox);
    }
    buffer_release(&stage->out);
    arena_release(&stage->arena);
}

static void run_script(const char *path, bool regenerate) {
    struct buffer given CLEANUP(buffer_release) = {0}, got CLEANUP(buffer_release) = {0};
    FILE *file = fopen(path, "r");
    if (!file) FAIL("could not read %s", path);
    replay(file, &given, &got);
    fclose(file);
    if (slice_equal(buffer_slice(&given), buffer_slice(&got))) return;
    if (!regenerate) FAIL("%s gives other output; run with --regenerate and read the diff", path);
    file = fopen(path, "w");
    if (!file) FAIL("could not write %s", path);
    assert_int_equal(fwrite(got.data, 1, got.size, file), got.size);
    assert_int_equal(fclose(file), 0);
}

static void test_scripts(void **state) {
    glob_t paths;
    assert_int_equal(glob("scripts/*.txt", 0, NULL, &paths), 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) run_script(paths.gl_pathv[i], *(bool *)*state);
    globfree(&paths);
}

int main(int argc, char **argv) {
    bool regenerate = argc > 1 && is(argv[1], "--regenerate");
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(test_scripts, &regenerate)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
