#include "master/balance/survey.h"

#include "master/balance/attempts.h"
#include "master/balance/standings.h"
#include "master/members/moves.h"
#include "master/state.h"

enum { STEP_TABLETS = 2000 };

/* Servers */

static uint32_t index_of(const struct board *board, const struct map *by_id, struct id server) {
    const struct board_server *found = map_get(by_id, id_slice(&server));
    return found ? (uint32_t)(found - board->servers) : NOWHERE;
}

static uint32_t place_of(const struct survey *survey, struct id server) {
    return index_of(&survey->board, &survey->by_id, server);
}

/* One that is away keeps its share for as long as it is waited for, if it has anything. */
static bool has_a_share(const struct master *master, struct id server, uint64_t now_ms) {
    const struct catalog *catalog = &master->group.catalog;
    return server_is_open(master, server, now_ms) ||
           (catalog_mode(catalog, server) != MODE_DECOMMISSIONED &&
            !server_is_lost(master, server, now_ms) && catalog_has_member(catalog, server));
}

static void add_server(struct survey *survey, const struct master *master, struct id id,
                       struct board_server *all) {
    if (place_of(survey, id) != NOWHERE || !has_a_share(master, id, survey->now_ms)) return;
    const struct tserver_entry *heard = roster_find(&master->roster, id);
    struct standing standing = standing_of(master, id);
    bool in_doubt = standing.in_doubt && !survey->asked;
    size_t index = survey->board.server_count++;
    all[index] = (struct board_server){arena_format(&survey->arena, "%s", heard ? heard->rack : ""),
                                       .leads_nothing = standing.unfit && !in_doubt};
    map_put(&survey->by_id, id_slice(&id), &all[index]);

    struct surveyed_server *server = &survey->servers[index];
    server->id = id;
    server->address =
        arena_format(&survey->arena, "%s", address_format(master_address_of(master, id)).text);
    if (!heard) survey->unheard = server->address;
    bool in_maintenance = catalog_mode(&master->group.catalog, id) == MODE_MAINTENANCE;
    server->missed = !in_maintenance && !can_take_orders(heard, survey->now_ms);
    if (in_maintenance || server->missed) server->away = standing.unfit ?: "is down";
    const char *doubt = in_doubt ? "has only just come or gone" : NULL;
    server->closed = server->away ?: tserver_has_room(heard) ? doubt : "has no room";
    server->leads_late = standing.unfit ?: doubt;
}

static void begin(struct survey *survey, const struct master *master) {
    const struct catalog *catalog = &master->group.catalog;
    size_t most = map_count(&master->roster.servers) + map_count(&catalog->servers);
    struct board_server *servers = ARENA_NEW(&survey->arena, struct board_server, most);
    survey->now_ms = env_now_ms(master->env);
    survey->healing = master->reconciler.mover.healing;
    survey->board.servers = servers;
    survey->servers = ARENA_NEW(&survey->arena, struct surveyed_server, most);
    MAP_EACH (entry, &catalog->servers)
        add_server(survey, master, ((const struct server_record *)entry->value)->id, servers);
    MAP_EACH (entry, &master->roster.servers)
        add_server(survey, master, ((const struct tserver_entry *)entry->value)->id, servers);
    survey->tables = ARENA_NEW(&survey->arena, struct id, map_count(&catalog->tables));
    MAP_EACH (entry, &catalog->tables)
        survey->tables[survey->table_count++] = ((const struct table *)entry->value)->id;
}

/* Tablets */

static bool is_leaving(const struct tablet_record *tablet, struct id server) {
    return tablet_is_moving(tablet) && id_equal(server, tablet->move.from);
}

struct board_tablet tablet_on_board(const struct master *master, const struct board *board,
                                    const struct map *by_id, const struct tablet_record *tablet) {
    struct board_tablet out = {.replication = tablet->table->traits.replication, .leader = NOWHERE};
    int leader = roster_leader(&master->roster, tablet);
    if (leader < 0 && !tablet->range->settled_version) leader = 0; /* Who is to lead first. */
    bool arrives = tablet_is_moving(tablet) && tablet_index_of(tablet, tablet->move.to) < 0;
    for (size_t i = 0; i < tablet->replica_count + arrives; i++) {
        struct id id = i < tablet->replica_count ? tablet->replicas[i].server : tablet->move.to;
        uint32_t server = index_of(board, by_id, id);
        if (server == NOWHERE || is_leaving(tablet, id)) continue;
        out.replicas[out.replica_count++].server = server;
        if ((int)i == leader) out.leader = server;
    }
    return out;
}

/* What the members of one tablet are like. */
struct checkup {
    size_t sound; /* They stay where they are, if only their servers come back. */
    bool all_run, has_learner;
};

static struct checkup check_members(const struct survey *survey, const struct master *master,
                                    const struct tablet_record *tablet, struct board_tablet *out) {
    struct checkup checkup = {.all_run = true};
    uint64_t now_ms = env_now_ms(master->env);
    for (size_t i = 0; i < tablet->replica_count; i++) {
        enum replica_health health = replica_health(master, tablet, i, now_ms);
        uint32_t server = place_of(survey, tablet->replicas[i].server);
        bool sound = server != NOWHERE && health < REPLICA_LOST;
        checkup.sound += sound;
        checkup.all_run &= health == REPLICA_RUNNING;
        checkup.has_learner |= tablet->replicas[i].learner;
        const struct report *report =
            health == REPLICA_PENDING ? roster_replica(&master->roster, tablet, i) : NULL;
        bool learns = tablet->replicas[i].learner && !tablet_is_moving(tablet);
        for (size_t j = 0; j < out->replica_count; j++)
            if (out->replicas[j].server == server)
                out->replicas[j].cannot_lead = !sound || learns || (report && report->stalled);
    }
    return checkup;
}

/* Without a leader it may take for ever, and must not keep others from starting. */
static void add_under_way(struct survey *survey, enum subject subject, struct id from, struct id to,
                          bool led) {
    struct board_move move = {(uint32_t)survey->tablets.count, place_of(survey, from),
                              place_of(survey, to)};
    VEC_PUSH(&survey->under_way, (struct move_under_way){subject, move});
    if (!led) return;
    survey->under_way_counts[subject]++;
    if (subject == SUBJECT_REPLICAS && move.to != NOWHERE) survey->servers[move.to].arriving++;
}

/* Says why the tablet must be left alone on account of it, if it must. */
static const char *take_what_is_under_way(struct survey *survey, const struct master *master,
                                          const struct tablet_record *tablet, bool led,
                                          struct board_tablet *out) {
    if (tablet_is_moving(tablet)) {
        add_under_way(survey, SUBJECT_REPLICAS, tablet->move.from, tablet->move.to, led);
        return "is moving";
    }
    const struct attempt *attempt = attempt_on(master, tablet->id);
    if (!attempt || attempt->ended) return attempt && !survey->asked ? "rests" : NULL;
    add_under_way(survey, attempt->subject, attempt->from, attempt->to, true);
    if (attempt->subject == SUBJECT_LEADERS) {
        out->leader = NOWHERE;
        for (size_t i = 0; i < out->replica_count; i++)
            if (out->replicas[i].server == place_of(survey, attempt->to))
                out->leader = out->replicas[i].server;
    }
    return "is moving";
}

static void add_tablet(struct survey *survey, const struct master *master,
                       const struct tablet_record *tablet, struct surveyed_tablet about,
                       uint32_t range) {
    struct board_tablet out = tablet_on_board(master, &survey->board, &survey->by_id, tablet);
    out.table = (uint32_t)survey->tables_done;
    out.range = range;
    struct checkup checkup = check_members(survey, master, tablet, &out);
    int leader = roster_leader(&master->roster, tablet);
    bool led = leader >= 0 &&
               tserver_is_live(roster_find(&master->roster, tablet->replicas[leader].server),
                               env_now_ms(master->env));
    bool is_new = !tablet->range->settled_version;
    if (!led && !is_new) out.leader = NOWHERE;

    size_t wanted = out.replication;
    bool ails = !tablet_is_moving(tablet) &&
                (tablet->replica_count != wanted || checkup.sound < wanted || checkup.has_learner);
    bool pinned = !survey->asked && tablet_is_pinned(master, tablet);
    survey->any_pinned |= pinned;

    about.id = tablet->id;
    about.members_index = tablet->members_index;
    about.leader = led ? place_of(survey, tablet->replicas[leader].server) : NOWHERE;
    about.stays[SUBJECT_LEADERS] = pinned || !about.chosen;
    about.stays[SUBJECT_REPLICAS] = pinned || !about.chosen || ails;
    const char *waits = is_new ? "is being created" : led ? NULL : "has no leader";
    about.ailment = waits ?: ails ? "does not have the replicas that it should" : NULL;
    waits = take_what_is_under_way(survey, master, tablet, led, &out) ?: waits;
    about.waits[SUBJECT_LEADERS] = waits;
    about.waits[SUBJECT_REPLICAS] = waits
                                        ?: checkup.all_run ? NULL
                                                           : "has a replica that is not running";
    VEC_PUSH(&survey->tablets, about);
    VEC_PUSH(&survey->board_tablets, out);
}

static void add_table(struct survey *survey, const struct master *master,
                      const struct table *table) {
    struct surveyed_tablet about = {.table = arena_format(&survey->arena, "%s", table->traits.name),
                                    .chosen = survey->chosen_count == 0};
    for (size_t i = 0; i < survey->chosen_count; i++)
        about.chosen |= id_equal(survey->chosen[i], table->id);
    for (uint32_t range = 0; range < table->ranges.count; range++)
        for (size_t i = 0; i < table->ranges.items[range]->tablet_count; i++)
            add_tablet(survey, master, &table->ranges.items[range]->tablets[i], about, range);
}

bool survey_step(struct survey *survey, const struct master *master) {
    if (!survey->tables) begin(survey, master);
    size_t enough = survey->tablets.count + STEP_TABLETS;
    for (; survey->tables_done < survey->table_count; survey->tables_done++) {
        if (survey->tablets.count >= enough) return false;
        const struct table *table =
            map_get(&master->group.catalog.tables, id_slice(&survey->tables[survey->tables_done]));
        if (table) add_table(survey, master, table);
    }
    survey->board.tablets = survey->board_tablets.items;
    survey->board.tablet_count = survey->board_tablets.count;
    return true;
}

void survey_release(struct survey *survey) {
    VEC_RELEASE(&survey->tablets);
    VEC_RELEASE(&survey->under_way);
    VEC_RELEASE(&survey->board_tablets);
    map_release(&survey->by_id);
    arena_release(&survey->arena);
}
