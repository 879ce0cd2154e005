/* main.c: the `puku` command. Finds the command that the first words name, and runs it. */
#include <locale.h>
#include <signal.h>
#include <stdio.h>

#include "model/text/chars.h"
#include "tools/commands/commands.h"
#include "tools/config.h"
#include "tools/reference.h"

static struct error *run_manual(struct args *args);
static struct error *run_completion(struct args *args);

static const struct command manual_command = {
    .name = "manual",
    .summary = "Print the manual page, in roff",
    .examples = "puku manual | man -l -",
    .flags = (const struct flag *const[]){NULL},
    .run = run_manual,
};

static const struct command completion_command = {
    .name = "completion",
    .summary = "Print the script with which bash completes commands and flags",
    .examples = "puku completion >~/.local/share/bash-completion/completions/puku",
    .flags = (const struct flag *const[]){NULL},
    .run = run_completion,
};

/* In the order of --help. */
static const struct command *const commands[] = {
    /* Clusters */
    &cluster_start_command,
    &cluster_status_command,
    &cluster_check_command,
    &cluster_top_command,
    &cluster_rebalance_command,
    &cluster_maintenance_command,
    &cluster_decommission_command,
    &cluster_move_replica_command,
    &cluster_move_leader_command,
    &cluster_recover_command,
    &cluster_add_master_command,
    &cluster_remove_master_command,
    /* Tables */
    &table_create_command,
    &table_alter_command,
    &table_set_command,
    &table_list_command,
    &table_describe_command,
    &table_tablets_command,
    &table_truncate_command,
    &table_drop_command,
    &table_recall_command,
    &table_flush_command,
    &table_compact_command,
    /* Rows */
    &load_command,
    &ingest_command,
    &scan_command,
    &migrate_command,
    /* Transactions */
    &transaction_list_command,
    &transaction_abort_command,
    /* Backups */
    &backup_command,
    &restore_command,
    &backups_list_command,
    &backups_verify_command,
    &backups_prune_command,
    /* Changes */
    &changes_command,
    &consumer_list_command,
    &consumer_drop_command,
    /* The lake */
    &lake_status_command,
    &lake_log_command,
    &lake_sync_command,
    &lake_compact_command,
    &lake_cluster_command,
    &lake_clean_command,
    &lake_tier_command,
    &lake_ranges_command,
    /* Access */
    &grant_command,
    &revoke_command,
    &grants_command,
    /* Servers */
    &master_command,
    &tserver_command,
    &certs_command,
    &token_command,
    &token_key_roll_command,
    &token_key_revoke_command,
    /* This program */
    &manual_command,
    &completion_command,
};

/* Help */

static struct error *run_manual(struct args *args UNUSED) {
    print_manual(stdout, commands, COUNT_OF(commands));
    return NULL;
}

static struct error *run_completion(struct args *args UNUSED) {
    print_completion(stdout, commands, COUNT_OF(commands));
    return NULL;
}

enum { FLAG_WIDTH = 25 };

/* Whether the command's name is two words, of which group is the first. */
static bool is_in_group(const struct command *command, const char *group) {
    size_t size = strlen(group);
    return strncmp(command->name, group, size) == 0 && command->name[size] == ' ';
}

static bool is_group(const char *word) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (is_in_group(commands[i], word)) return true;
    return false;
}

static void print_indented(FILE *to, const char *heading, const char *lines) {
    fprintf(to, "\n%s:\n", heading);
    for (size_t size; *lines; lines += size + (lines[size] == '\n')) {
        size = strcspn(lines, "\n");
        fprintf(to, "  %.*s\n", (int)size, lines);
    }
}

/* For each command, the first line of its examples that runs it. */
static void print_first_examples(FILE *to, const char *group) {
    fprintf(to, "\nExamples:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *line = strstr(commands[i]->examples, commands[i]->name);
        if (!line || !is_in_group(commands[i], group)) continue;
        while (line > commands[i]->examples && line[-1] != '\n') line--;
        fprintf(to, "  %.*s\n", (int)strcspn(line, "\n"), line);
    }
}

/* Of one group's commands, or of all for NULL. */
static void print_overview(FILE *to, const char *group) {
    if (!group) fprintf(to, "Puku is a replicated columnar store for real-time tables.\n\n");
    fprintf(to, "Usage: puku %s%sCOMMAND [FLAGS]\n\nCommands:\n", group ? group : "",
            group ? " " : "");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!group || is_in_group(commands[i], group))
            fprintf(to, "  %-24s%s\n", commands[i]->name, commands[i]->summary);
    if (group)
        print_first_examples(to, group);
    else
        print_indented(to, "Examples",
                       "puku cluster start\n"
                       "puku load orders orders.csv --key id\n"
                       "puku table describe orders\n"
                       "puku table set orders lake.format=iceberg && puku lake sync orders\n"
                       "puku scan orders --where \"total >= 100\" --format csv");
    fprintf(to, "\nEach command has a --help of its own. puku --version prints the version.\n");
}

static void print_usage(FILE *to, const struct command *command) {
    fprintf(to, "Usage: puku %s", command->name);
    for (const char *const *operand = command->operands; *operand; operand++)
        fprintf(to, " %s", *operand);
    fprintf(to, " [FLAGS]\n");
}

static void print_help(const struct command *command) {
    printf("%s.\n\n", command->summary);
    print_usage(stdout, command);
    if (command->details) printf("\n%s\n", command->details);
    if (*command->flags) printf("\nFlags:\n");
    for (const struct flag *const *each = command->flags; *each; each++) {
        const struct flag *flag = *each;
        char *form AUTO_FREE = xformat("--%s %s", flag->name, flag->value ? flag->value : "");
        bool fits = strlen(form) <= FLAG_WIDTH;
        if (!fits) printf("  %s\n", form);
        printf("  %-*s %s\n", FLAG_WIDTH, fits ? form : "", flag->help);
    }
    print_indented(stdout, "Examples", command->examples);
}

/* Dispatch */

static const struct command *find_command(const char *name) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i]->name, name) == 0) return commands[i];
    return NULL;
}

/* Compares the word with whole names and with each of their words, so "status" finds its group. */
static const char *closest_command(const char *group, const char *word, struct arena *arena) {
    struct suggestion suggestion = {.typed = slice_of_text(word)};
    const char *closest = NULL;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *name = commands[i]->name, *space = strchr(name, ' ');
        if (group && !is_in_group(commands[i], group)) continue;
        const char *first = arena_text(arena, slice_of(name, strcspn(name, " ")));
        const char *last = space ? space + 1 : name;
        if (!group) suggestion_offer(&suggestion, first);
        suggestion_offer(&suggestion, last);
        if (suggestion.best == first) closest = first;
        if (suggestion.best == last) closest = name;
    }
    return closest;
}

static int refuse_command(const char *group, const char *word) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct suggestion suggestion = {.best = closest_command(group, word, &arena)};
    if (strcmp(word, "ksck") == 0) suggestion.best = cluster_check_command.name; /* Kudu's word. */
    if (strcmp(word, "stop") == 0)
        print_note("there is no stop command; press Ctrl-C where puku cluster start runs, or send "
                   "it SIGTERM");
    else if (word[0] == '-')
        print_note("name a command first; flags such as %s follow it", word);
    else
        print_note("there is no command \"%s%s%s\"%s", group ? group : "", group ? " " : "", word,
                   suggestion_text(&suggestion, "").text);
    fprintf(stderr, "puku --help lists the commands.\n");
    return EXIT_USAGE;
}

static int run(const struct command *command, char **words) {
    struct args args CLEANUP(args_release);
    struct error *err = args_parse(&args, command, words);
    struct config config;
    if (!err) err = config_read(&args, &config);
    if (!err && args.wants_help)
        print_help(command);
    else if (!err)
        err = config_blame(&config, command->run(&args));

    int status = !err || err->code == ERR_CANCELLED ? EXIT_SUCCESS : EXIT_FAILURE;
    if (status != EXIT_SUCCESS) print_note("%s", err->text);
    error_free(err);
    if (!args.misused) return status;
    print_usage(stderr, command);
    fprintf(stderr, "puku %s --help shows the flags and some examples.\n", command->name);
    return EXIT_USAGE;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    setlocale(LC_CTYPE, "C.UTF-8"); /* For the widths of characters. */
    char **words = argv + (argc > 0);
    if (*words && (strcmp(*words, "--version") == 0 || strcmp(*words, "version") == 0)) {
        print_line("puku %s", PUKU_VERSION);
        return EXIT_SUCCESS;
    }

    bool help = *words && asks_for_help(*words);
    words += help;
    const char *group = *words && is_group(*words) ? *words++ : NULL;
    if (!*words || asks_for_help(*words)) {
        help |= *words != NULL;
        print_overview(help ? stdout : stderr, group);
        return help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    char *name AUTO_FREE = group ? xformat("%s %s", group, *words) : xstrdup(*words);
    const struct command *command = find_command(name);
    if (!command) return refuse_command(group, *words);
    return run(command, help ? (char *[]){"--help", NULL} : words + 1);
}
