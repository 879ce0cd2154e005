#include "tools/commands/watch.h"

#include <stdio.h>
#include <unistd.h>

#include "base/checksum.h"
#include "master/check/diagnose.h"

enum { FIRST_PAUSE_MS = 20, LAST_PAUSE_MS = 1000, TELL_MS = 1000 };

struct watch watch_start(const struct remote *remote) {
    uint64_t now_ms = remote_now_ms(remote);
    return (struct watch){.remote = remote, .started_ms = now_ms, .moved_ms = now_ms};
}

/* A learner that catches up by the log shows that only in its size. */
static uint64_t state_of(const struct view *view, const char *status) {
    uint64_t hash = checksum(slice_of_text(status));
    VEC_EACH (tablet, &view->tablets) {
        for (size_t i = 0; i < tablet->replica_count; i++) {
            const struct view_replica *replica = &tablet->replicas[i];
            uint64_t facts[] = {replica->learner, replica->copied_bytes,
                                replica->learner ? replica->rows + replica->bytes : 0};
            hash = checksum_seeded(slice_of(facts, sizeof facts), hash);
        }
    }
    return hash;
}

static void tell(struct watch *watch, const struct view *view, const char *status) {
    uint64_t copied = 0, total = 0;
    VEC_EACH (tablet, &view->tablets) {
        for (size_t i = 0; i < tablet->replica_count; i++) {
            copied += tablet->replicas[i].copied_bytes;
            total += tablet->replicas[i].copy_bytes;
        }
    }
    char line[sizeof watch->told];
    snprintf(line, sizeof line, total ? "%s; %s of %s copied" : "%s", status,
             size_text(copied).text, size_text(total).text);
    if (strcmp(line, watch->told) == 0) return;
    print_note("%s", line);
    memcpy(watch->told, line, strlen(line) + 1);
    watch->told_ms = remote_now_ms(watch->remote);
}

uint64_t watch_note(struct watch *watch, const struct view *view, const char *status) {
    uint64_t now_ms = remote_now_ms(watch->remote), state = state_of(view, status);
    if (state != watch->state) watch->moved_ms = now_ms;
    watch->state = state;
    if (!watch->told[0] || now_ms - watch->told_ms >= TELL_MS) tell(watch, view, status);
    return now_ms - watch->moved_ms;
}

void watch_pause(const struct watch *watch) {
    uint64_t waited_ms = remote_now_ms(watch->remote) - watch->started_ms;
    sleep_ms(MIN(FIRST_PAUSE_MS + waited_ms / 10, LAST_PAUSE_MS));
}

void watch_print(const struct findings *findings) {
    struct buffer text CLEANUP(buffer_release) = {0};
    findings_print(findings, &text);
    error_free(output_write(STDERR_FILENO, buffer_slice(&text)));
}

void watch_explain(const struct view *view) {
    struct findings findings CLEANUP(findings_release) = {0};
    diagnose_tablets(view, &findings);
    watch_print(&findings);
}
