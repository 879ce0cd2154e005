/* network.c: streams that behave as TCP's do.
 *
 *     end 0: writes --> pipe 0: | read | arrived | in flight | --> end 1's handler
 *     end 0's handler <-- pipe 1 <-- end 1's writes
 *
 * An end belongs to its process, and stops with it. The connection between two ends is the kernels'
 * part: it moves bytes whatever the processes do, and goes when both ends have gone. */
#include <errno.h>

#include "base/buffer.h"
#include "base/sim/world.h"

enum {
    RETRANSMIT_US = 100 * 1000,
    GIVE_UP_US = 60 * 1000 * 1000,
    FIRST_FREE_PORT = 32768,
};

struct pipe {
    struct connection *connection;
    struct buffer bytes;
    size_t read, arrived, departed; /* Offsets into bytes. */
    bool end_sent, end_arrived;
    uint64_t moved_us; /* When it last made progress, or had none to make. */
    struct event arrival;
};

struct connection {
    struct link link;
    struct sim *sim;
    struct sim_machine *machines[2]; /* The second is NULL for an unknown host. */
    struct end *ends[2];             /* The one that dialled comes first. */
    struct pipe pipes[2];
    uint16_t port;
    size_t window; /* The most that a pipe holds unread. */
    bool established;
};

struct write {
    struct link link;
    done_fn *done;
    void *arg;
    size_t next, count;
    struct slice parts[];
};

struct end {
    struct stream stream;
    struct link link;
    struct process *process;
    struct connection *connection; /* NULL once it is closing. */
    int side;
    const char *failure; /* Why, unless its owner closed it. */
    struct listener listener;
    const struct stream_handler *handler;
    void *arg;
    bool paused;
    struct list writes;
    struct event turn;
};

static void take_turn(void *arg);
static void arrive(void *arg);
static struct end *end_new(struct connection *connection, int side, struct env *env);

static struct end *end_of(struct stream *stream) {
    return CONTAINER_OF(stream, struct end, stream);
}

static void wake(struct end *end) {
    if (!end || end->turn.scheduled) return;
    struct sim *sim = end->process->sim;
    sim_schedule(sim, &end->turn, end->process,
                 sim->now_us + sim_draw_delay(sim, sim->delays.task_us), take_turn, end);
}

/* The kernels' part */

static bool is_cut(const struct sim_machine *from, const struct sim_machine *to) {
    for (size_t i = 0; i < from->unreachable.count; i++)
        if (from->unreachable.items[i] == to) return true;
    return to->unplugged;
}

static void transmit(struct pipe *pipe) {
    if (pipe->arrival.scheduled) return;
    struct sim *sim = pipe->connection->sim;
    pipe->departed = pipe->bytes.size;
    pipe->moved_us = sim->now_us;
    sim_schedule(sim, &pipe->arrival, NULL,
                 sim->now_us + sim_draw_delay(sim, sim->delays.network_us), arrive, pipe);
}

/* Parts an end from its connection, which this may free. */
static void detach(struct end *end, const char *failure, bool tell_peer) {
    struct connection *connection = end->connection;
    if (!connection) return;
    connection->ends[end->side] = NULL;
    end->connection = NULL;
    end->failure = failure;
    wake(end);
    if (connection->ends[!end->side]) {
        connection->pipes[end->side].end_sent = tell_peer;
        if (tell_peer) transmit(&connection->pipes[end->side]);
        return;
    }
    for (int side = 0; side < 2; side++) {
        sim_cancel(connection->sim, &connection->pipes[side].arrival);
        buffer_release(&connection->pipes[side].bytes);
    }
    list_remove(&connection->sim->connections, &connection->link);
    free(connection);
}

static const struct listener *find_listener(struct process *process, uint16_t port) {
    if (!process) return NULL;
    VEC_EACH (listener, &process->listeners)
        if (listener->port == port) return listener;
    return NULL;
}

static void establish(struct connection *connection) {
    struct process *process = connection->machines[1]->process;
    const struct listener *listener = find_listener(process, connection->port);
    if (!listener) {
        connection->sim->counts.streams_refused++;
        CHECK(connection->ends[0]); /* Or the connection would have gone with it. */
        detach(connection->ends[0], "connection refused", false);
        return;
    }
    connection->established = true;
    connection->sim->counts.streams++;
    struct end *end = end_new(connection, 1, env_loop(&process->loops->env, process->accepted++));
    end->listener = *listener;
    wake(end);
    wake(connection->ends[0]);
}

static void deliver(struct pipe *pipe, struct end *receiver) {
    struct random *random = &pipe->connection->sim->random;
    size_t size = pipe->departed - pipe->arrived;
    if (size > 1 && random_one_in(random, 8)) size = 1 + random_below(random, size);
    pipe->arrived += size;
    if (pipe->arrived < pipe->bytes.size)
        transmit(pipe);
    else
        pipe->end_arrived = pipe->end_sent;
    wake(receiver);
}

static void arrive(void *arg) {
    struct pipe *pipe = arg;
    struct connection *connection = pipe->connection;
    struct sim *sim = connection->sim;
    int side = pipe == &connection->pipes[1];
    struct sim_machine *from = connection->machines[side], *to = connection->machines[!side];
    struct end *sender = connection->ends[side], *receiver = connection->ends[!side];
    bool needs_answer = !receiver; /* An acceptance, a refusal or a reset. */

    if (is_cut(from, to) || (needs_answer && is_cut(to, from))) {
        if (sim->now_us - pipe->moved_us < GIVE_UP_US)
            sim_schedule(sim, &pipe->arrival, NULL,
                         sim->now_us + sim_draw_delay(sim, RETRANSMIT_US), arrive, pipe);
        else if (sender)
            detach(sender, "connection timed out", false);
    } else if (!connection->established) {
        establish(connection);
    } else if (receiver) {
        deliver(pipe, receiver);
    } else if (sender) {
        sim->counts.streams_reset++;
        detach(sender, "connection reset by peer", false);
    }
}

/* The process's part. Each turn makes at most one callback, which may do anything. */

/* Copies what fits of the first write into the pipe, and says whether that was all of it. */
static bool send_some(struct end *end, struct write *write) {
    struct connection *connection = end->connection;
    struct pipe *pipe = &connection->pipes[end->side];
    for (; write->next < write->count; write->next++) {
        struct slice *part = &write->parts[write->next];
        size_t room = connection->window - (pipe->bytes.size - pipe->read);
        struct slice taken = {part->data, MIN(part->size, room)};
        if (taken.size) {
            put_bytes(&pipe->bytes, taken);
            sim_record(connection->sim, taken);
            connection->sim->counts.bytes_sent += taken.size;
            *part = (struct slice){part->data + taken.size, part->size - taken.size};
        }
        if (part->size) break;
    }
    if (pipe->arrived < pipe->bytes.size) transmit(pipe);
    return write->next == write->count;
}

static void finish_write(struct end *end, struct error *err) {
    struct write *write = LIST_POP(&end->writes, struct write, link);
    wake(end);
    write->done(write->arg, err);
    free(write);
}

static void drop_read_bytes(struct pipe *pipe) {
    size_t unread = pipe->bytes.size - pipe->read;
    if (unread > pipe->read) return;
    memmove(pipe->bytes.data, pipe->bytes.data + pipe->read, unread);
    pipe->bytes.size = unread;
    pipe->arrived -= pipe->read;
    pipe->departed -= pipe->read;
    pipe->read = 0;
}

static void receive(struct end *end) {
    struct pipe *pipe = &end->connection->pipes[!end->side];
    if (pipe->read == pipe->arrived) {
        if (pipe->end_arrived) detach(end, "the peer closed the connection", false);
        return;
    }
    size_t size = 0;
    uint8_t *space = end->handler->space(end->arg, &size);
    CHECK(size > 0);
    if (!end->connection) return;
    size = MIN(size, pipe->arrived - pipe->read);
    memcpy(space, pipe->bytes.data + pipe->read, size);
    pipe->read += size;
    drop_read_bytes(pipe);

    struct end *sender = end->connection->ends[!end->side];
    if (sender && sender->writes.count) wake(sender);
    if (pipe->read < pipe->arrived || pipe->end_arrived || end->writes.count) wake(end);
    end->handler->received(end->arg, size);
}

static void wind_up(struct end *end) {
    if (end->writes.count) {
        finish_write(end, error_new(ERR_NETWORK, "%s", end->failure ?: "the stream was closed"));
        return;
    }
    end->handler->closed(end->arg,
                         end->failure ? error_new(ERR_NETWORK, "%s", end->failure) : NULL);
    CHECK(end->writes.count == 0);
    sim_cancel(end->process->sim, &end->turn);
    list_remove(&end->process->streams, &end->link);
    free(end);
}

static void take_turn(void *arg) {
    struct end *end = arg;
    if (!end->handler) {
        CHECK(end->listener.accept);
        end->listener.accept(end->listener.arg, &end->stream);
        CHECK(end->handler);
    } else if (!end->connection) {
        wind_up(end);
    } else if (end->connection->established) {
        struct write *write = LIST_PEEK(&end->writes, struct write, link);
        if (write && send_some(end, write))
            finish_write(end, NULL);
        else if (!end->paused)
            receive(end);
    }
}

static void start_stream(struct stream *stream, const struct stream_handler *handler, void *arg) {
    struct end *end = end_of(stream);
    end->handler = handler;
    end->arg = arg;
    wake(end);
}

static void pause_stream(struct stream *stream, bool paused) {
    end_of(stream)->paused = paused;
    if (!paused) wake(end_of(stream));
}

static void write_stream(struct stream *stream, const struct slice *parts, size_t count,
                         done_fn *done, void *arg) {
    struct write *write = xmalloc(sizeof *write + count * sizeof *parts);
    *write = (struct write){.done = done, .arg = arg, .count = count};
    copy_bytes(write->parts, parts, count * sizeof *parts);
    list_push(&end_of(stream)->writes, &write->link);
    wake(end_of(stream));
}

static void close_stream(struct stream *stream) {
    detach(end_of(stream), NULL, true);
}

static struct end *end_new(struct connection *connection, int side, struct env *env) {
    static const struct stream_ops ops = {start_stream, pause_stream, write_stream, close_stream};
    struct end *end = NEW(struct end, .stream = {&ops, .env = env},
                          .process = loop_of(env)->process, .connection = connection, .side = side);
    list_push(&end->process->streams, &end->link);
    return connection->ends[side] = end;
}

static struct sim_machine *resolve(struct sim_machine *from, const char *host) {
    static const char *const loopback[] = {"127.0.0.1", "::1", "localhost"};
    for (size_t i = 0; i < COUNT_OF(loopback); i++)
        if (strcmp(host, loopback[i]) == 0) return from;
    VEC_EACH (each, &from->sim->machines)
        if (strcmp(host, (*each)->host) == 0) return *each;
    return NULL;
}

struct stream *sim_connect(struct env *env, const struct address *address) {
    struct process *process = loop_of(env)->process;
    struct sim *sim = process->sim;
    struct connection *connection =
        NEW(struct connection, .sim = sim, .port = address->port,
            .machines = {process->machine, resolve(process->machine, address->host)},
            .window = 4 * KIB << random_below(&sim->random, 10));
    connection->pipes[0].connection = connection->pipes[1].connection = connection;
    list_push(&sim->connections, &connection->link);
    struct end *end = end_new(connection, 0, env);
    if (!connection->machines[1] || process->dead)
        detach(end, "unknown host", false);
    else
        transmit(&connection->pipes[0]);
    return &end->stream;
}

struct error *sim_listen(struct env *env, struct address *address, accept_fn *accept, void *arg) {
    struct process *process = loop_of(env)->process;
    if (address->port == 0) {
        address->port = FIRST_FREE_PORT;
        while (find_listener(process, address->port)) address->port++;
    }
    if (find_listener(process, address->port))
        return error_from_errno(EADDRINUSE, "could not listen on %s", address_format(address).text);
    VEC_PUSH(&process->listeners, (struct listener){address->port, accept, arg});
    return NULL;
}

/* Faults */

void sim_drop_streams(struct process *process, enum sim_crash how) {
    LIST_EACH (end, &process->streams, struct end, link) {
        if (!end->connection) continue;
        struct pipe *pipe = &end->connection->pipes[end->side];
        if (how == SIM_POWER_CUT || random_one_in(&process->sim->random, 2))
            pipe->bytes.size = pipe->departed = pipe->arrived;
        detach(end, "the process died", how == SIM_KILL);
    }
}

void sim_reset_streams(struct sim_machine *machine) {
    if (!machine->process) return;
    LIST_EACH (end, &machine->process->streams, struct end, link) {
        if (!end->connection) continue;
        struct end *peer = end->connection->ends[!end->side];
        machine->sim->counts.streams_reset++;
        detach(end, "connection reset by peer", false);
        if (peer) detach(peer, "connection reset by peer", false);
    }
}

void sim_cut_link(struct sim_machine *from, struct sim_machine *to) {
    VEC_PUSH(&from->unreachable, to);
}

void sim_isolate(struct sim_machine *machine) {
    VEC_EACH (other, &machine->sim->machines) {
        if (*other == machine) continue;
        sim_cut_link(machine, *other);
        sim_cut_link(*other, machine);
    }
}

void sim_heal(struct sim *sim) {
    VEC_EACH (machine, &sim->machines) (*machine)->unreachable.count = 0;
}
