#include "tools/reference.h"

/* The manual page */

static const char manual_head[] =
    ".TH PUKU 1 \"\" \"puku " PUKU_VERSION "\" \"User Commands\"\n"
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "puku \\- a replicated columnar store for real-time tables\n"
    ".SH SYNOPSIS\n"
    ".B puku\n"
    ".I COMMAND\n"
    ".RI [ FLAGS ]\n"
    ".SH DESCRIPTION\n"
    "One program is both of Puku's servers, and the client that loads, scans and looks after "
    "them.\n"
    "Results go to standard output, and progress and errors to standard error.\n"
    ".SH COMMANDS\n";

static const char manual_tail[] = ".SH EXIT STATUS\n"
                                  "0 for success, 1 for failure, and 2 for wrong usage.\n"
                                  ".SH ENVIRONMENT\n"
                                  ".TP\n"
                                  ".B PUKU_MASTERS\n"
                                  "The masters, if \\-\\-masters is not given.\n"
                                  ".SH FILES\n"
                                  ".TP\n"
                                  ".IR /etc/puku/master.yaml \", \" /etc/puku/tserver.yaml\n"
                                  "The flags of the services puku\\-master and puku\\-tserver.\n"
                                  ".SH SEE ALSO\n"
                                  "The pages in\n"
                                  ".IR share/doc/puku ,\n"
                                  "beginning with deploying.md.\n";

/* Keeps every character as it is, so that an example can be pasted into a shell. */
static void print_roff(FILE *to, const char *text) {
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n')) fputs("\\&", to);
        switch (*at) {
        case '\\': fputs("\\e", to); break;
        case '-': fputs("\\-", to); break;
        case '\'': fputs("\\(aq", to); break;
        case '"': fputs("\\(dq", to); break;
        case '`': fputs("\\(ga", to); break;
        case '^': fputs("\\(ha", to); break;
        case '~': fputs("\\(ti", to); break;
        default: fputc(*at, to);
        }
    }
}

static void print_element(FILE *to, const char *before, const char *text, const char *after) {
    fputs(before, to);
    print_roff(to, text);
    fputs(after, to);
}

static void print_section(FILE *to, const struct command *command) {
    print_element(to, ".SS puku ", command->name, "");
    for (const char *const *operand = command->operands; *operand; operand++)
        print_element(to, " ", *operand, "");
    print_element(to, "\n", command->summary, ".\n");
    if (command->details) print_element(to, ".PP\n.nf\n", command->details, "\n.fi\n");
    for (const struct flag *const *flag = command->flags; *flag; flag++) {
        print_element(to, ".TP\n\\fB\\-\\-", (*flag)->name, "\\fR");
        if ((*flag)->value) print_element(to, " \\fI", (*flag)->value, "\\fR");
        print_element(to, "\n", (*flag)->help, "\n");
    }
    print_element(to, ".PP\n.RS 4\n.EX\n", command->examples, "\n.EE\n.RE\n");
}

void print_manual(FILE *to, const struct command *const *commands, size_t count) {
    fputs(manual_head, to);
    for (size_t i = 0; i < count; i++) print_section(to, commands[i]);
    fputs(manual_tail, to);
}

/* Completion. Where nothing is offered, bash offers the names of files. */

static const char completion_head[] =
    "# Completion of puku in bash, as `puku completion` prints it.\n"
    "_puku() {\n"
    "    local word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD-1]} offers=\n"
    "    [[ $last == = ]] && last=${COMP_WORDS[COMP_CWORD-2]}\n"
    "    [[ $word == = ]] && word=\n"
    "    case \"${COMP_WORDS[*]:1:COMP_CWORD-1} \" in\n";

static const char completion_tail[] =
    "    esac\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$offers\" -- \"$word\")\n"
    "}\n"
    "complete -o default -F _puku puku\n";

static bool lists_choices(const struct flag *flag) {
    return flag->value && strchr(flag->value, '|') &&
           !flag->value[strspn(flag->value, "abcdefghijklmnopqrstuvwxyz0123456789-|")];
}

static void print_flags_case(FILE *to, const struct command *command) {
    fprintf(to, "    '%s '*)\n        [[ $word == -* ]] && offers='", command->name);
    for (const struct flag *const *flag = command->flags; *flag; flag++)
        fprintf(to, "--%s ", (*flag)->name);
    fputs("--help'\n", to);
    for (const struct flag *const *flag = command->flags; *flag; flag++) {
        if (!lists_choices(*flag)) continue;
        fprintf(to, "        [[ $last == --%s ]] && offers='", (*flag)->name);
        for (const char *at = (*flag)->value; *at; at++) fputc(*at == '|' ? ' ' : *at, to);
        fputs("'\n", to);
    }
    fputs("        ;;\n", to);
}

static int first_word_size(const struct command *command) {
    return (int)strcspn(command->name, " ");
}

static bool share_first_word(const struct command *a, const struct command *b) {
    return strncmp(a->name, b->name, (size_t)first_word_size(a) + 1) == 0;
}

static bool brings_new_word(const struct command *const *commands, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (share_first_word(commands[i], commands[index])) return false;
    return true;
}

static void print_group_case(FILE *to, const struct command *const *commands, size_t count) {
    int size = first_word_size(commands[0]);
    fprintf(to, "    '%.*s ') offers='", size, commands[0]->name);
    for (size_t i = 0; i < count; i++)
        if (share_first_word(commands[0], commands[i])) fputs(commands[i]->name + size, to);
    fputs("' ;;\n", to);
}

void print_completion(FILE *to, const struct command *const *commands, size_t count) {
    fputs(completion_head, to);
    fputs("    ' ') offers='", to);
    for (size_t i = 0; i < count; i++)
        if (brings_new_word(commands, i))
            fprintf(to, "%.*s ", first_word_size(commands[i]), commands[i]->name);
    fputs("--help --version' ;;\n", to);
    for (size_t i = 0; i < count; i++) {
        if (strchr(commands[i]->name, ' ') && brings_new_word(commands, i))
            print_group_case(to, commands + i, count - i);
        print_flags_case(to, commands[i]);
    }
    fputs(completion_tail, to);
}
