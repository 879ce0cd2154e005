#include "tools/local/child.h"

#include <errno.h>
#include <fcntl.h>
#include <puku.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_NOT_STARTED = 127, PROBE_TIMEOUT_MS = 250 };

/* Other threads may exist at the fork, so this makes only system calls. */
static NORETURN void become_server(const char *const *words, int output, int errors, pid_t parent) {
    sigset_t none;
    sigemptyset(&none);
    setpgid(0, 0); /* Ctrl-C reaches the parent alone, which then expects the deaths. */
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && nothing >= 0 &&
        dup2(nothing, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(errors, STDERR_FILENO) >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execv(words[0], (char *const *)words);
    _exit(EXIT_NOT_STARTED);
}

struct error *child_start(struct child *child, int output, int errors) {
    CHECK(!child->pid);
    struct arena arena CLEANUP(arena_release) = {0};
    const char *first[] = {child->program, child->role,
                           arena_format(&arena, "--dir=%s", child->dir),
                           arena_format(&arena, "--listen=%s", child->address),
                           arena_format(&arena, "--masters=%s", child->masters)};
    const char **words = ARENA_NEW(&arena, const char *, COUNT_OF(first) + child->flags.count + 1);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(first); i++) words[count++] = first[i];
    VEC_EACH (flag, &child->flags) words[count++] = *flag;

    pid_t parent = getpid(), pid = fork();
    if (pid == 0) become_server(words, output, errors, parent);
    if (pid < 0) return error_from_errno(errno, "could not start a %s", child->role);
    child->pid = pid;
    return NULL;
}

void child_signal(const struct child *child, int number) {
    if (child->pid) kill(child->pid, number);
}

static bool reap(struct child *child, int options) {
    if (!child->pid || TEMP_FAILURE_RETRY(waitpid(child->pid, &child->status, options)) == 0)
        return false;
    child->pid = 0;
    return true;
}

bool child_reap(struct child *child) {
    return reap(child, WNOHANG);
}

void child_kill(struct child *child) {
    child_signal(child, SIGKILL);
    reap(child, 0);
}

struct child_end child_end(const struct child *child) {
    struct child_end end;
    if (WIFSIGNALED(child->status))
        snprintf(end.text, sizeof end.text, "was killed by signal %d", WTERMSIG(child->status));
    else
        snprintf(end.text, sizeof end.text, "exited with status %d", WEXITSTATUS(child->status));
    return end;
}

struct error *own_program(char **out) {
    *out = realpath("/proc/self/exe", NULL);
    return *out ? NULL : error_from_errno(errno, "could not find this program's file");
}

size_t count_live_servers(const char *masters, const char *ca, const char *token_file) {
    puku_options *options = puku_options_new();
    puku_options_set_timeout_ms(options, PROBE_TIMEOUT_MS);
    puku_options_set_ca(options, ca ?: ""); /* The environment's are for another cluster. */
    puku_options_set_token_file(options, token_file ?: "");
    puku_client *client;
    puku_servers *servers = NULL;
    puku_error_free(puku_connect(masters, options, &client));
    if (client) puku_error_free(puku_client_list_servers(client, &servers));
    size_t live = 0;
    for (size_t i = 0; servers && i < puku_servers_count(servers); i++)
        live += puku_server_is_live(puku_servers_get(servers, i));
    puku_servers_free(servers);
    puku_client_close(client);
    puku_options_free(options);
    return live;
}
