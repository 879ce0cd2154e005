/* store_faults.c: what befalls a request to the lake, or the server that makes it. */
#include "base/log.h"
#include "tests/simulation/faults.h"
#include "tests/simulation/warehouse.h"

enum kind { SLOW_DOWN, FULL, LOST_REQUEST, LOST_ANSWER, LATE, CRASH, PAUSE, STRAND, OUTAGE };
enum { KINDS = OUTAGE + 1 };

static struct node *node_on(struct run *run, const struct sim_machine *machine) {
    NODE_EACH (node, run, SERVERS)
        if (node->machine == machine) return node;
    CHECK(machine == run->warehouse->command.node.machine);
    return &run->warehouse->command.node;
}

/* The request is acted on all the same. */
static void crash(struct node *node) {
    log_info("%s crashes in a call to the store", node->name);
    node->run->coverage->crashes_in_store_calls++;
    sim_crash(node->machine, random_one_in(node->run->random, 2) ? SIM_KILL : SIM_POWER_CUT);
}

/* The request is acted on once it goes on. */
static void pause_caller(struct node *node) {
    struct run *run = node->run;
    if (node->stop_began_ms) return;
    log_info("%s is paused in a call to the store", node->name);
    run->coverage->pauses_in_store_calls++;
    sim_pause(node->machine, true);
    node->thaw_at_ms = run_now_ms(run) + run_draw_scale(run, run->silence_ms, 5 * run->silence_ms);
    sim_stall(run->sim, 1);
}

/* The master gives a task up that is still at work, and rolls its round back. */
static void strand(struct node *node) {
    struct run *run = node->run;
    log_info("%s loses its streams, and waits long for the store", node->name);
    sim_reset_streams(node->machine);
    sim_stall(run->sim, run_draw_scale(run, run->silence_ms / 8, 2 * run->silence_ms));
}

static void begin_outage(struct warehouse *self) {
    struct run *run = self->run;
    self->outage = random_one_in(run->random, 2) ? S3_IS_FULL : S3_LOSES_REQUEST;
    self->outage_until_ms = faults_draw_end(run);
    log_info("the store is %s", self->outage == S3_IS_FULL ? "full" : "down");
}

/* For longer than a read of a cold file is tried. */
static void shut_out(struct warehouse *self, const struct node *node) {
    log_info("%s cannot read the store for some seconds", node->name);
    self->shut_out = node;
    self->shut_out_until_ms = run_now_ms(self->run) + 3500 + random_below(self->run->random, 3000);
}

static bool is_shut_out(struct warehouse *self, const struct node *node) {
    struct run *run = self->run;
    if (run_now_ms(run) < self->shut_out_until_ms) return node == self->shut_out;
    if (cold_files_are_open(node) && random_one_in(run->random, 30)) shut_out(self, node);
    return false;
}

static enum s3_fate strike(struct warehouse *self, struct node *node, bool writes) {
    struct random *random = self->run->random;
    if (run_now_ms(self->run) < self->outage_until_ms) return self->outage;
    if (!writes && is_shut_out(self, node)) return S3_LOSES_REQUEST;
    if (self->run->is_fair ||
        !random_one_in(random, writes ? self->fault_rarity : 4 * self->fault_rarity))
        return S3_WORKS;
    enum kind kind = (enum kind)random_below(random, KINDS);
    if (!(self->fault_kinds >> kind & 1)) return S3_WORKS;
    switch (kind) {
    case SLOW_DOWN: return S3_SLOWS_DOWN;
    case FULL: return S3_IS_FULL;
    case LOST_REQUEST: return S3_LOSES_REQUEST;
    case LOST_ANSWER: return S3_LOSES_ANSWER;
    case LATE: return S3_ACTS_LATE;
    case CRASH: crash(node); break;
    case PAUSE: pause_caller(node); break;
    case STRAND: strand(node); break;
    case OUTAGE: begin_outage(self); break;
    }
    return S3_WORKS;
}

/* Few requests are those at which a decision or a service can be overtaken, so these aim at them.
 */
static void ambush(struct warehouse *self, struct node *node, const char *key) {
    struct run *run = self->run;
    if (node->role != MASTER && self->services_at_work && random_one_in(run->random, 3))
        strand(node);
    else if (strstr(key, ".state") && cluster_count(run, MASTER) > 1 &&
             random_one_in(run->random, 6))
        pause_caller(node);
}

static enum s3_fate on_request(void *arg, struct sim_machine *from, const char *method,
                               const char *key) {
    struct warehouse *self = arg;
    struct coverage *coverage = self->run->coverage;
    bool writes = strcmp(method, "GET") != 0, adds = writes && strcmp(method, "DELETE") != 0;
    self->writes += writes;
    if (!self->run->calm && !self->run->is_fair && self->ambushes && adds)
        ambush(self, node_on(self->run, from), key);
    enum s3_fate fate = self->run->calm ? S3_WORKS : strike(self, node_on(self->run, from), writes);
    if (fate == S3_IS_FULL && !adds) fate = S3_WORKS;
    self->has_failed_a_read |= !writes && fate != S3_WORKS;
    coverage->store_refusals += fate == S3_SLOWS_DOWN;
    coverage->store_refusals_for_space += fate == S3_IS_FULL;
    coverage->store_requests_lost += fate == S3_LOSES_REQUEST;
    coverage->store_answers_lost += fate == S3_LOSES_ANSWER;
    coverage->store_requests_late += fate == S3_ACTS_LATE;
    if (writes || fate != S3_WORKS) log_debug("%s %s has fate %d", method, key, (int)fate);
    return fate;
}

void store_faults_draw(struct warehouse *self) {
    struct run *run = self->run;
    self->fault_kinds = random_next(run->random);
    if (random_one_in(run->random, 2)) self->fault_kinds &= random_next(run->random);
    self->ambushes = random_one_in(run->random, 2);
    self->fault_rarity = run_draw_scale(run, 3, 48);
    /* Longer than a pause or a wait for the store. */
    run->master_options.lake_linger_ms = 6 * run->silence_ms;
    if (self->fault_kinds >> LATE & 1) self->lateness_ms = run_draw_scale(run, 100, 1000);
    sim_s3_set_lateness(self->s3, self->lateness_ms);
    sim_s3_set_faults(self->s3, on_request, self);
}
