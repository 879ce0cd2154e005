#include "tests/simulation/wounds.h"

#include <inttypes.h>

#include "base/log.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/faults.h"

/* For this long, the masters may give new tablets to a server that is no more. */
enum { MISSED_AFTER_MS = 6000 };

/* The budget */

static size_t count_doubts(struct run *run, enum role role) {
    size_t count = 0;
    for (struct node *node = run->nodes; node < run->nodes + run->node_count; node++)
        count += node->role == role && (node->in_doubt || node->errand != ERRAND_NONE);
    return count;
}

bool wounds_are_open(struct run *run, enum role role) {
    return count_doubts(run, role) > 0;
}

static bool is_within_budget(struct node *node) {
    struct run *run = node->run;
    bool is_replicated = node->role == MASTER
                             ? cluster_count(run, MASTER) >= 3 && audit_clients_know_another(node)
                             : run->replicas >= 3 && audit_can_spare(node);
    return is_replicated && node->errand == ERRAND_NONE && !node->has_moved &&
           count_doubts(run, node->role) == node->in_doubt;
}

bool wounds_claim(struct node *node) {
    struct run *run = node->run;
    if (!run->was_whole) return false;
    if (!is_within_budget(node)) {
        if (!run->reckless) return false;
        run->overdrawn = true;
    }
    node->in_doubt = true;
    return true;
}

bool wounds_claim_move(struct node *node) {
    if (!node->run->was_whole || wounds_are_open(node->run, MASTER) ||
        !audit_clients_know_another(node))
        return false;
    node->in_doubt = node->has_moved = true;
    return true;
}

static bool is_sound(struct node *node) {
    if (run_now_ms(node->run) < node->doubt_until_ms) return false;
    if (node->gone) return true;
    struct error *rot = audit_check_files(node);
    bool sound = !rot && !node->failed_disks && !node->restart_at_ms && sim_is_up(node->machine);
    error_free(rot);
    return sound;
}

static bool is_whole(struct run *run, enum role role) {
    struct error *err = audit_check_whole(run, role);
    error_free(err);
    return !err;
}

void wounds_review(struct run *run) {
    run->was_whole = run->was_whole || is_whole(run, MASTER);
    for (struct node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        if (!node->in_doubt || !is_whole(run, node->role) || !is_sound(node)) continue;
        log_info("the wounds of %s have healed", node->name);
        run->coverage->wounds_healed_in_the_storm += !run->calm;
        node->in_doubt = node->has_moved = false;
    }
}

/* The next wound goes where the budget allows it, mostly. */
static struct node *draw_patient_of(struct run *run, enum role role) {
    struct node *node = cluster_draw(run, role);
    if (!run->reckless)
        NODE_EACH (other, run, role)
            if (other->in_doubt) node = other;
    return node;
}

static struct node *draw_patient(struct run *run) {
    bool has_spare_masters = run->reckless || cluster_count(run, MASTER) >= 3;
    return draw_patient_of(run,
                           has_spare_masters && random_one_in(run->random, 2) ? MASTER : TSERVER);
}

/* Flipped bits */

static void count_flip(struct coverage *coverage, enum file_kind kind) {
    uint64_t *const counts[FILE_KINDS] = {
        [FILE_ROWSET] = &coverage->flips_in_rowsets,
        [FILE_DEATHS] = &coverage->flips_in_deaths,
        [FILE_MANIFEST] = &coverage->flips_in_manifests,
        [FILE_SEGMENT] = &coverage->flips_in_the_log,
        [FILE_CATALOG] = &coverage->flips_in_the_catalog,
        [FILE_SMALL] = &coverage->flips_in_small_files,
    };
    ++*counts[kind];
}

/* First a kind of file, or the most numerous kind would take nearly all flips. */
static const struct sim_file *draw_file(struct node *node, struct arena *arena) {
    struct random *random = node->run->random;
    struct sim_file *files = NULL, *of_kind[FILE_KINDS] = {0}, *drawn = NULL;
    size_t count = sim_list_files(node->machine, arena, &files), seen[FILE_KINDS] = {0}, total = 0;
    for (struct sim_file *file = files; file < files + count; file++) {
        enum file_kind kind = audit_file_kind(file->path);
        if (file->size && !file->rotten && kind != FILE_UNREAD &&
            random_one_in(random, ++seen[kind]))
            of_kind[kind] = file;
    }
    static const size_t weights[FILE_KINDS] = {
        [FILE_ROWSET] = 10, [FILE_DEATHS] = 3,  [FILE_MANIFEST] = 2,
        [FILE_SEGMENT] = 4, [FILE_CATALOG] = 4, [FILE_SMALL] = 1,
    };
    for (size_t kind = 0; kind < FILE_KINDS; kind++) {
        if (!of_kind[kind]) continue;
        total += weights[kind];
        if (random_below(random, total) < weights[kind]) drawn = of_kind[kind];
    }
    return drawn;
}

static void flip_bit(struct node *node, const struct sim_file *file) {
    struct run *run = node->run;
    /* A segment ends in reserved space, so its first bytes are the ones that matter. */
    bool is_segment = audit_file_kind(file->path) == FILE_SEGMENT;
    uint64_t span = is_segment ? run_draw_scale(run, MIN(file->size, KIB), file->size) : file->size;
    uint64_t bit = random_below(run->random, 8 * span);
    /* After a power cut, no log can tell such a flip from a write that was torn. */
    if (is_segment && audit_may_be_in_last_batch(node, file->path, bit / 8)) return;
    if (!wounds_claim(node)) return;
    log_info("a bit flips in byte %" PRIu64 " of %s on %s", bit / 8, file->path, node->name);
    CHECK(sim_flip_bit(node->machine, file->path, bit));
    run->bits_flipped = node->had_flips = true;
    count_flip(run->coverage, audit_file_kind(file->path));
}

/* With a restart, it is start-up that meets the damage, before the scrub has mended it. */
void wound_flip_bits(struct run *run) {
    struct node *node = draw_patient(run);
    struct arena arena CLEANUP(arena_release) = {0};
    for (uint64_t i = run_draw_scale(run, 1, 5); i > 0; i--) {
        const struct sim_file *file = draw_file(node, &arena);
        if (file) flip_bit(node, file);
    }
    if (node->in_doubt && random_below(run->random, 3) < (node->role == MASTER ? 2 : 1))
        node->restart_at_ms = run_now_ms(run) + run_draw_scale(run, 1, 500);
}

/* So many that a scan, a write or a compaction meets one before the scrub does. */
void wound_rot_rowsets(struct run *run) {
    struct node *node = draw_patient_of(run, TSERVER);
    struct arena arena CLEANUP(arena_release) = {0};
    struct sim_file *files = NULL;
    size_t count = sim_list_files(node->machine, &arena, &files);
    for (const struct sim_file *file = files; file < files + count; file++)
        if (file->size && !file->rotten && audit_file_kind(file->path) == FILE_ROWSET)
            flip_bit(node, file);
}

/* Disks and servers */

void wound_fail_disk(struct run *run) {
    struct node *node = draw_patient(run);
    size_t index = random_below(run->random, cluster_disks(node));
    if (node->failed_disks || !wounds_claim(node)) return;
    log_info("disk %zu of %s fails", index + 1, node->name);
    run->coverage->disks_failed++;
    run->disks_failed = node->had_errors = true;
    node->failed_disks |= 1U << index;
    sim_set_disk_state(cluster_disk(node, index),
                       random_one_in(run->random, 3) ? SIM_DISK_READ_ONLY : SIM_DISK_FAILED);
    bool is_vital = index == cluster_log_disk(node) || node->data_disks == 1;
    if (is_vital || random_one_in(run->random, 2)) node->new_disk_at_ms = faults_draw_end(run);
}

static void wipe(struct node *node) {
    log_info("%s is wiped", node->name);
    sim_crash(node->machine, SIM_POWER_CUT);
    for (size_t i = 0; i < cluster_disks(node); i++) sim_wipe_disk(cluster_disk(node, i));
    node->failed_disks = 0;
    node->wipes++;
    node->formatted = false;
    node->doubt_until_ms = run_now_ms(node->run) + (node->role == TSERVER ? MISSED_AFTER_MS : 0);
}

static void lose(struct node *node) {
    log_info("%s is lost for good", node->name);
    sim_crash(node->machine, SIM_POWER_CUT);
    node->gone = true;
    node->doubt_until_ms = run_now_ms(node->run) + MISSED_AFTER_MS;
    if (node->role == MASTER) node->errand = ERRAND_REMOVE;
}

/* Even a reckless seed keeps a catalog: masters that are all empty rightly found a new cluster. */
static bool claim_wholly(struct node *node) {
    return (node->role == TSERVER || is_within_budget(node)) && wounds_claim(node);
}

void wound_wipe_server(struct run *run) {
    struct node *node = draw_patient(run);
    if (!claim_wholly(node)) return;
    ++*(node->role == MASTER ? &run->coverage->masters_wiped : &run->coverage->tservers_wiped);
    wipe(node);
}

void wound_lose_server(struct run *run) {
    struct node *node = draw_patient(run);
    if (cluster_count(run, node->role) == 1 || !cluster_can_grow(run) || !claim_wholly(node))
        return;
    ++*(node->role == MASTER ? &run->coverage->masters_lost : &run->coverage->tservers_lost);
    lose(node);
}

/* Sometimes it was only the cable. */
static void replace_disk(struct node *node, size_t index) {
    struct run *run = node->run;
    bool is_back = random_one_in(run->random, 3) || (node->role == MASTER && run->overdrawn);
    log_info("disk %zu of %s is %s", index + 1, node->name, is_back ? "back" : "replaced");
    run->coverage->disks_replaced++;
    sim_crash(node->machine, SIM_POWER_CUT);
    node->failed_disks &= ~(1U << index);
    if (is_back)
        sim_set_disk_state(cluster_disk(node, index), SIM_DISK_SOUND);
    else if (index == cluster_log_disk(node) || node->role == MASTER || !node->formatted)
        wipe(node);
    else
        sim_wipe_disk(cluster_disk(node, index));
}

void wounds_replace_disks(struct node *node) {
    while (node->failed_disks) replace_disk(node, (size_t)__builtin_ctz(node->failed_disks));
}

static bool has_rotten_small_file(struct node *node) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct sim_file *files = NULL;
    for (size_t i = sim_list_files(node->machine, &arena, &files); i-- > 0;)
        if (files[i].rotten && audit_file_kind(files[i].path) == FILE_SMALL) return true;
    return false;
}

void wounds_handle_refusal(struct node *node, const struct error *err) {
    struct run *run = node->run;
    log_info("%s could not start: %s", node->name, err->text);
    sim_crash(node->machine, SIM_KILL);
    if (err->code == ERR_NO_SPACE && node->disks_sound_at_ms) return;
    bool needs_every_disk = node->role == MASTER || !node->formatted || node->data_disks == 1;
    if (node->failed_disks &&
        (needs_every_disk || node->failed_disks >> cluster_log_disk(node) & 1)) {
        if (!node->new_disk_at_ms) node->new_disk_at_ms = faults_draw_end(run);
        return;
    }
    if (!has_rotten_small_file(node) && !run->overdrawn)
        run_fail(run, "%s could not start: %s", node->name, err->text);
    node->hopeless = node->role == MASTER && run->overdrawn;
    if (node->hopeless) return;
    run->coverage->unusable_servers_wiped++;
    wipe(node);
}

void wounds_handle_start(struct node *node) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct sim_file *files = NULL;
    for (size_t i = sim_list_files(node->machine, &arena, &files); i-- > 0;) {
        if (!files[i].rotten || !strstr(files[i].path, "/puku/identity")) continue;
        node->failed_disks |= 1U << cluster_disk_of(node, files[i].path);
        node->new_disk_at_ms = faults_draw_end(node->run);
    }
}
