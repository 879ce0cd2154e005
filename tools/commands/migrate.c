/* migrate.c: puku migrate. Finds the tables, gives each its rounds (tools/migrate/move.h) until
 * there is nothing left to do or it is told to stop, and reports. */
#include <fnmatch.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/uv/env_uv.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"
#include "tools/migrate/move.h"
#include "tools/patterns.h"

enum {
    COPY_INTERVALS = 20, /* Of copying between two rounds of the tables that are already copied. */
    DEFAULT_INTERVAL_MS = 1000,
    MAX_FAILURES = 3, /* In a row, of one table, unless it is being followed. */
    MAX_VERIFICATIONS = 100,
};

static const struct flag from_flag = {"from", "H:P,...",
                                      .help = "the source's masters (default: --masters)"};
static const struct flag to_flag = {"to", "H:P,...",
                                    .help = "the target's masters (default: --masters)"};
static const struct flag secure_flag = {
    "secure", "from|to|both", .help = "which cluster the CA and the token are for (default: to)"};
static const struct flag follow_flag = {"follow",
                                        .help = "keep applying changes until Ctrl-C or SIGTERM"};
static const struct flag interval_flag = {"interval", "TIME",
                                          .help = "between two looks for changes (default: 1s)"};
static const struct flag dry_run_flag = {"dry-run",
                                         .help = "only say what would be done, and what blocks it"};
static const struct flag overwrite_flag = {
    "overwrite", .help = "make tables equal to the source even if they hold other rows"};
static const struct flag replicas_flag = {
    "replicas", "N", .help = "for the target's tables (default: the source's)"};
static const struct flag state_flag = {"state", "DIR",
                                       .help = "where progress is kept (default: ./puku-migrate)"};

struct job {
    struct move move;
    const char *name;   /* As it was found. */
    const char *result; /* NULL while it goes on. */
    bool planned, succeeded;
    unsigned failures;
    struct tally tally;
    int64_t later_changes; /* -1 if they were not counted. */
};

struct run {
    struct args *args;
    struct words patterns;
    bool follows;
    uint64_t interval_ms;
    struct remote source, target;
    struct migration migration;
    struct map jobs; /* By the id of the source table. */
    struct map owners;
};

static volatile sig_atomic_t interrupted;

static void run_release(struct run *run) {
    MAP_EACH (entry, &run->jobs) move_release(&((struct job *)entry->value)->move);
    map_release(&run->jobs);
    map_release(&run->owners);
    remote_close(&run->source);
    remote_close(&run->target);
    if (run->migration.env) env_uv_stop(run->migration.env);
}

static void pause_for(uint64_t ms) {
    if (!interrupted) sleep_ms(ms);
}

/* Getting ready */

static struct error *read_flags(struct run *run, struct args *args) {
    if (!args_text(args, &from_flag) && !args_text(args, &to_flag))
        return usage_error(args, "name the other cluster with --from or --to");
    uint64_t replicas = 0;
    TRY(args_number(args, &replicas_flag, 7, &replicas));
    if (args_text(args, &replicas_flag) && replicas % 2 == 0)
        return usage_error(args, "--replicas must be 1, 3, 5 or 7");
    TRY(args_duration(args, &interval_flag, &run->interval_ms));
    const char *state = args_text(args, &state_flag);
    run->patterns = patterns_split(args->operands[0], &args->arena);
    run->follows = args_text(args, &follow_flag);
    run->migration = (struct migration){.journal_dir = state ? state : "puku-migrate",
                                        .owners = &run->owners,
                                        .overwrite = args_text(args, &overwrite_flag),
                                        .diff_altered = args_text(args, &diff_altered_flag),
                                        .replicas = (int)replicas,
                                        .interrupted = &interrupted};
    return NULL;
}

static struct error *reach(struct run *run, const struct flag *flag, struct remote *remote,
                           struct site *site) {
    enum { FROM, TO, BOTH };
    int secure = TO;
    TRY(args_choice(run->args, &secure_flag, &secure));
    TRY(remote_connect_by(remote, run->args, args_text(run->args, flag) ? flag : &masters_flag,
                          secure == BOTH || secure == (flag == &from_flag ? FROM : TO)));
    return site_survey(site, remote->client);
}

/* Tables */

static void end_job(struct job *job, const char *result, struct error *cause) {
    job->result = result;
    job->succeeded = !cause;
    if (cause) print_note("table \"%s\": %s", job->name, cause->text);
    error_free(cause);
}

static void add_job(struct run *run, const char *name, const char *id) {
    struct arena *arena = &run->args->arena;
    struct job *job = ARENA_NEW(arena, struct job, 1);
    *job = (struct job){
        .move = {.migration = &run->migration, .source_id = arena_text(arena, slice_of_text(id))},
        .name = arena_text(arena, slice_of_text(name)),
        .later_changes = -1};
    map_put(&run->jobs, slice_of_text(id), job);
    struct error *err = move_load(&job->move);
    if (err) end_job(job, "blocked", err);
}

static void plan_job(struct job *job) {
    if (job->planned || job->result) return;
    job->planned = true;
    struct error *err = move_plan(&job->move);
    if (err) end_job(job, "blocked", err);
}

/* Adds the tables that match and are not known yet. *unmatched gets a pattern that found none. */
static struct error *find_tables(struct run *run, const char **unmatched) {
    puku_names *names;
    TRY(error_from_puku(puku_client_list_tables(run->source.client, &names)));
    for (size_t p = 0; p < run->patterns.count; p++) {
        bool matched = false;
        for (size_t i = 0; i < puku_names_count(names); i++) {
            const char *name = puku_names_get(names, i), *id = puku_names_id(names, i);
            if (fnmatch(run->patterns.items[p], name, 0) != 0) continue;
            matched = true;
            if (!map_get(&run->jobs, slice_of_text(id))) add_job(run, name, id);
        }
        if (!matched) *unmatched = run->patterns.items[p];
    }
    puku_names_free(names);
    MAP_EACH (entry, &run->jobs) plan_job(entry->value);
    return NULL;
}

static size_t count_failed(const struct run *run) {
    size_t count = 0;
    MAP_EACH (entry, &run->jobs) {
        const struct job *job = entry->value;
        count += job->result && !job->succeeded;
    }
    return count;
}

/* Rounds */

static void end_dropped(struct job *job) {
    print_note("table \"%s\" was dropped at the source; its copy is left as it is", job->name);
    end_job(job, "dropped", NULL);
    move_release(&job->move);
}

/* Most errors pass: an election, or an alter that came between two calls. */
static void give_round(struct job *job, bool patient, uint64_t *copy_ms) {
    struct error *err = move_round(&job->move, copy_ms);
    job->failures = err ? job->failures + 1 : 0;
    if (!err) return;
    if (err->code == ERR_EXISTS) {
        end_job(job, "blocked", error_copy(err));
    } else if (err->code == ERR_NOT_FOUND && !job->move.source.table) {
        end_dropped(job);
    } else if (err->code == ERR_NOT_FOUND && !job->move.target.table) {
        end_job(job, "failed",
                error_new(ERR_NOT_FOUND, "its copy was dropped; another run makes a new one"));
    } else if ((job->failures >= MAX_FAILURES && !patient) ||
               job->move.lost_passes >= MAX_FAILURES) {
        end_job(job, "failed", error_copy(err));
    } else if ((job->failures & (job->failures - 1)) == 0) { /* Ever more seldom. */
        print_note("table \"%s\": %s; will try again", job->name, err->text);
    }
    error_free(err);
}

static bool are_level(const struct run *run) {
    MAP_EACH (entry, &run->jobs) {
        const struct job *job = entry->value;
        if (!job->result && !move_is_level(&job->move)) return false;
    }
    return true;
}

/* Gives each table a round, and says whether all are then level. */
static bool give_rounds(struct run *run, bool patient) {
    uint64_t copy_ms = COPY_INTERVALS * MAX(run->interval_ms, 1);
    bool all_were_level = are_level(run), failing = false;
    MAP_EACH (entry, &run->jobs) {
        struct job *job = entry->value;
        /* A round without diffs begins a new comparison, which would take the others' time. */
        bool waits = !all_were_level && !job->move.may_diff && move_is_level(&job->move);
        if (!job->result && !waits) give_round(job, patient, &copy_ms);
        failing |= !job->result && job->failures;
    }
    if (failing) pause_for(DEFAULT_INTERVAL_MS);
    return are_level(run);
}

static struct error *level_all(struct run *run, bool patient) {
    while (!give_rounds(run, patient))
        if (interrupted)
            return error_new(ERR_IO, "interrupted; the same command goes on from here");
    return NULL;
}

/* Returns, once told to stop, with every write that the source had acknowledged by then. */
static struct error *follow(struct run *run) {
    const char *unmatched;
    for (bool was_level = false; !interrupted;) {
        bool level = give_rounds(run, true);
        if (level && !was_level)
            print_note("following the changes; to cut over, stop the writers, then press Ctrl-C");
        if (!level && was_level) print_note("no longer level with the source; catching up");
        was_level = level;
        if (level) pause_for(run->interval_ms);
        error_free(find_tables(run, &unmatched)); /* The rounds report a source that is away. */
    }
    interrupted = false;
    print_note("applying the last changes, and verifying");
    TRY(find_tables(run, &unmatched));
    MAP_EACH (entry, &run->jobs) move_demand_latest(&((struct job *)entry->value)->move);
    return level_all(run, false);
}

/* The end */

/* A verification may outlast the source's history, and one that overwrites mends what it finds. */
static struct error *verify_rows(struct job *job) {
    struct move *move = &job->move;
    bool mended = false;
    for (unsigned tries = 1;; tries++) {
        struct error *err = move_verify(move, &job->tally);
        if (err && (err->code != ERR_EXPIRED || tries == MAX_VERIFICATIONS)) return err;
        if (!err && (move_is_level(move) || mended)) return NULL;
        mended |= !err;
        error_free(err);
        do {
            uint64_t copy_ms = (uint64_t)COPY_INTERVALS * DEFAULT_INTERVAL_MS;
            TRY(move_round(move, &copy_ms));
        } while (!move_is_level(move));
    }
}

static void verify(struct job *job) {
    const struct tally *tally = &job->tally;
    bool dropped = false;
    struct error *err = table_is_dropped(job->move.migration->source.client, puku_names_id,
                                         job->move.source_id, &dropped);
    if (dropped) {
        end_dropped(job);
        return;
    }
    if (!err) err = verify_rows(job);
    if (!err) err = move_hand_over(&job->move, tally);
    if (err)
        end_job(job, "failed", error_wrap(err, "could not verify it"));
    else if (tally_differences(tally))
        end_job(job, "differs",
                error_new(ERR_MISMATCH,
                          "the target has %" PRIu64 " missing, %" PRIu64 " different and %" PRIu64
                          " extra rows; is something else writing to it? --overwrite mends them",
                          tally->missing, tally->different, tally->extra));
    else
        end_job(job, "verified", NULL);
}

/* To stop following is to cut over, which is only safe if the source has come to rest. */
static void count_later_changes(struct job *job, bool cutting_over) {
    uint64_t count = 0;
    struct error *err = move_count_later_changes(&job->move, &count);
    if (err)
        print_note("table \"%s\": could not tell if it has changed since: %s", job->name,
                   err->text);
    else
        job->later_changes = (int64_t)count;
    if (count)
        print_note("table \"%s\" is still being written at the source: %" PRIu64
                   " row%s changed since",
                   job->name, count, plural(count));
    if (cutting_over && (err || count))
        end_job(job, "behind",
                error_new(ERR_MISMATCH,
                          "do not cut over yet: stop its writers, and run the same command again"));
    error_free(err);
}

static struct cell number_cell(const void *number, bool known) {
    return known ? cell_of(slice_of(number, sizeof(int64_t))) : cell_null();
}

static struct error *report(const struct run *run, struct output_options options) {
    static const struct column columns[] = {
        {.name = "table", .type = TYPE_STRING},    {.name = "result", .type = TYPE_STRING},
        {.name = "rows", .type = TYPE_INT64},      {.name = "written", .type = TYPE_INT64},
        {.name = "as_of", .type = TYPE_TIMESTAMP}, {.name = "changed_since", .type = TYPE_INT64},
    };
    struct output *output = output_open(STDOUT_FILENO, options, columns, COUNT_OF(columns));
    struct error *err = NULL;
    MAP_EACH (entry, &run->jobs) {
        const struct job *job = entry->value;
        const struct move *move = &job->move;
        int64_t as_of_us = puku_instant_to_us(move->as_of);
        struct cell row[] = {
            cell_of_text(move->source.table ? puku_table_name(move->source.table) : job->name),
            cell_of_text(job->result),
            number_cell(&job->tally.rows, move->as_of && move->journal.handed_over),
            number_cell(&move->written, true),
            number_cell(&as_of_us, move->as_of),
            number_cell(&job->later_changes, job->later_changes >= 0),
        };
        if (!err) err = output_row(output, row);
    }
    err = output_close(output, err);
    size_t failed = count_failed(run), all = map_count(&run->jobs);
    if (!failed) return err;
    error_free(err);
    return error_new(ERR_IO, "%zu of %zu table%s not migrated", failed, all,
                     all == 1 ? " was" : "s were");
}

static void describe_plan(struct run *run) {
    MAP_EACH (entry, &run->jobs) {
        struct job *job = entry->value;
        const char *step = !job->move.target.table                ? "to create"
                           : id_is_zero(job->move.journal.target) ? "to overwrite"
                                                                  : "to resume";
        if (!job->result) end_job(job, step, NULL);
    }
}

static void on_signal(int number UNUSED) {
    static const char note[] = "puku: stopping in good order; a second signal stops at once\n";
    interrupted = true;
    (void)!write(STDERR_FILENO, note, sizeof note - 1);
}

/* The first signal asks for a stop in good order, and a second ends the process. */
static void catch_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static struct error *migrate(struct run *run) {
    catch_signals(on_signal);
    TRY(level_all(run, run->follows));
    if (run->follows) TRY(follow(run));
    catch_signals(SIG_DFL);
    interrupted = false;
    MAP_EACH (entry, &run->jobs)
        if (!((struct job *)entry->value)->result) verify(entry->value);
    MAP_EACH (entry, &run->jobs) {
        struct job *job = entry->value;
        if (job->succeeded && job->move.as_of && job->move.journal.handed_over)
            count_later_changes(job, run->follows);
    }
    const char *unmatched;
    if (run->follows) TRY(find_tables(run, &unmatched));
    MAP_EACH (entry, &run->jobs)
        if (!((struct job *)entry->value)->result)
            end_job(
                entry->value, "behind",
                error_new(ERR_MISMATCH,
                          "it was created during the verification; run the same command again"));
    return NULL;
}

static struct error *lock_journals(const struct migration *migration) {
    struct error *err = env_lock_dir(migration->env, migration->journal_dir);
    if (!error_is(err, ERR_BUSY)) return err;
    error_free(err);
    return error_new(ERR_BUSY, "another puku migrate is using %s; give each its own --state",
                     migration->journal_dir);
}

static struct error *run_migrate(struct args *args) {
    struct run run CLEANUP(run_release) = {args, .interval_ms = DEFAULT_INTERVAL_MS};
    struct migration *migration = &run.migration;
    struct output_options options;
    bool dry = args_text(args, &dry_run_flag);
    TRY(args_output(args, &options));
    TRY(read_flags(&run, args));
    TRY(error_wrap(reach(&run, &from_flag, &run.source, &migration->source), "the source"));
    TRY(error_wrap(reach(&run, &to_flag, &run.target, &migration->target), "the target"));
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1}, &migration->env));
    if (!dry) TRY(files_make_dirs(migration->env, migration->journal_dir));
    if (!dry) TRY(lock_journals(migration));

    const char *unmatched = NULL;
    TRY(find_tables(&run, &unmatched));
    if (unmatched)
        return error_new(ERR_NOT_FOUND,
                         "no table of the source matches \"%s\"\npuku table list shows the names. "
                         "Those of Impala's tables begin with \"impala::\".",
                         unmatched);
    if (dry || count_failed(&run))
        describe_plan(&run); /* Nothing is begun unless all can be. */
    else
        TRY(migrate(&run));
    return report(&run, options);
}

const struct command migrate_command = {
    .name = "migrate",
    .operands = {"PATTERN"},
    .summary = "Copy live tables from Apache Kudu or back to it, follow their changes, and verify",
    .details =
        "PATTERN matches table names as a shell does; commas divide several. Tables keep their\n"
        "columns, partitions, settings and history retention. A run that was cut short goes on\n"
        "where it was. To cut over, run with --follow, stop the writers and press Ctrl-C: it\n"
        "applies the last changes, compares every row, and exits with 0 only if all are equal.",
    .examples = "puku migrate 'sales.*' --from kudu1:7051 --dry-run\n"
                "puku migrate 'sales.*,orders' --from kudu1:7051 --to puku1:7051 --follow\n"
                "puku migrate '*' --to kudu1:7051 --overwrite --follow",
    .flags = FLAGS(&from_flag, &to_flag, &follow_flag, &interval_flag, &dry_run_flag,
                   &overwrite_flag, &diff_altered_flag, &replicas_flag, &state_flag, &format_flag,
                   CLIENT_FLAGS, &secure_flag),
    .run = run_migrate,
};
