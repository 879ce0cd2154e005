"""Every call and HTTP route, made by every kind of caller.

list_calls prints what the servers really serve, and each line needs a row in ROWS. A row says who
may make the call, and gives requests for it. A request must get as far as the check of the grants,
and must do no harm: it may well fail afterwards, such as for a table that does not exist.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pytest

from harness import PUKU_BUILD, Cluster, Server
from harness.lake import lake_flags
from harness.metrics import HTTP_FLAGS
from harness.programs import run
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, Connection, RpcCode, RpcError, Status
from harness.table import KEY, PASSING_CODES, SCHEMA, Table, scan_request, upserts, write_request
from harness.users import User

GRANTS = {
    "stranger": ("read", "other"),
    "monitor": ("monitor", "t*"),
    "reader": ("read", "t*"),
    "writer": ("write", "t*"),
    "owner": ("admin", "t*"),
    "watcher": ("monitor", "*"),
    "admin": ("admin", "*"),
}

# A fellow server may make every call. It has no token, so for HTTP it is nobody.
SERVERS: set[str] = set()
ADMINS = {"admin"}
WATCHERS = ADMINS | {"watcher"}
OWNERS = ADMINS | {"owner"}
WRITERS = OWNERS | {"writer"}
READERS = WRITERS | {"reader"}
MONITORS = READERS | {"monitor", "watcher"}
USERS = MONITORS | {"stranger"}
ANYBODY = USERS | {"nobody"}


@dataclass(frozen=True)
class Ids:
    """Of the table "t" and its one tablet, in hex as Kudu's calls have them, and raw."""

    table: bytes
    tablet: bytes
    raw_table: bytes
    raw_tablet: bytes


Request = Message | Callable[[Ids], Message | bytes] | str  # A route's is a path.

EMPTY = Message()
T, MISSING = Message({2: "t"}), Message({2: "t.missing"})
NAMED_OR_BY_ID: list[Request] = [
    Message({1: T}),
    Message({1: MISSING}),
    lambda ids: Message({1: Message({1: ids.table})}),
]
ALTERS: list[Request] = [
    Message({1: MISSING}),
    lambda ids: Message({1: Message({1: ids.table}), 101: True}),
]
NO_CONSUMER: list[Request] = [lambda ids: Message({1: ids.raw_table, 2: "none"})]
TABLET: list[Request] = [lambda ids: Message({1: ids.raw_tablet})]
LAKE_STATUS, LAKE_SYNC, LAKE_AFRESH, LAKE_COMPACT, LAKE_PURGE, LAKE_TIER = (
    Message({1: "t.missing", 2: work}) for work in (1, 2, 3, 4, 7, 8)
)


def commit_of_no_consumer(ids: Ids) -> bytes:
    return Message({1: ids.raw_table, 2: "none"}).encode() + b"\x19" + bytes(8)  # A timestamp.


Row = tuple[str, set[str], Sequence[Request]]


def rows(
    service: str, who: set[str], methods: str, requests: list[Request] | None = None
) -> list[Row]:
    return [(f"{service}.{method}", who, requests or [EMPTY]) for method in methods.split()]


KUDU_MASTER, MASTER, ADMIN = "kudu.master.MasterService", "puku.MasterService", "puku.AdminService"
KUDU_TABLET, TABLET_SERVICE = TSERVER_SERVICE, "puku.TabletService"
KUDU_TXN = "kudu.transactions.TxnManagerService"

CLUSTER_PAGES = "health servers tablets map moves charts hottest scans vitals"

ROWS: list[Row] = [
    # Both servers
    *rows("puku.ServerService", USERS, "Identify"),
    *rows("puku.ServerService", SERVERS, "Raft CopyBegin CopyRead CopyEnd"),
    *rows("kudu.server.GenericService", USERS, "GetStatus GetFlags ServerClock"),
    *rows("kudu.consensus.ConsensusService", WATCHERS, "GetConsensusState"),
    # Masters
    *rows(KUDU_MASTER, USERS, "Ping ConnectToMaster GetMasterRegistration ListMasters"),
    *rows(KUDU_MASTER, USERS, "ListTabletServers ListTables"),
    *rows(KUDU_MASTER, MONITORS, "GetTableSchema GetTableStatistics", NAMED_OR_BY_ID),
    *rows(KUDU_MASTER, MONITORS, "IsCreateTableDone IsAlterTableDone", NAMED_OR_BY_ID),
    *rows(KUDU_MASTER, MONITORS, "GetTableLocations", NAMED_OR_BY_ID),
    *rows(KUDU_MASTER, MONITORS, "GetTabletLocations", [lambda ids: Message({1: ids.tablet})]),
    *rows(KUDU_MASTER, OWNERS, "CreateTable", [Message({1: "t", 2: SCHEMA})]),
    *rows(KUDU_MASTER, OWNERS, "DeleteTable", [Message({1: MISSING})]),
    *rows(KUDU_MASTER, OWNERS, "RecallDeletedTable", NAMED_OR_BY_ID),
    *rows(KUDU_MASTER, OWNERS, "AlterTable", ALTERS),
    *rows(MASTER, OWNERS, "AlterTable", ALTERS),
    *rows(MASTER, USERS, "ClusterStatus ListConsumers"),
    *rows(MASTER, MONITORS, "ListConsumers", [lambda ids: Message({1: ids.raw_table})]),
    *rows(MASTER, READERS, "ListFeedTablets", [lambda ids: Message({1: ids.raw_table})]),
    *rows(MASTER, READERS, "GetConsumer DropConsumer", NO_CONSUMER),
    *rows(MASTER, READERS, "CommitConsumer", [commit_of_no_consumer]),
    *rows(MASTER, MONITORS, "Lake", [LAKE_STATUS]),
    *rows(MASTER, WRITERS, "Lake", [LAKE_SYNC]),
    *rows(MASTER, OWNERS, "Lake", [LAKE_AFRESH, LAKE_COMPACT, LAKE_PURGE, LAKE_TIER]),
    *rows(MASTER, ADMINS, "Volunteer"),
    *rows(MASTER, SERVERS, "Heartbeat Greet AdmitMaster"),
    # Only a transaction's own user may use it: see grants/.
    *rows(KUDU_TXN, USERS, "BeginTransaction KeepTransactionAlive GetTransactionState"),
    *rows(KUDU_TXN, USERS, "CommitTransaction AbortTransaction"),
    *rows(MASTER, USERS, "BeginTransaction KeepTransactionAlive GetTransaction"),
    *rows(MASTER, USERS, "CommitTransaction AbortTransaction ListTransactions"),
    *rows(MASTER, WRITERS, "OverwriteTable", [lambda ids: Message({1: 0, 2: ids.raw_table})]),
    *rows(MASTER, SERVERS, "Enlist InquireTransactions RelayTransactionCall"),
    *rows(ADMIN, USERS, "ListGrants"),
    *rows(ADMIN, OWNERS, "SetGrant", [Message({1: "zed", 2: "t.z*", 3: 3})]),
    *rows(ADMIN, ADMINS, "SetGrant", [Message({1: "zed", 2: "*"}), Message({1: "zed", 2: "u"})]),
    *rows(ADMIN, WATCHERS, "Inspect InspectLocally"),
    *rows(ADMIN, ADMINS, "SetServerMode MoveReplica MoveLeader Rebalance RecoverTablet"),
    *rows(ADMIN, ADMINS, "AddMaster RemoveMaster"),
    # Tablet servers
    *rows(KUDU_TABLET, USERS, "Ping"),
    *rows(
        KUDU_TABLET, WRITERS, "Write", [lambda ids: write_request(ids.tablet, upserts({1: b"v"}))]
    ),
    *rows(KUDU_TABLET, READERS, "Write", [lambda ids: write_request(ids.tablet, EMPTY)]),
    *rows(KUDU_TABLET, READERS, "Scan", [lambda ids: scan_request(ids.tablet)]),
    *rows(
        KUDU_TABLET,
        READERS,
        "Checksum",
        [lambda ids: Message({1: Message({1: ids.tablet, 4: KEY})})],
    ),
    *rows(KUDU_TABLET, READERS, "SplitKeyRange", [lambda ids: Message({1: ids.tablet, 4: 1000})]),
    # Only the scanner's own user finds it: see grants/.
    *rows(KUDU_TABLET, USERS, "ScannerKeepAlive", [Message({1: "0" * 32})]),
    *rows(KUDU_TABLET, WATCHERS, "ListTablets"),
    *rows("kudu.consensus.ConsensusService", ADMINS, "LeaderStepDown"),
    *rows("kudu.tserver.TabletServerAdminService", ADMINS, "Quiesce"),
    *rows(
        "puku.AggregateService",
        READERS,
        "Aggregate",
        [lambda ids: Message({1: Message({1: ids.tablet, 14: 2}), 3: Message({1: 1})})],
    ),
    *rows(TABLET_SERVICE, READERS, "Lookup", [lambda ids: Message({1: ids.tablet, 3: bytes(8)})]),
    *rows(TABLET_SERVICE, READERS, "ReadChanges", [lambda ids: Message({1: ids.tablet})]),
    *rows(TABLET_SERVICE, OWNERS, "Flush Compact", TABLET),
    *rows(TABLET_SERVICE, WATCHERS, "Probe Activity"),
    *rows(TABLET_SERVICE, SERVERS, "Summon CreateReplica DeleteReplica AlterTablet SealTablet"),
    *rows(TABLET_SERVICE, SERVERS, "MoveMember ConfirmRead SurveyReplica RecoverReplica"),
    *rows(TABLET_SERVICE, SERVERS, "ProbeChanges RunLakeTask MoveTablet"),
    *rows(TABLET_SERVICE, SERVERS, "PrepareTransaction ReleaseTransaction FinishTransaction"),
    # HTTP
    ("/", ANYBODY, ["/"]),
    ("/assets", ANYBODY, ["/assets/none"]),
    *((f"/api/{name}", USERS, [f"/api/{name}"]) for name in ("self", "tables", "holdings")),
    *((f"/api/{name}", WATCHERS, [f"/api/{name}"]) for name in CLUSTER_PAGES.split()),
    ("/api/table", MONITORS, ["/api/table?name=t", "/api/table?name=t.missing"]),
    ("/api/tablets", MONITORS, ["/api/tablets?table=t"]),
    ("/healthz", ANYBODY, ["/healthz"]),
    ("/readyz", ANYBODY, ["/readyz"]),
    ("/metrics", WATCHERS, ["/metrics"]),
    ("/v1", USERS, ["/v1/config", "/v1/namespaces", "/v1/namespaces/puku/tables"]),
    ("/v1", READERS, ["/v1/namespaces/puku/tables/t"]),
]

SERVED = [
    tuple(line.split()) for line in run([PUKU_BUILD / "bin" / "list_calls"]).stdout.splitlines()
]
RAFT = "puku.ServerService.Raft"  # One-way, so it has a test of its own.


class World:
    def __init__(self, cluster: Cluster, stack: contextlib.ExitStack) -> None:
        self.cluster = cluster
        self.servers = {"master": cluster.masters[0], "tserver": cluster.tservers[0]}
        tablet = Table.create(cluster, "t", replicas=1).tablet_ids[0]
        table = cluster.ask_master("GetTableSchema", Message({1: T})).blob(4)
        self.ids = Ids(table, tablet, bytes.fromhex(table.decode()), bytes.fromhex(tablet.decode()))
        root = User(cluster, "root", "--admin")
        for name, (level, tables) in GRANTS.items():
            root.puku("grant", level, tables, "--to", name)
        self.users = {name: User(cluster, name) for name in GRANTS}
        self.nobody = User(cluster, None)
        self.connections = {
            role: {
                "server": stack.enter_context(cluster.connect(server.address)),
                **{
                    name: stack.enter_context(user.connect(server))
                    for name, user in self.users.items()
                },
            }
            for role, server in self.servers.items()
        }


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("rights")
    flags = {"master_flags": [*HTTP_FLAGS, *lake_flags(root / "lake")], "tserver_flags": HTTP_FLAGS}
    with (
        Cluster(root, tservers=1, secure=True, **flags) as cluster,
        contextlib.ExitStack() as stack,
    ):
        yield World(cluster, stack)


def may_call(connection: Connection, call: str, request: Message | bytes) -> bool:
    service, method = call.rsplit(".", 1)
    try:
        reply = connection.call(service, method, request)
    except RpcError as error:
        if error.code in PASSING_CODES or "did not check the grants" in str(error):
            raise
        return error.code != RpcCode.FATAL_UNAUTHORIZED
    if b"not authorized" not in reply.encode():
        return True
    refusal = reply.message(3 if method == "GetTabletLocations" else 1)
    assert refusal.message(2).number(1) == Status.NOT_AUTHORIZED
    return False


def may_get(user: User, server: Server, path: str) -> bool:
    status, body = user.get(server, path)
    assert status != (403 if user.name is None else 401), body
    assert status < 500, body
    return status not in (401, 403)


def test_every_call_and_route_has_a_row():
    assert {name for _, name in SERVED} == {name for name, _, _ in ROWS}


@pytest.mark.parametrize(("role", "name"), [each for each in SERVED if each[1] != RAFT])
def test_who_may(world, role, name):
    cases = [(who, each) for row, who, requests in ROWS if row == name for each in requests]
    assert cases, f"{name} needs a row in ROWS"
    for who, request in cases:
        if isinstance(request, str):
            users = {**world.users, "nobody": world.nobody}
            server = world.servers[role]
            assert {n for n, user in users.items() if may_get(user, server, request)} == who, (
                request
            )
        else:
            message = request(world.ids) if callable(request) else request
            callers = world.connections[role].items()
            allowed = {n for n, connection in callers if may_call(connection, name, message)}
            assert allowed == who | {"server"}, message


@pytest.mark.parametrize("role", ["master", "tserver"])
def test_nobody_gets_as_far_as_a_call(world, role):
    with pytest.raises(RpcError) as refusal:
        world.nobody.connect(world.servers[role])
    assert refusal.value.code == RpcCode.FATAL_UNAUTHORIZED


@pytest.mark.parametrize("role", ["master", "tserver"])
def test_only_a_server_is_heard_by_raft(world, role):
    """Raft itself hangs up on an empty message, without a word."""
    callers = {name: user.credentials for name, user in world.users.items()}
    for name, credentials in {**callers, "server": None}.items():
        with world.cluster.connect(world.servers[role].address, credentials) as connection:
            with pytest.raises(ConnectionError if name == "server" else RpcError) as refusal:
                connection.call(*RAFT.rsplit(".", 1), EMPTY)
            assert name == "server" or "only the cluster's servers" in str(refusal.value)
