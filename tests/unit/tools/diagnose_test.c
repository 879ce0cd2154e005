/* Each case of scripts/diagnose.txt describes a cluster in lines of these forms:
 *
 *     master NAME [WORD...]       without any, m1 is the only one
 *     server NAME [WORD...]       any other that a tablet names is sound
 *     tablets COUNT TABLE SERVER[/WORD...]... [WORD...]    the first server leads
 *     consumer NAME SECONDS       so far behind, where an hour is held
 *     xact ID STATE               a commit that is stuck
 */
#include "master/check/diagnose.h"

#include "base/checksum.h"
#include "tests/unit/tools/rig.h"

static struct id id_of(const char *name) {
    uint64_t halves[] = {checksum(slice_of_text(name)), 1};
    struct id id;
    memcpy(id.bytes, halves, sizeof id.bytes);
    return id;
}

/* The value of "key=value", "" for a bare key, and NULL for any other word. */
static const char *value_of(const char *word, const char *key) {
    size_t size = strlen(key);
    if (strncmp(word, key, size) != 0 || (word[size] && word[size] != '=')) return NULL;
    return word + size + (word[size] == '=');
}

static int64_t number_in(const char *word) {
    return strtoll(strchr(word, '=') + 1, NULL, 10);
}

static void read_master(struct view *view, const char *name, char *words) {
    struct view_master master = {.address = name,
                                 .id = id_of(name),
                                 .member = true,
                                 .contact = {.answers = true, .has_clock = true},
                                 .cluster = id_of("ours"),
                                 .leader = id_of("m1"),
                                 .running = true};
    for (char *word; (word = strsep(&words, " "));) {
        if (value_of(word, "down"))
            master =
                (struct view_master){name, .member = master.member, .contact.trouble = "refused"};
        else if (value_of(word, "outsider"))
            master.member = false;
        else if (value_of(word, "foreign"))
            master.cluster = id_of("theirs");
        else if (value_of(word, "empty"))
            master.running = false;
        else if (value_of(word, "astray"))
            master.leader = (struct id){{0}};
        else if (value_of(word, "outdated"))
            master.members = 1;
        else
            FAIL("a master cannot be %s", word);
    }
    VEC_PUSH(&view->masters, master);
}

static struct view_server *server_named(struct view *view, const char *name) {
    struct view_server *server = view_server_of(view, id_of(name));
    if (!server->address[0])
        *server = (struct view_server){server->id,
                                       arena_text(&view->arena, slice_of_text(name)),
                                       "",
                                       .live = true,
                                       .has_room = true,
                                       .grace_left_ms = 300000,
                                       .contact = {.answers = true, .has_clock = true}};
    return server;
}

static void add_bad_disk(struct view *view, struct view_server *server,
                         enum view_disk_state state) {
    static const char *const troubles[] = {
        [VIEW_DISK_FULL] = "the disk of /data is full: no space left",
        [VIEW_DISK_HUNG] = "",
        [VIEW_DISK_FAILED] = "I/O error",
    };
    server->bad_disks = ARENA_NEW(&view->arena, struct view_disk, 1);
    server->bad_disks[0] =
        (struct view_disk){"/data", troubles[state], state, state == VIEW_DISK_HUNG};
    server->bad_disk_count = 1;
    server->has_room = false;
}

static void read_server(struct view *view, const char *name, char *words) {
    struct view_server *server = server_named(view, name);
    for (char *word; (word = strsep(&words, " "));) {
        if (value_of(word, "silent") || value_of(word, "unheard")) {
            server->live = false;
            server->silent_ms = (uint64_t)number_in(word) * 1000;
            server->grace_left_ms -= MIN(server->silent_ms, server->grace_left_ms);
        }
        if (value_of(word, "silent") || value_of(word, "unreachable"))
            server->contact = (struct contact){.trouble = "refused"};
        if (value_of(word, "rack")) server->rack = value_of(word, "rack");
        if (value_of(word, "clock")) server->contact.clock_ms = number_in(word);
        if (value_of(word, "maintenance")) server->mode = VIEW_MAINTENANCE;
        if (value_of(word, "decommissioned")) server->mode = VIEW_DECOMMISSIONED;
        if (value_of(word, "awaited")) server->awaited_by = value_of(word, "awaited");
        if (value_of(word, "replaced")) server->replaced = true;
        for (enum view_disk_state state = VIEW_DISK_FULL; state <= VIEW_DISK_FAILED; state++)
            if (value_of(word, disk_state_name(state))) add_bad_disk(view, server, state);
    }
}

static struct view_replica read_replica(struct view *view, char *words) {
    struct view_replica replica = {.server = server_named(view, strsep(&words, "/"))};
    for (char *word; (word = strsep(&words, "/"));) {
        replica.learner |= value_of(word, "learner") != NULL;
        replica.lagging |= value_of(word, "lagging") != NULL;
        replica.stalled |= value_of(word, "stalled") != NULL;
        if (value_of(word, "missing")) replica.state = VIEW_MISSING;
        if (value_of(word, "starting") || value_of(word, "copying")) replica.state = VIEW_STARTING;
        if (value_of(word, "copying")) replica.copy_bytes = 4 * (replica.copied_bytes = 100 * MIB);
        if (value_of(word, "failed")) {
            replica.state = VIEW_FAILED;
            replica.failure = "block 7 of \033[1m is damaged";
        }
        if (value_of(word, "sum")) {
            replica.summed = true;
            replica.checksum = (uint64_t)number_in(word);
            replica.summed_rows = 10;
        }
    }
    return replica;
}

static void add_tablet(struct view *view, struct view_tablet tablet) {
    tablet.id = id_of(arena_format(&view->arena, "%zu", view->tablets.count));
    for (size_t i = 0; i < tablet.replica_count; i++) tablet.replicas[i].server->replicas++;
    VEC_PUSH(&view->tablets, tablet);
}

static void read_tablets(struct view *view, const char *count, char *words) {
    struct view_tablet tablet = {.table = strsep(&words, " "), .replication = 3, .version = 1};
    bool led = true;
    for (char *word; (word = strsep(&words, " "));) {
        if (value_of(word, "leaderless"))
            led = false;
        else if (value_of(word, "unconfirmed"))
            tablet.refusal = "no majority answered";
        else if (value_of(word, "unsummed"))
            tablet.unsummed = "timed out";
        else if (value_of(word, "dropped"))
            tablet.is_dropped = true;
        else if (value_of(word, "altering"))
            tablet.awaited_version = 2;
        else if (value_of(word, "wants"))
            tablet.replication = (size_t)number_in(word);
        else
            tablet.replicas[tablet.replica_count++] = read_replica(view, word);
    }
    if (led) tablet.leader = tablet.replicas[0].server;
    tablet.confirmed = tablet_is_led(&tablet);
    for (long i = strtol(count, NULL, 10); i > 0; i--) add_tablet(view, tablet);
}

static void read_consumer(struct view *view, const char *name, char *words) {
    VEC_PUSH(&view->late_consumers,
             (struct view_consumer){"t", name, 1000 * strtoull(words, NULL, 10), 3600000});
}

static void read_commit(struct view *view, const char *id, char *state) {
    VEC_PUSH(&view->stuck_commits,
             (struct view_commit){strtol(id, NULL, 10), strcmp(state, "finishing") == 0, 95000,
                                  "tablet 01: it has no leader"});
}

static void read_view(struct view *view, const char *input) {
    char *lines = arena_text(&view->arena, slice_of_text(input));
    for (char *line; (line = strsep(&lines, "\n")) && *line;) {
        const char *kind = strsep(&line, " "), *name = strsep(&line, " ");
        (kind[0] == 'm'   ? read_master
         : kind[0] == 'c' ? read_consumer
         : kind[0] == 'x' ? read_commit
         : kind[0] == 's' ? read_server
                          : read_tablets)(view, name, line);
    }
    if (view->masters.count == 0) read_master(view, "m1", NULL);
    VEC_EACH (master, &view->masters)
        if (!view->source && master->running) view->source = master;
    view->leaderless = !view->source || !id_equal(view->source->leader, view->source->id);
}

static void run_case(const char *command, const char *input, struct buffer *output) {
    struct view view CLEANUP(view_release) = {0};
    struct findings findings CLEANUP(findings_release) = {0};
    read_view(&view, input);
    if (strncmp(command, "check --masters ", 16) == 0) view.masters_flag = command + 16;
    if (strncmp(command, "stop ", 5) == 0)
        diagnose_stop(&view, server_named(&view, command + 5), &findings);
    else
        diagnose(&view, &findings);
    findings_print(&findings, output);
    buffer_format(output, "faults: %zu\n", findings_fault_count(&findings));
}

static void test_script(void **state UNUSED) {
    script_run("scripts/diagnose.txt", run_case);
}

static void add_random_tablet(struct view *view, struct random *random, size_t servers) {
    struct view_tablet tablet = {.table = "t", .replication = 3, .confirmed = true};
    while (tablet.replica_count < 3) {
        struct view_server *server = view->servers.items[random_below(random, servers)];
        if (!tablet_replica_on(&tablet, server))
            tablet.replicas[tablet.replica_count++].server = server;
    }
    tablet.leader = tablet.replicas[0].server;
    tablet.confirmed = tablet_is_led(&tablet) && tablet_working_count(&tablet) >= 2;
    add_tablet(view, tablet);
}

static bool is_about_availability(const struct finding *finding) {
    return finding->tablets &&
           (finding->level == LEVEL_CRITICAL || strcmp(finding->kind, "too-few-replicas") == 0);
}

/* However many they are, each tablet that lacks a replica is told of, and once. */
static void test_findings_are_bounded_and_leave_out_no_tablet(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct random random = {seed};
        struct view view CLEANUP(view_release) = {0};
        struct findings findings CLEANUP(findings_release) = {0};
        size_t servers = seed ? 3 + random_below(&random, 30) : 200, sick = 0, told = 0;
        read_view(&view, "");
        for (size_t i = 0; i < servers; i++)
            read_server(&view, arena_format(&view.arena, "s%zu", i),
                        random_one_in(&random, 5) ? (char[]){"silent=10"} : NULL);
        for (size_t i = 0; i < (seed ? 200 : 50000); i++)
            add_random_tablet(&view, &random, servers);
        VEC_EACH (tablet, &view.tablets) sick += tablet_working_count(tablet) < 3;
        diagnose(&view, &findings);
        VEC_EACH (finding, &findings.all)
            told += is_about_availability(*finding) ? (*finding)->tablets : 0;
        assert_int_equal(told, sick);
        assert_in_range(findings.all.count, sick > 0, 4 * (FINDINGS_PER_KIND + 1));
    }
}

static void test_a_server_is_found_by_its_address_or_the_start_of_its_id(void **state UNUSED) {
    static const struct {
        const char *name;
        int found; /* An index, or minus the error's code. */
    } cases[] = {
        {"db1:7050", 0},
        {"db1", 0},
        {"AB01", 0},
        {"ab02", 1},
        {"ab", -ERR_INVALID},
        {"db2", -ERR_INVALID},
        {"db1:1", -ERR_NOT_FOUND},
        {"", -ERR_NOT_FOUND},
        {"[", -ERR_NOT_FOUND},
    };
    struct view view CLEANUP(view_release) = {0};
    view_server_of(&view, (struct id){{0xab, 1}})->address = "db1:7050";
    view_server_of(&view, (struct id){{0xab, 2}})->address = "db2:7050";
    view_server_of(&view, (struct id){{0xcd}})->address = "db2:7050";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct view_server *server;
        struct error *err AUTO_FREE = view_find_server(&view, cases[i].name, &server);
        int found = err ? -(int)err->code : server == view.servers.items[1];
        if (found != cases[i].found) fail_msg("\"%s\" gave %d", cases[i].name, found);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_script),
        cmocka_unit_test(test_findings_are_bounded_and_leave_out_no_tablet),
        cmocka_unit_test(test_a_server_is_found_by_its_address_or_the_start_of_its_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
