/*     catalog:  servers | count, then each table | count, then each dropped tablet's id |
 *               (server id | mode)*, from format 3 | (zero id | lake)*, from format 4 |
 *               (id of all ones | tag (u8) | section)*, from format 6
 *     section:  tag 1: the level; 2: a grant; 3: an owner, of a consumer that came before;
 *               4: the docket of transactions, from format 7
 *     owner:    table id | consumer's name (sized) | user (sized)
 *     servers:  count, then each id and address
 *     command:  1 | servers | table           create a table
 *               2 | table id                  drop it
 *               3 | (tablet id | server id)*  these replicas exist
 *               4 | basis | servers | change  alter a table
 *               5 | basis*                    these tables are settled
 *               6 | basis*                    drop these, whose time as soft-deleted is up
 *               7 | (tablet id | members)*    these tablets have other members
 *               8 | server | mode             set a server's mode
 *               9 | tablet id | from | server | pinned until   start a move
 *              10 | (tablet id | from | to)*  give these moves up
 *              11 | tablet id | pinned until  pin a tablet
 *              12 | (tablet id | server id | boot id)*         these replicas may be made
 *              13 | (tablet id | new id | servers)*            replace these tablets
 *              14 | server*                   these servers have these addresses
 *              15 | lake                      keep this record of a lake table
 *              16 | lake                      forget it
 *              17 | table id                  drop it, and have its lake tables purged
 *              18 | table id | commit         make or move a consumer
 *              19 | table id | name           drop a consumer
 *              20 | table id*                 move these tables' holds
 *              21 | tablet id*                the dropped ranges of these have ended
 *              22 | tablet id*                forget them
 *              23 | level                     raise the cluster's level
 *              24 | grant                     give or revoke it
 *              25 | owner                     make a consumer for that user, unless it exists
 *              26 | ...                       see transactions/docket.c
 *     basis:    table id | revision */
#include "master/catalog.h"

#include "master/table_format.h"
#include "raft/forced.h"

enum command {
    CREATE_TABLE = 1,
    DROP_TABLE = 2,
    NOTE_REPLICAS = 3,
    ALTER_TABLE = 4,
    SETTLE_TABLES = 5,
    PURGE_TABLES = 6,
    NOTE_MEMBERS = 7,
    SET_MODE = 8,
    START_MOVE = 9,
    GIVE_UP_MOVES = 10,
    PIN_TABLET = 11,
    LICENSE_REPLICAS = 12,
    REPLACE_TABLETS = 13,
    NOTE_SERVERS = 14,
    KEEP_LAKE = 15,
    FORGET_LAKE = 16,
    DROP_TABLE_AND_LAKES = 17,
    COMMIT_CONSUMER = 18,
    DROP_CONSUMER = 19,
    MOVE_HOLDS = 20,
    END_RANGES = 21,
    FORGET_RANGES = 22,
    RAISE_LEVEL = 23,
    SET_GRANT = 24,
    CLAIM_CONSUMER = 25,
};

enum section { SECTION_LEVEL = 1, SECTION_GRANT = 2, SECTION_OWNER = 3, SECTION_DOCKET = 4 };

static struct id section_mark(void) {
    struct id mark;
    memset(mark.bytes, 0xff, sizeof mark.bytes);
    return mark;
}

static void put_section(struct buffer *out, enum section tag) {
    put_id(out, section_mark());
    put_u8(out, tag);
}

static void put_server(struct buffer *out, const struct server_record *server) {
    put_id(out, server->id);
    put_address(out, &server->address);
}

static void put_servers(struct buffer *out, const struct server_record *servers, size_t count) {
    put_varint(out, count);
    for (size_t i = 0; i < count; i++) put_server(out, &servers[i]);
}

static void put_basis(struct buffer *out, const struct table *table) {
    put_id(out, table->id);
    put_varint(out, table->revision);
}

void command_create_table(const struct table *table, const struct server_record *servers,
                          size_t server_count, struct buffer *out) {
    put_u8(out, CREATE_TABLE);
    put_servers(out, servers, server_count);
    table_encode(table, out);
}

void command_alter_table(const struct table *table, const struct table_change *change,
                         const struct server_record *servers, size_t server_count,
                         struct buffer *out) {
    put_u8(out, ALTER_TABLE);
    put_basis(out, table);
    put_servers(out, servers, server_count);
    table_change_encode(table, change, out);
}

void command_drop_table(struct id table, struct buffer *out) {
    put_u8(out, DROP_TABLE);
    put_id(out, table);
}

void command_drop_table_and_lakes(struct id table, struct buffer *out) {
    put_u8(out, DROP_TABLE_AND_LAKES);
    put_id(out, table);
}

void command_keep_lake(const struct lake_record *record, struct buffer *out) {
    put_u8(out, KEEP_LAKE);
    lake_record_encode(record, out);
}

void command_forget_lake(const struct lake_record *record, struct buffer *out) {
    put_u8(out, FORGET_LAKE);
    lake_record_encode(record, out);
}

void command_set_mode(const struct server_record *server, enum server_mode mode,
                      struct buffer *out) {
    put_u8(out, SET_MODE);
    put_server(out, server);
    put_u8(out, mode);
}

void command_start_move(struct id tablet, struct id from, const struct server_record *to,
                        uint64_t pinned_wall_us, struct buffer *out) {
    put_u8(out, START_MOVE);
    put_id(out, tablet);
    put_id(out, from);
    put_server(out, to);
    put_varint(out, pinned_wall_us);
}

void command_pin_tablet(struct id tablet, uint64_t pinned_wall_us, struct buffer *out) {
    put_u8(out, PIN_TABLET);
    put_id(out, tablet);
    put_varint(out, pinned_wall_us);
}

void command_raise_level(uint32_t level, struct buffer *out) {
    put_u8(out, RAISE_LEVEL);
    put_u32le(out, level);
}

void command_give_up_move(const struct tablet_record *tablet, struct buffer *out) {
    if (out->size == 0) put_u8(out, GIVE_UP_MOVES);
    put_id(out, tablet->id);
    put_id(out, tablet->move.from);
    put_id(out, tablet->move.to);
}

void command_license_replica(struct id tablet, struct id server, uint64_t boot_id,
                             struct buffer *out) {
    if (out->size == 0) put_u8(out, LICENSE_REPLICAS);
    put_id(out, tablet);
    put_id(out, server);
    put_u64le(out, boot_id);
}

void command_replace_tablet(const struct tablet_record *tablet, struct id successor,
                            const struct server_record *founders, struct buffer *out) {
    if (out->size == 0) put_u8(out, REPLACE_TABLETS);
    put_id(out, tablet->id);
    put_id(out, successor);
    put_servers(out, founders, tablet->replica_count);
}

void command_note_server(const struct server_record *server, struct buffer *out) {
    if (out->size == 0) put_u8(out, NOTE_SERVERS);
    put_server(out, server);
}

void command_note_replica(struct id tablet, struct id server, struct buffer *out) {
    if (out->size == 0) put_u8(out, NOTE_REPLICAS);
    put_id(out, tablet);
    put_id(out, server);
}

void command_note_members(struct id tablet, struct slice members, struct buffer *out) {
    if (out->size == 0) put_u8(out, NOTE_MEMBERS);
    put_id(out, tablet);
    put_bytes(out, members);
}

void command_settle_table(const struct table *table, struct buffer *out) {
    if (out->size == 0) put_u8(out, SETTLE_TABLES);
    put_basis(out, table);
}

void command_purge_table(const struct table *table, struct buffer *out) {
    if (out->size == 0) put_u8(out, PURGE_TABLES);
    put_basis(out, table);
}

void command_commit_consumer(struct id table, const struct commit *commit, struct buffer *out) {
    put_u8(out, COMMIT_CONSUMER);
    put_id(out, table);
    commit_encode(commit, out);
}

static void put_owner(struct buffer *out, struct id table, const char *consumer, const char *user) {
    put_id(out, table);
    put_sized(out, slice_of_text(consumer));
    put_sized(out, slice_of_text(user));
}

void command_claim_consumer(struct id table, const char *name, const char *user,
                            struct buffer *out) {
    put_u8(out, CLAIM_CONSUMER);
    put_owner(out, table, name, user);
}

void command_set_grant(const Puku__Grant *grant, struct buffer *out) {
    put_u8(out, SET_GRANT);
    grant_encode(grant, out);
}

void command_drop_consumer(struct id table, struct slice name, struct buffer *out) {
    put_u8(out, DROP_CONSUMER);
    put_id(out, table);
    put_sized(out, name);
}

void command_move_hold(struct id table, struct buffer *out) {
    if (out->size == 0) put_u8(out, MOVE_HOLDS);
    put_id(out, table);
}

void command_end_range(const struct range_record *dropped, struct buffer *out) {
    if (out->size == 0) put_u8(out, END_RANGES);
    put_id(out, dropped->tablets[0].id);
}

void command_forget_range(const struct range_record *dropped, struct buffer *out) {
    if (out->size == 0) put_u8(out, FORGET_RANGES);
    put_id(out, dropped->tablets[0].id);
}

static void keep_server(struct map *servers, const struct server_record *server) {
    free(map_put(servers, id_slice(&server->id), xmemdup(server, sizeof *server)));
}

static struct server_record read_server(struct reader *in) {
    struct server_record server = {.id = read_id(in)};
    read_address(in, &server.address);
    return server;
}

/* Only steps over them if into is NULL. */
static void read_servers(struct reader *in, struct map *into) {
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--) {
        struct server_record server = read_server(in);
        if (into) keep_server(into, &server);
    }
}

static struct error *name_taken(const struct table *holder) {
    return error_new(ERR_EXISTS, "table \"%s\" already exists%s", holder->traits.name,
                     holder->traits.purge_wall_us ? ", soft-deleted; recall it or drop it" : "");
}

struct error *catalog_check_name_is_free(const struct catalog *catalog, struct slice name) {
    const struct table *holder = map_get(&catalog->tables_by_name, name);
    return holder ? name_taken(holder) : NULL;
}

static void list_tablets(struct catalog *catalog, struct range_record *range) {
    for (size_t i = 0; i < range->tablet_count; i++)
        map_put(&catalog->tablets, id_slice(&range->tablets[i].id), &range->tablets[i]);
}

static struct error *read_table(struct reader *in, struct catalog *catalog) {
    struct table *table;
    TRY(table_decode(in, &table));
    struct slice name = slice_of_text(table->traits.name);
    const struct table *holder = map_get(&catalog->tables_by_name, name);
    if (!holder) holder = map_get(&catalog->tables, id_slice(&table->id));
    if (holder) {
        table_free(table);
        return name_taken(holder);
    }
    map_put(&catalog->tables, id_slice(&table->id), table);
    map_put(&catalog->tables_by_name, name, table);
    VEC_EACH (range, &table->ranges) list_tablets(catalog, *range);
    VEC_EACH (range, &table->dropped) list_tablets(catalog, *range);
    return NULL;
}

static struct error *create_table(struct catalog *catalog, struct reader *in) {
    struct reader servers = *in;
    read_servers(in, NULL);
    TRY(read_table(in, catalog));
    read_servers(&servers, &catalog->servers);
    return NULL;
}

static void remember_dropped(struct catalog *catalog, struct id tablet) {
    map_put(&catalog->dropped, id_slice(&tablet), "dropped");
    if (map_count(&catalog->dropped) > CATALOG_MAX_DROPPED)
        map_remove(&catalog->dropped,
                   LIST_PEEK(&catalog->dropped.entries, struct map_entry, order)->key);
}

static void drop_tablets(struct catalog *catalog, const struct range_record *range) {
    for (size_t i = 0; i < range->tablet_count; i++) {
        map_remove(&catalog->tablets, id_slice(&range->tablets[i].id));
        remember_dropped(catalog, range->tablets[i].id);
    }
}

static void forget_range(struct catalog *catalog, struct table *table,
                         const struct range_record *range) {
    drop_tablets(catalog, range);
    table_forget_range(table, range, catalog->now);
}

static void remove_table(struct catalog *catalog, struct table *table) {
    map_remove(&catalog->tables, id_slice(&table->id));
    map_remove(&catalog->tables_by_name, slice_of_text(table->traits.name));
    VEC_EACH (range, &table->ranges) drop_tablets(catalog, *range);
    VEC_EACH (range, &table->dropped) drop_tablets(catalog, *range);
    table_free(table);
}

static struct error *table_gone(void) {
    return error_new(ERR_NOT_FOUND, "the table does not exist any more");
}

static struct error *drop_table(struct catalog *catalog, struct reader *in, enum command kind) {
    struct id id = read_id(in);
    if (in->overrun) return NULL;
    struct table *table = map_get(&catalog->tables, id_slice(&id));
    if (!table) return table_gone();
    if (kind == DROP_TABLE_AND_LAKES) lake_records_purge(&catalog->lakes, id);
    remove_table(catalog, table);
    return NULL;
}

/* The table, or NULL if it is gone. *current says whether it is still as the command found it. */
static struct table *read_basis(struct catalog *catalog, struct reader *in, bool *current) {
    struct id id = read_id(in);
    uint64_t revision = read_varint(in);
    struct table *table = map_get(&catalog->tables, id_slice(&id));
    *current = table && !in->overrun && table->revision == revision;
    return table;
}

static struct error *rename_table(struct catalog *catalog, struct table *table, const char *name) {
    if (strcmp(name, table->traits.name) == 0) return NULL;
    TRY(catalog_check_name_is_free(catalog, slice_of_text(name)));
    map_remove(&catalog->tables_by_name, slice_of_text(table->traits.name));
    map_put(&catalog->tables_by_name, slice_of_text(name), table);
    return NULL;
}

static struct error *alter_table(struct catalog *catalog, struct reader *in) {
    bool current;
    struct table *table = read_basis(catalog, in, &current);
    if (in->overrun) return NULL;
    if (!table) return table_gone();
    if (!current) return error_new(ERR_BUSY, "another change to the table came first; try again");
    struct reader servers = *in;
    read_servers(in, NULL);
    struct decoded_change decoded CLEANUP(decoded_change_release) = {0};
    TRY(table_change_decode(in, table, &decoded));
    const struct table_change *change = &decoded.change;
    TRY(rename_table(catalog, table, change->traits.name)); /* The last step that can fail. */

    read_servers(&servers, &catalog->servers);
    for (size_t i = 0; i < change->added_count; i++) list_tablets(catalog, change->added[i]);
    size_t forgotten = change->forgets ? change->dropped_count : 0;
    table_change_apply(table, &decoded);
    for (; forgotten > 0; forgotten--) forget_range(catalog, table, VEC_LAST(&table->dropped));
    lake_records_retire(&catalog->lakes,
                        (struct lake_key){table->id, settings_lake_format(table->traits.settings)});
    return NULL;
}

/* A table that has changed since is passed over: the reconciler will look at it again. */
static void settle_or_purge(struct catalog *catalog, struct reader *in, enum command kind) {
    while (in->rest.size && !in->overrun) {
        bool current;
        struct table *table = read_basis(catalog, in, &current);
        if (current && kind == SETTLE_TABLES) table_settle(table);
        if (current && kind == PURGE_TABLES) remove_table(catalog, table);
    }
}

/* These two give NULL if it is gone. */

static struct tablet_record *read_tablet(struct catalog *catalog, struct reader *in) {
    struct id id = read_id(in);
    return map_get(&catalog->tablets, id_slice(&id));
}

static struct replica_record *read_replica(struct catalog *catalog, struct reader *in) {
    struct tablet_record *tablet = read_tablet(catalog, in);
    struct id server = read_id(in);
    int index = tablet ? tablet_index_of(tablet, server) : -1;
    return index < 0 ? NULL : &tablet->replicas[index];
}

static void note_replicas(struct catalog *catalog, struct reader *in) {
    while (in->rest.size && !in->overrun) {
        struct replica_record *replica = read_replica(catalog, in);
        if (!replica) continue;
        replica->existed = true;
        replica->licensed = false;
    }
}

static void license_replicas(struct catalog *catalog, struct reader *in) {
    while (in->rest.size && !in->overrun) {
        struct replica_record *replica = read_replica(catalog, in);
        uint64_t boot_id = read_u64le(in);
        if (!replica || !replica_can_be_licensed(replica, boot_id)) continue;
        replica->licensed = true;
        replica->boot_id = boot_id;
    }
}

static void replace_tablet(struct catalog *catalog, struct reader *in) {
    struct tablet_record *tablet = read_tablet(catalog, in);
    struct id successor = read_id(in);
    struct reader founders = *in;
    read_servers(in, NULL);
    if (in->overrun || !tablet || tablet_is_founded(tablet)) return;
    in->overrun = read_varint(&founders) != tablet->replica_count;
    if (in->overrun) return;
    map_remove(&catalog->tablets, id_slice(&tablet->id));
    remember_dropped(catalog, tablet->id);
    tablet->id = successor;
    tablet->move = (struct move){0};
    map_put(&catalog->tablets, id_slice(&tablet->id), tablet);
    for (size_t i = 0; i < tablet->replica_count; i++) {
        struct server_record server = read_server(&founders);
        tablet->replicas[i] = (struct replica_record){.server = server.id};
        keep_server(&catalog->servers, &server);
    }
}

static void replace_tablets(struct catalog *catalog, struct reader *in) {
    while (in->rest.size && !in->overrun) replace_tablet(catalog, in);
}

static struct error *tablet_gone(void) {
    return error_new(ERR_NOT_FOUND, "the tablet does not exist any more");
}

static struct error *start_move(struct catalog *catalog, struct reader *in) {
    struct tablet_record *tablet = read_tablet(catalog, in);
    struct id from = read_id(in);
    struct server_record to = read_server(in);
    uint64_t pinned_wall_us = read_varint(in);
    if (in->overrun) return NULL;
    if (!tablet) return tablet_gone();
    int leaver = tablet_index_of(tablet, from);
    if (tablet_is_moving(tablet) || leaver < 0 || tablet->replicas[leaver].learner ||
        tablet_index_of(tablet, to.id) >= 0)
        return error_new(ERR_BUSY, "another change to the tablet came first; try again");
    keep_server(&catalog->servers, &to);
    tablet->move = (struct move){from, to.id};
    if (pinned_wall_us) tablet->pinned_wall_us = pinned_wall_us;
    return NULL;
}

static void give_up_moves(struct catalog *catalog, struct reader *in) {
    while (in->rest.size && !in->overrun) {
        struct tablet_record *tablet = read_tablet(catalog, in);
        struct id from = read_id(in), to = read_id(in);
        if (tablet && id_equal(tablet->move.from, from) && id_equal(tablet->move.to, to))
            tablet->move = (struct move){0};
    }
}

static struct error *pin_tablet(struct catalog *catalog, struct reader *in) {
    struct tablet_record *tablet = read_tablet(catalog, in);
    uint64_t pinned_wall_us = read_varint(in);
    if (in->overrun) return NULL;
    if (!tablet) return tablet_gone();
    tablet->pinned_wall_us = pinned_wall_us;
    return NULL;
}

static void read_mode(struct catalog *catalog, struct reader *in, struct id server) {
    enum server_mode mode = read_u8(in);
    in->overrun |= mode > MODE_DECOMMISSIONED;
    free(map_remove(&catalog->modes, id_slice(&server)));
    if (mode != MODE_IN_SERVICE)
        map_put(&catalog->modes, id_slice(&server), xmemdup(&mode, sizeof mode));
}

static void set_mode(struct catalog *catalog, struct reader *in) {
    struct server_record server = read_server(in);
    keep_server(&catalog->servers, &server);
    read_mode(catalog, in, server.id);
}

static void note_servers(struct catalog *catalog, struct reader *in) {
    while (in->rest.size && !in->overrun) {
        struct server_record server = read_server(in);
        keep_server(&catalog->servers, &server);
    }
}

static struct error *note_members(struct catalog *catalog, struct reader *in) {
    while (in->rest.size) {
        struct tablet_record *tablet = read_tablet(catalog, in);
        struct raft_members members;
        TRY(raft_members_decode(in, &members));
        if (!tablet) continue;
        if (raft_era_start(members.index) > raft_era_start(tablet->members_index))
            docket_distrust_tablet(catalog, tablet->id);
        tablet_take_members(tablet, &members);
        /* A member's address may be older than the catalog's. */
        for (const struct raft_member *member = members.items;
             member < members.items + members.count; member++)
            if (!map_get(&catalog->servers, id_slice(&member->server)))
                keep_server(&catalog->servers,
                            &(struct server_record){member->server, member->address});
    }
    return NULL;
}

uint64_t catalog_history_ms(const struct catalog *catalog, const struct table *table) {
    uint64_t set_ms = settings_history_ms(table->traits.settings);
    uint64_t held_ms = lake_records_hold_ms(&catalog->lakes, table->id);
    return MAX(set_ms, held_ms);
}

/* Three days let a nightly backup miss one night and not be late. Commands are applied by this, so
 * the default changes only with the level: else an old log would replay to another catalog, and so
 * would any log on masters of two releases. */
uint64_t catalog_max_hold_ms(const struct catalog *catalog, const struct table *table) {
    return settings_consumer_max_hold_ms(table->traits.settings,
                                         catalog_level(catalog) >= LEVEL_GRANTS ? "3d" : "1d");
}

/* What the lake and the consumers hold reaches the tablets as an alter of the history does. */
static void redefine(struct catalog *catalog, struct table *table) {
    if (table->traits.version == UINT32_MAX) return;
    table->traits.version++;
    table->revision++;
    catalog->upheavals++;
}

static void change_lake(struct catalog *catalog, struct reader *in, enum command kind) {
    struct lake_record *record = lake_record_decode(in);
    if (!record) return;
    struct table *table = map_get(&catalog->tables, id_slice(&record->key.table));
    uint64_t history_ms = table ? catalog_history_ms(catalog, table) : 0;
    if (kind == KEEP_LAKE)
        lake_records_keep(&catalog->lakes, record, table != NULL);
    else
        lake_records_forget(&catalog->lakes, record);
    if (table && catalog_history_ms(catalog, table) != history_ms) redefine(catalog, table);
}

static void move_hold(struct catalog *catalog, struct table *table, bool only_back) {
    struct holds *holds = &table->holds;
    uint64_t needed = holds_needed(holds, catalog_max_hold_ms(catalog, table), catalog->now);
    bool goes_back = holds_fall_short(holds, needed);
    if (needed == holds->from || (only_back && !goes_back)) return;
    holds->from = needed;
    holds->is_pending |= goes_back;
    redefine(catalog, table);
}

static struct table *read_table_id(struct catalog *catalog, struct reader *in) {
    struct id id = read_id(in);
    return map_get(&catalog->tables, id_slice(&id));
}

static struct error *take_commit(struct catalog *catalog, struct table *table,
                                 const struct commit *commit) {
    if (!table) return table_gone();
    struct error *refusal = holds_check_commit(&table->holds, commit);
    if (error_is(refusal, ERR_INVALID)) refusal->code = ERR_BUSY; /* Another took the room. */
    TRY(refusal);
    holds_commit(&table->holds, commit, catalog->now);
    move_hold(catalog, table, true);
    return NULL;
}

static struct error *commit_consumer(struct catalog *catalog, struct reader *in) {
    struct table *table = read_table_id(catalog, in);
    struct commit commit = commit_decode(in);
    return in->overrun ? NULL : take_commit(catalog, table, &commit);
}

static struct error *claim_consumer(struct catalog *catalog, struct reader *in) {
    struct table *table = read_table_id(catalog, in);
    struct slice name = read_sized(in), user = read_sized(in);
    if (in->overrun) return NULL;
    if (!table) return table_gone();
    if (map_get(&table->holds.consumers, name))
        return error_new(ERR_BUSY, "another made the consumer first; try again");
    TRY(take_commit(catalog, table, &(struct commit){.name = name}));
    holds_set_owner(&table->holds, name, user);
    return NULL;
}

static void read_owner(struct catalog *catalog, struct reader *in) {
    struct table *table = read_table_id(catalog, in);
    struct slice name = read_sized(in), user = read_sized(in);
    if (table) holds_set_owner(&table->holds, name, user);
}

static struct error *drop_consumer(struct catalog *catalog, struct reader *in) {
    struct table *table = read_table_id(catalog, in);
    struct slice name = read_sized(in);
    if (in->overrun) return NULL;
    if (!table) return table_gone();
    TRY(holds_drop(&table->holds, name));
    move_hold(catalog, table, false);
    return NULL;
}

static void move_holds(struct catalog *catalog, struct reader *in) {
    while (in->rest.size && !in->overrun) {
        struct table *table = read_table_id(catalog, in);
        if (table) move_hold(catalog, table, false);
    }
}

static void end_or_forget_ranges(struct catalog *catalog, struct reader *in, enum command kind) {
    while (in->rest.size && !in->overrun) {
        const struct tablet_record *tablet = read_tablet(catalog, in);
        if (!tablet || !tablet->range->is_dropped) continue;
        struct table *table = map_get(&catalog->tables, id_slice(&tablet->table->id));
        if (kind == FORGET_RANGES) {
            forget_range(catalog, table, tablet->range);
            continue;
        }
        VEC_EACH (range, &table->dropped)
            if (*range == tablet->range && !(*range)->ended) (*range)->ended = catalog->now;
    }
}

static void raise_level(struct catalog *catalog, struct reader *in) {
    uint32_t level = read_u32le(in);
    catalog->level = MAX(catalog->level, level);
}

static bool is_upheaval(enum command kind) {
    return kind == CREATE_TABLE || kind == DROP_TABLE || kind == ALTER_TABLE ||
           kind == PURGE_TABLES || kind == SET_MODE || kind == REPLACE_TABLETS ||
           kind == DROP_TABLE_AND_LAKES || kind == END_RANGES || kind == FORGET_RANGES;
}

static bool may_change_policy(enum command kind) {
    return kind == CREATE_TABLE || kind == DROP_TABLE || kind == ALTER_TABLE ||
           kind == PURGE_TABLES || kind == DROP_TABLE_AND_LAKES || kind == SET_GRANT;
}

struct error *catalog_apply(struct catalog *catalog, struct slice command) {
    struct reader in = {.rest = command};
    uint8_t kind = read_u8(&in);
    catalog->upheavals += is_upheaval(kind);
    if (may_change_policy(kind)) catalog->is_policy_made = false;
    switch (kind) {
    case CREATE_TABLE: TRY(create_table(catalog, &in)); break;
    case DROP_TABLE:
    case DROP_TABLE_AND_LAKES: TRY(drop_table(catalog, &in, kind)); break;
    case NOTE_REPLICAS: note_replicas(catalog, &in); break;
    case NOTE_MEMBERS: TRY(note_members(catalog, &in)); break;
    case ALTER_TABLE: TRY(alter_table(catalog, &in)); break;
    case SETTLE_TABLES:
    case PURGE_TABLES: settle_or_purge(catalog, &in, kind); break;
    case SET_MODE: set_mode(catalog, &in); break;
    case START_MOVE: TRY(start_move(catalog, &in)); break;
    case GIVE_UP_MOVES: give_up_moves(catalog, &in); break;
    case PIN_TABLET: TRY(pin_tablet(catalog, &in)); break;
    case LICENSE_REPLICAS: license_replicas(catalog, &in); break;
    case REPLACE_TABLETS: replace_tablets(catalog, &in); break;
    case NOTE_SERVERS: note_servers(catalog, &in); break;
    case KEEP_LAKE:
    case FORGET_LAKE: change_lake(catalog, &in, kind); break;
    case COMMIT_CONSUMER: TRY(commit_consumer(catalog, &in)); break;
    case DROP_CONSUMER: TRY(drop_consumer(catalog, &in)); break;
    case MOVE_HOLDS: move_holds(catalog, &in); break;
    case END_RANGES:
    case FORGET_RANGES: end_or_forget_ranges(catalog, &in, kind); break;
    case RAISE_LEVEL: raise_level(catalog, &in); break;
    case SET_GRANT: TRY(grants_apply(&catalog->grants, &in)); break;
    case CLAIM_CONSUMER: TRY(claim_consumer(catalog, &in)); break;
    case DOCKET_COMMAND: TRY(docket_apply(catalog, &in)); break;
    default: return error_new(ERR_UNSUPPORTED, "catalog command %d is not known", kind);
    }
    if (in.overrun || in.rest.size)
        return error_new(ERR_CORRUPT, "catalog command %d is malformed", kind);
    if (is_upheaval(kind)) docket_review(catalog);
    return NULL;
}

bool catalog_has_member(const struct catalog *catalog, struct id server) {
    MAP_EACH (entry, &catalog->tablets)
        if (tablet_index_of(entry->value, server) >= 0) return true;
    return false;
}

static void put_owners(struct buffer *out, const struct table *table) {
    MAP_EACH (entry, &table->holds.consumers) {
        const struct consumer *consumer = entry->value;
        if (!consumer->owner[0]) continue;
        put_section(out, SECTION_OWNER);
        put_owner(out, table->id, consumer->name, consumer->owner);
    }
}

void catalog_encode(const struct catalog *catalog, struct buffer *out) {
    put_varint(out, map_count(&catalog->servers));
    MAP_EACH (entry, &catalog->servers) put_server(out, entry->value);
    put_varint(out, map_count(&catalog->tables));
    MAP_EACH (entry, &catalog->tables) table_encode(entry->value, out);
    put_varint(out, map_count(&catalog->dropped));
    MAP_EACH (entry, &catalog->dropped) put_bytes(out, entry->key);
    MAP_EACH (entry, &catalog->modes) {
        put_bytes(out, entry->key);
        put_u8(out, *(const enum server_mode *)entry->value);
    }
    MAP_EACH (entry, &catalog->lakes) {
        put_id(out, (struct id){{0}});
        lake_record_encode(entry->value, out);
    }
    if (catalog->level) {
        put_section(out, SECTION_LEVEL);
        put_u32le(out, catalog->level);
    }
    MAP_EACH (entry, &catalog->grants.all) {
        put_section(out, SECTION_GRANT);
        grant_encode(entry->value, out);
    }
    MAP_EACH (entry, &catalog->tables) put_owners(out, entry->value);
    if (catalog->docket.last_id) {
        put_section(out, SECTION_DOCKET);
        docket_encode(&catalog->docket, out);
    }
}

static struct error *read_section(struct catalog *catalog, struct reader *in) {
    uint8_t tag = read_u8(in);
    switch (tag) {
    case SECTION_LEVEL: raise_level(catalog, in); return NULL;
    case SECTION_GRANT: return grants_apply(&catalog->grants, in);
    case SECTION_OWNER: read_owner(catalog, in); return NULL;
    case SECTION_DOCKET: docket_decode(in, &catalog->docket); return NULL;
    default: return error_new(ERR_CORRUPT, "the catalog has a section of the unknown kind %u", tag);
    }
}

struct error *catalog_decode(struct reader *in, struct catalog *catalog) {
    read_servers(in, &catalog->servers);
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--)
        TRY(read_table(in, catalog));
    for (size_t left = read_count(in, sizeof(struct id)); left > 0; left--)
        remember_dropped(catalog, read_id(in));
    while (in->rest.size && !in->overrun) {
        struct id server = read_id(in);
        if (id_is_zero(server))
            lake_records_keep(&catalog->lakes, lake_record_decode(in), true);
        else if (id_equal(server, section_mark()))
            TRY(read_section(catalog, in));
        else
            read_mode(catalog, in, server);
    }
    return in->overrun ? error_new(ERR_CORRUPT, "the catalog is cut short") : NULL;
}

void catalog_release(struct catalog *catalog) {
    MAP_EACH (entry, &catalog->tables) table_free(entry->value);
    MAP_EACH (entry, &catalog->servers) free(entry->value);
    MAP_EACH (entry, &catalog->modes) free(entry->value);
    MAP_EACH (entry, &catalog->lakes) free(entry->value);
    grants_release(&catalog->grants);
    docket_release(&catalog->docket);
    map_release(&catalog->lakes);
    map_release(&catalog->modes);
    map_release(&catalog->tables);
    map_release(&catalog->tables_by_name);
    map_release(&catalog->tablets);
    map_release(&catalog->servers);
    map_release(&catalog->dropped);
}
