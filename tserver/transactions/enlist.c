/* From a transaction's first write to its stage. A guest is one user in one transaction:
 *
 *     asking --the master enlists the tablet--> joining --the entry is applied--> admitted
 *
 * A join is proposed only by the guest that asked, and a guest outlives neither its term nor an
 * order for its transaction. So no late answer opens a stage after its end. */
#include "server/level.h"
#include "tserver/transactions/internal.h"

enum {
    MAX_GUESTS = 2 * MAX_STAGES,
    RENEW_MS = 2000, /* Writes keep their transaction alive by asking again so often. */
    IDLE_MS = 60000,
};

struct guest {
    struct link link;
    struct replica *replica; /* NULL once it is dismissed. It is freed when it is not asking. */
    Puku__EnlistRequest request;
    struct id tablet, cluster;
    bool is_asking, is_admitted;
    uint64_t asked_ms;
    uint64_t join_index; /* 0 unless it is joining. */
    struct list writes;
    char user[];
};

static uint64_t transaction_of(const struct guest *guest) {
    return (uint64_t)guest->request.id;
}

static bool has_stage(const struct guest *guest) {
    return stage_find(guest->replica->tablet, transaction_of(guest), &(struct stage_status){0});
}

static void dismiss(struct guest *guest, const struct error *err) {
    list_remove(&guest->replica->party.guests, &guest->link);
    guest->replica = NULL;
    parking_empty(&guest->writes, err);
    if (!guest->is_asking) free(guest);
}

static void turn_away(struct guest *guest, struct error *err) {
    dismiss(guest, err);
    error_free(err);
}

static void admit(struct guest *guest) {
    guest->is_admitted = true;
    parking_empty(&guest->writes, NULL);
}

static struct error *join(struct guest *guest, const Puku__EnlistReply *answer) {
    if (!answer->terms)
        return error_new(ERR_CANCELLED, "%s", answer->refusal ?: "the transaction is not open");
    if (has_stage(guest)) {
        admit(guest);
        return NULL;
    }
    struct entry entry = {.kind = ENTRY_JOIN};
    TRY(terms_from_pb(guest->request.id, answer->terms, &entry.terms));
    return party_propose(guest->replica, &entry, &guest->join_index);
}

static void on_answer(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct guest *guest = arg;
    bool may_pass = err && err->code != ERR_DENIED;
    guest->is_asking = false;
    if (!guest->replica || (may_pass && guest->is_admitted)) {
        if (!guest->replica) free(guest);
        error_free(err);
        return;
    }
    if (may_pass) err->code = ERR_BUSY;
    if (!err) err = join(guest, reply->message);
    if (err) turn_away(guest, err);
}

static void ask(struct guest *guest) {
    struct shard *shard = guest->replica->shard;
    guest->is_asking = true;
    guest->asked_ms = env_now_ms(shard->env);
    liaison_call(shard, &RPC_ENLIST, &guest->request, on_answer, guest);
}

static struct guest *find_guest(const struct replica *replica, uint64_t transaction,
                                const struct caller *caller) {
    const char *user = caller->kind == CALLER_USER ? caller->name : "";
    LIST_EACH (guest, &replica->party.guests, struct guest, link)
        if (transaction_of(guest) == transaction && strcmp(guest->user, user) == 0) return guest;
    return NULL;
}

static struct guest *add_guest(struct replica *replica, uint64_t transaction,
                               const struct caller *caller) {
    struct server *server = server_of(replica);
    size_t name_size = caller->kind == CALLER_USER ? strlen(caller->name) : 0;
    struct guest *guest = xcalloc(1, sizeof *guest + name_size + 1);
    guest->replica = replica;
    guest->tablet = replica->id;
    guest->cluster = identity_cluster(server->identity);
    copy_bytes(guest->user, caller->name, name_size);
    guest->request = (Puku__EnlistRequest)PUKU__ENLIST_REQUEST__INIT;
    guest->request.id = (int64_t)transaction;
    guest->request.tablet_id = pb_id(&guest->tablet);
    PB_SET(&guest->request, cluster_id, pb_id(&guest->cluster));
    if (!access_allows(server->access, caller, RIGHT_ADMIN_ALL, NULL))
        guest->request.user = guest->user;
    list_push(&replica->party.guests, &guest->link);
    vigil_begin(replica);
    return guest;
}

bool transactions_admit(struct replica *replica, uint64_t transaction,
                        const struct rpc_call *call) {
    struct guest *guest = find_guest(replica, transaction, call->caller);
    if (!guest || !guest->is_admitted) return false;
    if (!guest->is_asking && env_now_ms(replica->shard->env) - guest->asked_ms >= RENEW_MS)
        ask(guest);
    return true;
}

struct error *transactions_enlist(struct replica *replica, uint64_t transaction,
                                  struct waiter waiter) {
    TRY(level_require(server_of(replica), LEVEL_TRANSACTIONS, "transactions"));
    struct guest *guest = find_guest(replica, transaction, waiter.call->caller);
    if (!party_is_current(replica) || (!guest && replica->party.guests.count >= MAX_GUESTS))
        return error_new(ERR_BUSY, "too busy: tablet %s can take no new transaction just now",
                         id_format(replica->id).text);
    if (!guest) ask(guest = add_guest(replica, transaction, waiter.call->caller));
    return parking_join(replica->shard, &guest->writes, waiter);
}

void guests_review(struct replica *replica, uint64_t applied_index) {
    LIST_EACH (guest, &replica->party.guests, struct guest, link) {
        if (!guest->join_index || guest->join_index > applied_index) continue;
        guest->join_index = 0;
        if (has_stage(guest))
            admit(guest);
        else
            turn_away(guest, error_new(ERR_BUSY, "too busy: %d transactions are open on tablet %s",
                                       MAX_STAGES, id_format(replica->id).text));
    }
}

void guests_dismiss(struct replica *replica, uint64_t transaction, const struct error *err) {
    LIST_EACH (guest, &replica->party.guests, struct guest, link)
        if (!transaction || transaction_of(guest) == transaction) dismiss(guest, err);
}

void guests_forget_idle(struct replica *replica) {
    LIST_EACH (guest, &replica->party.guests, struct guest, link)
        if (guest->is_admitted && env_now_ms(replica->shard->env) - guest->asked_ms >= IDLE_MS)
            dismiss(guest, NULL);
}
