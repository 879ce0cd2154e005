#include "master/lake/chores.h"

#include <ctype.h>

#include "base/log.h"
#include "master/lake/hold.h"

enum { NAME_BYTES = 64, ID_DIGITS = 12 };

/* In the catalog */

/* Consumes command. */
static void propose(struct keeper *keeper, struct buffer *command) {
    struct master *master = keeper->master;
    struct error *err =
        catalog_group_propose(&master->group, buffer_slice(command), keeper_step_done, keeper);
    if (err) env_post_done(master->env, keeper_step_done, keeper, err);
    buffer_release(command);
}

/* The name is only there for people, so it keeps no byte that could mean something in a path. */
static char *location_for(const char *root, const char *table_name, struct id id) {
    char name[NAME_BYTES + 1] = "";
    for (size_t i = 0; i < NAME_BYTES && table_name[i]; i++)
        name[i] = isascii(table_name[i]) && isalnum(table_name[i]) ? table_name[i] : '_';
    /* Hadoop takes a name that starts with "_" for that of a hidden folder. */
    return xformat("%s/%s%s-%.*s", root, name[0] == '_' ? "t" : "", name, ID_DIGITS,
                   id_format(id).text);
}

void chore_register(struct keeper *keeper) {
    struct master *master = keeper->master;
    struct error *err = lakes_check_root(&master->lakes);
    if (err) {
        env_post_done(master->env, keeper_step_done, keeper, err);
        return;
    }
    const struct table *table = keeper_table(keeper);
    struct id id = id_random(master->env);
    char *location AUTO_FREE = location_for(master->lakes.root, table->traits.name, id);
    struct lake_record *record AUTO_FREE = lake_record_new(keeper->key, id, location);
    record->hold_ms = hold_at_rest_ms(settings_lake(table->traits.settings));
    log_info("table \"%s\" is to be exported to %s", table->traits.name, location);
    struct buffer command = {0};
    command_keep_lake(record, &command);
    propose(keeper, &command);
}

void chore_unregister(struct keeper *keeper) {
    const struct lake_record *record = keeper_record(keeper);
    log_info("%s has been %s", record->location, record->purges ? "purged" : "left as it is");
    struct buffer command = {0};
    command_forget_lake(record, &command);
    propose(keeper, &command);
}

/* In the lake */

/* The first part is what each kind of chore may set. */
struct chore {
    struct keeper *keeper;
    enum effort effort;
    bool settles, is_final;
    struct tier_change change;

    struct ledger *ledger;
    struct lake_policy policy;
    uint64_t wall_ms, horizon_ms;
};

static void finish(void *arg, struct error *err) {
    struct chore *chore AUTO_FREE = arg;
    if (chore->settles && !err) doubts_settle(&chore->keeper->doubts, chore->is_final);
    tier_change_release(&chore->change);
    keeper_step_done(chore->keeper, err);
}

static void start(job_fn *job, struct chore chore) {
    struct keeper *keeper = chore.keeper;
    const struct table *table = keeper_table(keeper);
    chore.ledger = &keeper->ledger;
    chore.wall_ms = keeper_wall_ms(keeper);
    if (table) chore.policy = keeper_policy(table, keeper->ledger.state->schema);
    chore.horizon_ms =
        ages_horizon(&keeper->ages, chore.policy.keep_ms, env_now_ms(keeper->master->env));
    env_work(keeper->master->env, LANE_LAKE, job, finish, xmemdup(&chore, sizeof chore));
}

static struct error *recover(void *arg) {
    return ledger_recover(((struct chore *)arg)->ledger);
}

static struct error *settle(void *arg) {
    struct chore *chore = arg;
    return error_wrap(ledger_settle(chore->ledger, chore->is_final, chore->wall_ms),
                      "could not sweep");
}

static struct error *plan(void *arg) {
    struct chore *chore = arg;
    return error_wrap(ledger_plan(chore->ledger, &chore->policy, chore->effort, chore->wall_ms),
                      "could not store plans");
}

static struct error *clean(void *arg) {
    struct chore *chore = arg;
    return error_wrap(ledger_clean(chore->ledger, chore->horizon_ms, chore->wall_ms),
                      "could not clean");
}

static struct error *tier(void *arg) {
    struct chore *chore = arg;
    return error_wrap(ledger_tier(chore->ledger, &chore->policy, &chore->change, chore->wall_ms),
                      "could not store which ranges are cold");
}

static struct error *purge(void *arg) {
    return error_wrap(objects_purge(((struct chore *)arg)->ledger->objects), "could not purge");
}

void chore_recover(struct keeper *keeper) {
    start(recover, (struct chore){.keeper = keeper});
}

void chore_settle(struct keeper *keeper, bool is_final) {
    start(settle, (struct chore){keeper, .settles = true, .is_final = is_final});
}

void chore_plan(struct keeper *keeper, enum effort effort) {
    start(plan, (struct chore){keeper, .effort = effort});
}

void chore_clean(struct keeper *keeper) {
    start(clean, (struct chore){.keeper = keeper});
}

void chore_tier(struct keeper *keeper, struct tier_change change) {
    start(tier, (struct chore){keeper, .change = change});
}

void chore_purge(struct keeper *keeper) {
    start(purge, (struct chore){.keeper = keeper});
}
