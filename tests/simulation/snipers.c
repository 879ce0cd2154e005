/* snipers.c: watches the steps of the bank's transactions, and kills their client, the leader of
 * one of their tablets or the leading master in the instant of one. The aims take turns, and each
 * has its own count, so the suite fails unless every step has cost each of the three its life. */
#include <inttypes.h>

#include "base/log.h"
#include "master/catalog_group.h"
#include "master/transactions/docket.h"
#include "rpc/transactions.h"
#include "storage/cold.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/bank.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/probes.h"
#include "tserver/replica.h"

WRAP(command_decide_transaction);
WRAP(rpc_call_reply);
WRAP(stage_join);
WRAP(stage_prepare);
WRAP(stage_release);
WRAP(stage_commit);

#define STEP_NAME(unused, step) AT_##step,
enum step { COMMIT_STEPS(STEP_NAME, ) STEPS };
enum victim { THE_CLIENT, A_LEADER, THE_MASTER, VICTIMS };

/* Coprime to the number of aims, so that a seed's few are unlike each other. */
enum { STRIDE = 7 };

#define STEP_COUNTS(unused, step)                                                                  \
    {#step,                                                                                        \
     {offsetof(struct coverage, clients_killed_##step),                                            \
      offsetof(struct coverage, leaders_killed_##step),                                            \
      offsetof(struct coverage, masters_killed_##step)}},

static const struct {
    const char *name;
    size_t counts[VICTIMS];
} steps[STEPS] = {COMMIT_STEPS(STEP_COUNTS, )};

static bool leads(const struct node *node, struct id group) {
    struct raft_group *raft =
        sim_is_up(node->machine) ? map_get(&node->groups, id_slice(&group)) : NULL;
    return raft && raft_group_status(raft).role == RAFT_LEADER;
}

static struct node *find_leader(struct run *run, struct id group) {
    NODE_EACH (node, run, SERVERS)
        if (leads(node, group)) return node;
    return NULL;
}

static struct node *draw_party(struct run *run, const struct deal *deal) {
    struct node *drawn = NULL;
    size_t seen = 0;
    NODE_EACH (node, run, TSERVER) {
        for (size_t i = 0; node->tserver && i < node->env->loop_count; i++) {
            MAP_EACH (entry, &node->tserver->shards[i].replicas) {
                const struct replica *replica = entry->value;
                if (replica_is_running(replica) && leads(node, replica->id) &&
                    bank_involves(run->bank, deal, replica->tablet) &&
                    random_one_in(run->random, ++seen))
                    drawn = node;
            }
        }
    }
    return drawn;
}

/* The tablet is the one that the step concerns, or zero. */
static struct node *find_victim(struct bank *bank, enum victim victim, uint64_t transaction,
                                struct id tablet) {
    struct run *run = bank->run;
    const struct deal *deal = bank_find_deal(bank, transaction);
    if (!deal) return NULL;
    if (victim == THE_MASTER) return find_leader(run, CATALOG_GROUP_ID);
    if (victim == A_LEADER)
        return id_is_zero(tablet) ? draw_party(run, deal) : find_leader(run, tablet);
    struct node *node = teller_node_of(bank, deal);
    return node == &run->nodes[STEADY_CLIENTS] && sim_is_up(node->machine) ? node : NULL;
}

static void reach(enum step step, int64_t transaction, struct id tablet) {
    struct run *run = probes_run();
    struct bank *bank = run->bank;
    if (!bank || run->calm || run_now_ms(run) < bank->aim_from_ms || bank->aim % STEPS != step)
        return;
    enum victim victim = bank->aim / STEPS % VICTIMS;
    struct node *node = find_victim(bank, victim, (uint64_t)transaction, tablet);
    if (!node) return;
    enum sim_crash how = random_one_in(run->random, 3) ? SIM_POWER_CUT : SIM_KILL;
    /* Or a moment later, when the step's entry may have reached others and not its own disk. */
    if (victim != THE_CLIENT && random_one_in(run->random, 4)) {
        sim_crash_at_file_call(node->machine, how, run_draw_scale(run, 1, 4));
        bank->aim_from_ms = run_now_ms(run) + run->silence_ms;
        return;
    }
    log_info("%s dies while transaction %" PRId64 " is %s", node->name, transaction,
             steps[step].name);
    ++*(uint64_t *)((char *)run->coverage + steps[step].counts[victim]);
    bank->has_shot_client |= victim == THE_CLIENT;
    bank->aim += STRIDE;
    bank->aim_from_ms = run_now_ms(run) + run_draw_scale(run, 20, 2 * run->silence_ms);
    sim_crash(node->machine, how);
    /* Most are soon back, or a storm would hold few commits. */
    if (victim != THE_CLIENT && !random_one_in(run->random, 4))
        node->boot_at_ms = run_now_ms(run) + run_draw_scale(run, 10, 200);
}

void snipers_tick(struct bank *bank) {
    if (bank->has_shot_client) faults_restart_client(bank->run);
    bank->has_shot_client = false;
}

/* Calls */

static struct id tablet_of(ProtobufCBinaryData bytes) {
    struct id id;
    CHECK(!id_from_pb(bytes, &id));
    return id;
}

static void reach_by_call(const struct rpc_method *method, const void *request, bool is_answered) {
    const Puku__EnlistRequest *enlist = request;
    const Puku__PrepareRequest *prepare = request;
    const Puku__FinishRequest *finish = request;
    if (method == &RPC_ENLIST)
        reach(is_answered ? AT_enlisted : AT_enlisting, enlist->id, tablet_of(enlist->tablet_id));
    else if (method == &RPC_COMMIT_TRANSACTION)
        reach(is_answered ? AT_acknowledged : AT_requested,
              ((const Puku__TransactionRequest *)request)->id, (struct id){0});
    else if (method == &RPC_PREPARE_TRANSACTION)
        reach(is_answered ? AT_voted : AT_preparing, prepare->id, tablet_of(prepare->tablet_id));
    else if (method == &RPC_FINISH_TRANSACTION && finish->has_commit)
        reach(is_answered ? AT_finished : AT_decided, finish->id, tablet_of(finish->tablet_id));
}

void snipers_see_call(const struct rpc_method *method, const void *request) {
    reach_by_call(method, request, false);
}

void __wrap_rpc_call_reply(struct rpc_call *call, const void *reply) {
    reach_by_call(call->method, call->request, true);
    __real_rpc_call_reply(call, reply);
}

/* Entries */

void __wrap_command_decide_transaction(int64_t id, uint32_t revision, uint64_t prepared,
                                       struct buffer *out) {
    __real_command_decide_transaction(id, revision, prepared, out);
    reach(AT_deciding, id, (struct id){0});
}

static struct id id_of(const struct tablet *tablet) {
    struct id id;
    CHECK(audit_tablet_of(tablet_folder(tablet), &id));
    return id;
}

enum stage_answer __wrap_stage_join(struct tablet *tablet, struct position position,
                                    const struct stage_terms *terms) {
    enum stage_answer answer = __real_stage_join(tablet, position, terms);
    probes_compare(tablet, position, answer + terms->transaction, false);
    reach(AT_joined, (int64_t)terms->transaction, id_of(tablet));
    return answer;
}

struct error *__wrap_stage_prepare(struct tablet *tablet, struct position position,
                                   const struct stage_terms *terms, uint64_t attempt,
                                   struct stage_vote *out) {
    TRY(__real_stage_prepare(tablet, position, terms, attempt, out));
    probes_compare(tablet, position, out->answer + out->prepared, false);
    if (out->answer == STAGE_OK) reach(AT_prepared, (int64_t)terms->transaction, id_of(tablet));
    return NULL;
}

void __wrap_stage_release(struct tablet *tablet, struct position position, uint64_t transaction,
                          uint64_t attempt) {
    bool was_prepared = tablet_prepared(tablet);
    __real_stage_release(tablet, position, transaction, attempt);
    probes_run()->coverage->stages_released += was_prepared && !tablet_prepared(tablet);
}

/* Once one tablet shows a commit, every later read of any other must. */
struct error *__wrap_stage_commit(struct tablet *tablet, struct position position,
                                  uint64_t transaction, uint64_t attempt, uint64_t timestamp,
                                  bool *done) {
    struct bank *bank = probes_run()->bank;
    struct deal *deal = bank_find_deal(bank, transaction);
    CHECK(deal);
    bank_note_effect(bank, deal, timestamp);
    deal->shown = deal->shown ?: books_next_moment(&bank->books);
    struct stage_status stage;
    bool has_stage = stage_find(tablet, transaction, &stage);
    if (has_stage && (stage.state != STAGE_PREPARED || tablet_prepared(tablet) >= timestamp))
        run_fail(bank->run, "deal %zu commits on a tablet that is not prepared", deal->number);
    TRY(__real_stage_commit(tablet, position, transaction, attempt, timestamp, done));
    if (!*done) return NULL;
    probes_compare(tablet, position, timestamp, true);
    bank->run->coverage->commits_on_cold_tablets += has_stage && tablet_has_cold_files(tablet);
    bank->run->coverage->flushed_stages_committed += has_stage && stage.disk_bytes;
    reach(AT_committed, (int64_t)transaction, id_of(tablet));
    return NULL;
}
