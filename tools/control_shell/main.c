/* main.c: a program named `kudu`, for Kudu's test harness to find in place of the real one. It has
 * only the commands that tests run, and the cluster that it starts is Puku's. */
#include <signal.h>
#include <stdio.h>

#include "tools/control_shell/commands.h"

static const struct command *const commands[] = {&mini_cluster_command, &quiesce_start_command,
                                                 &quiesce_stop_command, &step_down_command};

/* The harness wants the tool's name first, and lets slow tests skip a sanitized build. */
static void print_version(void) {
    print_line("kudu stand-in of puku %s", PUKU_VERSION);
#if defined(__SANITIZE_ADDRESS__)
    print_line("ASAN enabled");
#elif defined(__SANITIZE_THREAD__)
    print_line("TSAN enabled");
#endif
}

static void print_help(FILE *to) {
    fprintf(to, "This stands in for Kudu's tool in tests, and supports only these commands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        fprintf(to, "\n  kudu %s", commands[i]->name);
        for (const char *const *operand = commands[i]->operands; *operand; operand++)
            fprintf(to, " %s", *operand);
        for (const struct flag *const *flag = commands[i]->flags; *flag; flag++)
            fprintf(to, " --%s=%s", (*flag)->name, (*flag)->value);
        fprintf(to, "\n      %s\n", commands[i]->summary);
    }
}

/* How many words the command's name takes, or 0 if they do not start with it. */
static size_t match_name(const struct command *command, char **words) {
    size_t count = 0;
    for (const char *name = command->name; *name; count++) {
        struct slice word = slice_of(name, strcspn(name, " "));
        if (!words[count] || !slice_equal(word, slice_of_text(words[count]))) return 0;
        name += word.size + (name[word.size] == ' ');
    }
    return count;
}

static int run(const struct command *command, char **words) {
    struct args args CLEANUP(args_release);
    struct error *err AUTO_FREE = args_parse(&args, command, words);
    if (!err && args.wants_help)
        print_help(stdout);
    else if (!err)
        err = command->run(&args);
    if (!err || err->code == ERR_CANCELLED) return EXIT_SUCCESS;
    print_note("%s", err->text);
    return args.misused ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN);
    char **words = argv + (argc > 0);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        size_t count = match_name(commands[i], words);
        if (count) return run(commands[i], words + count);
    }
    if (*words && strcmp(*words, "--version") == 0) {
        print_version();
        return EXIT_SUCCESS;
    }
    bool asked = *words && strcmp(*words, "--help") == 0;
    print_help(asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : EXIT_USAGE;
}
