/* network.c: a transport as bad as the host allows: it loses, repeats and reorders packets. */
#include "raft/host/packet.h"
#include "tests/unit/raft/world.h"

struct delivery {
    struct timer timer;
    struct process *to;
    struct blob *packet; /* Or NULL, to report that the connection to lost has closed. */
    struct id lost;
    struct process *victim; /* Loses power on arrival, or NULL. */
};

static void arrive(void *arg) {
    struct delivery *delivery AUTO_FREE = arg;
    struct process *victim = delivery->victim;
    if (victim && victim == victim->server->process) server_crash(victim->server, SIM_POWER_CUT);
    if (delivery->packet)
        assert_ok(raft_host_receive(delivery->to->host, blob_whole(delivery->packet)));
    else
        raft_host_peer_lost(delivery->to->host, delivery->lost);
    blob_unref(delivery->packet);
}

static void dispatch(struct delivery delivery, size_t loop, uint64_t delay_ms) {
    struct delivery *pending = xmemdup(&delivery, sizeof delivery);
    blob_ref(pending->packet);
    env_timer_start(env_loop(pending->to->env, loop), &pending->timer, delay_ms, arrive, pending);
}

void network_report_loss(struct server *to, struct server *lost) {
    if (!server_is_up(to)) return;
    dispatch((struct delivery){.to = to->process, .lost = lost->member.server},
             world_below(to->world, to->world->options.loops), 2 + world_below(to->world, 3));
}

static struct blob *join(const struct blob_slice *parts, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += parts[i].bytes.size;
    struct blob *packet = blob_new(size);
    size = 0;
    for (size_t i = 0; i < count; size += parts[i++].bytes.size)
        copy_bytes(packet->data + size, parts[i].bytes.data, parts[i].bytes.size);
    return packet;
}

/* Says whether the packet holds a vote, or vouches for a read. */
static bool inspect(struct world *world, struct blob *packet) {
    bool promises = false;
    struct reader in = {.rest = blob_whole(packet).bytes};
    struct packet_header header;
    struct raft_entries entries = {0};
    REQUIRE(world, packet->size <= RAFT_MAX_MESSAGE);
    assert_ok(packet_read_header(&in, &header));
    *(header.heartbeat ? &world->tally.heartbeats : &world->tally.packets) += 1;
    for (; in.rest.size > 0; world->tally.messages++) {
        struct raft_message message;
        struct id group;
        assert_ok(packet_read_message(&in, packet, &group, &message, &entries));
        if (message.kind == RAFT_VOTE_REPLY)
            *(message.ok ? &world->tally.votes : &world->tally.refusals) += 1;
        promises |= message.kind == RAFT_VOTE_REPLY || message.kind == RAFT_CONFIRM_REPLY;
        if (message.count == 0) continue;
        blob_unref(world->packet);
        world->packet = blob_ref(packet);
    }
    VEC_RELEASE(&entries);
    return promises;
}

static void carry(struct world *world, struct delivery delivery, size_t loop) {
    enum { LOST, REPEATED, LATE, VERY_LATE, FINE } fate = FINE;
    if (world->mishaps && world_below(world, world->mishaps) == 0) fate = world_below(world, FINE);
    if (fate == REPEATED || fate == FINE) dispatch(delivery, loop, 1);
    if (fate == REPEATED || fate == LATE) dispatch(delivery, loop + 1, world_below(world, 50));
    if (fate == VERY_LATE) dispatch(delivery, loop + 1, world_below(world, 4000));
}

void network_send(void *arg, struct env *loop, const struct raft_member *to,
                  const struct blob_slice *parts, size_t count) {
    struct process *process = arg;
    struct server *from = process->server;
    struct world *world = from->world;
    if (world->unchecked) return;
    size_t number = to->server.bytes[0] - 1U;
    struct server *target = &world->servers[number];
    REQUIRE(world, address_equal(&to->address, &target->member.address));
    for (size_t i = 1; i < count; i++) world->tally.payload_parts += parts[i].blob != parts[0].blob;
    struct blob *packet = join(parts, count);
    struct delivery delivery = {.to = target->process, .packet = packet};
    if (inspect(world, packet) && world->ambushes > 0 && world_below(world, 4) == 0) {
        world->ambushes--;
        delivery.victim = process;
    }
    if (!from->cut[number] && target->refusing) network_report_loss(from, target);
    if (!from->cut[number] && server_is_up(target)) carry(world, delivery, loop->loop_index);
    blob_unref(packet);
}
