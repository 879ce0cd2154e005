/* command.h: what a command of `puku` is, and the arguments that it is run with. One table drives
 * parsing, --help and the suggestions. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"
#include "model/text/chars.h"

enum { EXIT_USAGE = 2 };

struct flag {
    const char *name;  /* Without the dashes. */
    const char *value; /* What help calls its value; NULL for a switch. */
    const char *help;
    bool repeats;
};

struct args;

struct command {
    const char *name;        /* "scan", "table create" */
    const char *operands[4]; /* What help calls them. All are required. */
    bool last_repeats;       /* The last operand may be given many times. */
    const char *summary, *details, *examples;
    const struct flag *const *flags;
    /* Its error is printed, and gives exit status 1. ERR_CANCELLED, a closed output, is success. */
    struct error *(*run)(struct args *args);
};

#define FLAGS(...) ((const struct flag *const[]){__VA_ARGS__, NULL})

struct given_flag {
    const struct flag *flag;
    const char *value;
};

struct args {
    const struct command *command;
    const char *operands[4];
    VEC(const char *) repeats; /* Of the last operand, after its first. */
    VEC(struct given_flag) given;
    bool wants_help;
    bool misused;       /* The error was one of usage. */
    struct arena arena; /* Lasts as long as the command. */
};

struct words {
    const char **items;
    size_t count;
};

/* Reads the words after the command's name. Release args either way. */
MUST_USE struct error *args_parse(struct args *args, const struct command *command, char **words);
void args_release(struct args *args);
MUST_USE PRINTF(2, 3) struct error *usage_error(struct args *args, const char *format, ...);
/* Makes cause, if there is one, a usage error about that flag. */
MUST_USE struct error *flag_error(struct args *args, const struct flag *flag, struct error *cause);

const char *args_text(const struct args *args, const struct flag *flag); /* NULL if not given. */
struct words args_all(struct args *args, const struct flag *flag);       /* Of one that repeats. */

/* These leave *out alone if the flag was not given. */

/* The index of the value among those that the flag's help lists: "table|csv|jsonl". */
MUST_USE struct error *args_choice(struct args *args, const struct flag *flag, int *out);
/* The same for a flag that repeats: sets the bit of each index. */
MUST_USE struct error *args_choices(struct args *args, const struct flag *flag, uint64_t *set);
MUST_USE struct error *args_number(struct args *args, const struct flag *flag, uint64_t highest,
                                   uint64_t *out);
/* A count of bytes: 512M, 4G, 1.5GiB. */
MUST_USE struct error *args_size(struct args *args, const struct flag *flag, size_t *out);
/* A time above zero: 500ms, 30s, 10m. */
MUST_USE struct error *args_duration(struct args *args, const struct flag *flag, uint64_t *out_ms);
/* Names with commas between, quoted as in CSV if need be. */
MUST_USE struct error *args_names(struct args *args, const struct flag *flag, struct words *out);

/* A line on standard output, at once. */
PRINTF(1, 2) void print_line(const char *format, ...);
/* "puku: ..." on standard error, with control characters escaped. */
PRINTF(1, 2) void print_note(const char *format, ...);
