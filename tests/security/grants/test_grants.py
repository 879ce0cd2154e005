"""Grants over time: giving and revoking them, and the ways round a table's name."""

import json
import struct

import pytest

from harness import Cluster, wait_for
from harness.protobuf import Message
from harness.rpc import (
    MASTER_SERVICE,
    TSERVER_SERVICE,
    RpcCode,
    RpcError,
    ServiceError,
    Status,
    frame,
)
from harness.table import ROW, Table, scan_request, upserts, write_request
from harness.users import User

KUDU_TXN_SERVICE = "kudu.transactions.TxnManagerService"
MAX_SCANNERS = 6
INSERT, SCANNER_EXPIRED = 1, 7


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("grants")
    with Cluster(
        root,
        tservers=1,
        secure=True,
        master_flags=["--default-replicas", "1"],
        tserver_flags=["--max-scanners", str(MAX_SCANNERS)],
    ) as shared:
        yield shared


@pytest.fixture(scope="module")
def root(cluster):
    return User(cluster, "root", "--admin")


@pytest.fixture
def user_with(cluster, root, request):
    """Makes a user of this test's own, with grants such as "read orders"."""

    def make(name, *grants):
        user = User(cluster, f"{name}@{request.node.name}")
        for grant in grants:
            root.puku("grant", *grant.split(), "--to", user.name)
        return user

    return make


def filled_table(cluster, name):
    table = Table.create(cluster, name, replicas=1)
    table.write({key: bytes(1000) for key in range(1000)})
    return table


def denied(user, *command, stdin=""):
    """The command fails at once: one that retried would end in a timeout."""
    error = user.puku(*command, stdin=stdin, status=1).stderr
    assert "not authorized" in error
    assert "timed out" not in error
    return error


def refusal(connection, method, request, service=TSERVER_SERVICE):
    with pytest.raises(ServiceError) as caught:
        connection.checked_call(service, method, request)
    return caught.value


def open_scanner(connection, table):
    request = scan_request(table.tablet_ids[0]).encode() + Message({4: 1000}).encode()
    return connection.checked_call(TSERVER_SERVICE, "Scan", request).body.blob(2)


def next_batch(scanner, sequence):
    return Message({1: scanner, 3: sequence, 4: 1000})


def close_scanner(connection, scanner):
    connection.checked_call(TSERVER_SERVICE, "Scan", Message({1: scanner, 4: 0, 5: True}))


def listed(user, *command):
    return [
        json.loads(line) for line in user.puku(*command, "--format", "jsonl").stdout.splitlines()
    ]


def test_each_level_is_enough_for_its_commands(user_with):
    owner = user_with("owner", "admin shop.*")
    writer = user_with("writer", "write shop.*")
    reader = user_with("reader", "read shop.orders")
    monitor = user_with("monitor", "monitor shop.*")
    create = ("table", "create", "CREATE TABLE `shop.orders` (id INT PRIMARY KEY, n INT)")
    assert 'has no admin grant on "shop.orders"' in denied(writer, *create)
    owner.puku(*create)
    load = ("load", "shop.orders", "-")
    denied(reader, *load, stdin="id,n\n1,2\n")
    writer.puku(*load, stdin="id,n\n1,2\n")
    for command in [("scan",), ("scan", "--count"), ("changes", "--from", "start")]:
        denied(monitor, *command, "shop.orders")
        assert len(listed(reader, *command, "shop.orders")) == 1
    monitor.puku("table", "describe", "shop.orders")
    for command in ("flush", "truncate", "drop"):
        denied(writer, "table", command, "shop.orders")
        owner.puku("table", command, "shop.orders")
    denied(owner, "cluster", "check")


def test_listings_show_only_what_the_user_may_see(cluster, root, user_with):
    for name in ("seen.a", "seen.b", "unseen.a", "unseen.b"):
        Table.create(cluster, name, replicas=1)
        root.puku("changes", name, "--consumer", "search")
    root.puku("table", "drop", "seen.b", "--keep", "1h")
    root.puku("table", "drop", "unseen.b", "--keep", "1h")
    user = user_with("ada", "monitor seen.*")
    with user.connect(cluster.masters[0]) as master:
        for is_deleted, name in [(False, "seen.a"), (True, "seen.b")]:
            reply = master.call(MASTER_SERVICE, "ListTables", Message({4: is_deleted}))
            assert [table.text(2) for table in reply.messages(2)] == [name]
        table_id = cluster.ask_master(
            "GetTableSchema", Message({1: Message({2: "unseen.a"})})
        ).blob(4)
        error = refusal(
            master, "GetTableSchema", Message({1: Message({1: table_id})}), MASTER_SERVICE
        )
        assert error.status == Status.NOT_AUTHORIZED
        assert "unseen" not in str(error)
    assert {each["table"] for each in listed(user, "consumer", "list")} == {"seen.a", "seen.b"}


def test_an_admin_of_a_pattern_grants_within_it(root, user_with):
    owner, other = user_with("owner", "admin eu.*"), user_with("other", "read us.*")
    owner.puku("grant", "write", "eu.de.*", "--to", other.name)
    for tables in ("eu*", "*", "us.a"):
        denied(owner, "grant", "read", tables, "--to", owner.name)
    denied(owner, "revoke", "us.*", "--from", other.name)
    assert [each["tables"] for each in listed(owner, "grants")] == ["eu.de.*", "eu.*"]
    assert listed(other, "grants") == [
        {"user": other.name, "level": "write", "tables": "eu.de.*"},
        {"user": other.name, "level": "read", "tables": "us.*"},
    ]
    assert (
        "no grant on exactly" in root.puku("revoke", "us.a", "--from", other.name, status=1).stderr
    )
    assert "only come last" in root.puku("grant", "read", "*.a", "--to", "x", status=2).stderr


def test_a_rename_needs_both_names_and_moves_the_table_between_grants(cluster, root, user_with):
    table = filled_table(cluster, "old.t")
    of_old, of_new = user_with("old", "admin old.*"), user_with("new", "admin new.*")
    rename = ("table", "alter", "ALTER TABLE `old.t` RENAME TO `new.t`")
    for user in (of_old, of_new):
        denied(user, *rename)
    root.puku(*rename)
    request = scan_request(table.tablet_ids[0])
    with of_old.connect(cluster.tservers[0]) as old, of_new.connect(cluster.tservers[0]) as new:
        wait_for("the new name", lambda: 1 not in new.call(TSERVER_SERVICE, "Scan", request))
        assert refusal(old, "Scan", request).status == Status.NOT_AUTHORIZED

    of_new.puku("table", "drop", "new.t", "--keep", "1h")
    with of_old.connect(cluster.masters[0]) as old, of_new.connect(cluster.masters[0]) as new:
        recall = Message({1: Message({2: "new.t"}), 2: "old.t"})
        for master in (old, new):
            error = refusal(master, "RecallDeletedTable", recall, MASTER_SERVICE)
            assert error.status == Status.NOT_AUTHORIZED


def test_a_dropped_ranges_changes_follow_a_rename(cluster, root, user_with):
    ranges = "PARTITION BY RANGE (id) (PARTITION VALUES < 5, PARTITION 5 <= VALUES)"
    root.puku("table", "create", f"CREATE TABLE before (id INT PRIMARY KEY) {ranges}")
    read = Message({1: cluster.tablets("before")[0].id})
    user = user_with("ada", "read before")
    root.puku("table", "alter", "ALTER TABLE before DROP RANGE PARTITION VALUES < 5")
    with user.connect(cluster.tservers[0]) as tserver:
        tserver.checked_call("puku.TabletService", "ReadChanges", read)
        root.puku("table", "alter", "ALTER TABLE before RENAME TO after")
        wait_for(
            "the new name", lambda: 1 in tserver.call("puku.TabletService", "ReadChanges", read)
        )
        assert (
            refusal(tserver, "ReadChanges", read, "puku.TabletService").status
            == Status.NOT_AUTHORIZED
        )


def test_a_revocation_holds_once_its_command_returns(cluster, root, user_with):
    table = filled_table(cluster, "revoked")
    tablet, tserver = table.tablet_ids[0], cluster.tservers[0]
    user = user_with("ada", "write revoked")
    with user.connect(tserver) as calls, user.connect(tserver) as feed:
        going_on, repeated = open_scanner(calls, table), open_scanner(calls, table)
        calls.checked_call(TSERVER_SERVICE, "Scan", next_batch(repeated, 1))
        now = feed.call("puku.TabletService", "ReadChanges", Message({1: tablet})).blob(2)
        feed.send("puku.TabletService", "ReadChanges", Message({1: tablet, 2: now, 4: 30000}))
        feed.call(TSERVER_SERVICE, "Ping", b"")  # So the call before it has begun to wait.

        assert root.puku("revoke", "revoked", "--from", user.name).stderr == ""
        for method, request in [
            ("Write", write_request(tablet, upserts({1: b"late"}))),
            ("ScannerKeepAlive", Message({1: going_on})),
            ("Scan", next_batch(going_on, 1)),
            ("Scan", next_batch(repeated, 1)),
        ]:
            assert refusal(calls, method, request).status == Status.NOT_AUTHORIZED
        table.write({2: b"news"})
        with pytest.raises(ServiceError, match="not authorized"):
            feed.receive().checked()

        root.puku("grant", "read", "revoked", "--to", user.name)
        assert refusal(calls, "Scan", next_batch(going_on, 1)).code == SCANNER_EXPIRED
    assert table.scan()[1] != b"late"


def test_a_scanner_belongs_to_its_user(cluster, user_with):
    table = filled_table(cluster, "scanned")
    ada, bob = (user_with(name, "admin scanned") for name in ("ada", "bob"))
    with ada.connect(cluster.tservers[0]) as own, bob.connect(cluster.tservers[0]) as other:
        scanner = open_scanner(own, table)
        own.checked_call(TSERVER_SERVICE, "Scan", next_batch(scanner, 1))
        for sequence in (1, 2):
            assert refusal(other, "Scan", next_batch(scanner, sequence)).code == SCANNER_EXPIRED
        assert refusal(other, "ScannerKeepAlive", Message({1: scanner})).code == SCANNER_EXPIRED
        close_scanner(other, scanner)
        own.checked_call(TSERVER_SERVICE, "Scan", next_batch(scanner, 2))
        close_scanner(own, scanner)


def test_scanners_are_limited_for_a_user_and_for_the_server(cluster, user_with):
    table = filled_table(cluster, "crowded")
    users = [user_with(name, "read crowded") for name in ("ada", "bob", "cy")]
    tserver = cluster.tservers[0]
    with (
        users[0].connect(tserver) as ada,
        users[1].connect(tserver) as bob,
        users[2].connect(tserver) as cy,
    ):
        held = [(ada, open_scanner(ada, table)) for _ in range(MAX_SCANNERS // 2)]
        with pytest.raises(RpcError, match="half of its --max-scanners") as caught:
            open_scanner(ada, table)
        assert caught.value.code == RpcCode.TOO_BUSY
        held += [(bob, open_scanner(bob, table)) for _ in range(MAX_SCANNERS // 2)]
        with pytest.raises(RpcError, match=f"{MAX_SCANNERS} scanners are open"):
            open_scanner(cy, table)
        close_scanner(*held.pop())
        for each in [*held, (cy, open_scanner(cy, table))]:
            close_scanner(*each)


def test_a_clients_id_is_its_users_own(cluster, user_with):
    table = Table.create(cluster, "retried", replicas=1)

    def insert(connection, key):
        """The rows that failed. Every call claims to be the same request of the same client."""
        row = Message({2: struct.pack("BB", INSERT, 0b11) + ROW.pack(key, 0, 1), 3: b"v"})
        request_id = Message({1: "client", 2: 1, 3: 1, 4: 0})
        header = Message({3: 0, 6: Message({1: TSERVER_SERVICE, 2: "Write"}), 15: request_id})
        connection.send_bytes(frame(header, write_request(table.tablet_ids[0], row).encode()))
        return connection.receive().checked().body.messages(2)

    for key, name in enumerate(("ada", "bob")):
        with user_with(name, "write retried").connect(cluster.tservers[0]) as connection:
            assert not insert(connection, key)
            assert not insert(connection, key), "it was not taken for a repeat"
    assert table.scan() == {0: b"v", 1: b"v"}


def test_a_consumer_belongs_to_its_user(cluster, user_with):
    Table.create(cluster, "followed", replicas=1)
    ada, bob = (user_with(name, "read followed") for name in ("ada", "bob"))
    for _ in range(2):
        ada.puku("changes", "followed", "--consumer", "search")
    assert "belongs to user" in denied(bob, "changes", "followed", "--consumer", "search")
    denied(bob, "consumer", "drop", "followed", "search")
    user_with("owner", "admin followed").puku("consumer", "drop", "followed", "search")


def test_a_transaction_belongs_to_its_user(cluster, root, user_with):
    ada, bob, watcher = user_with("ada"), user_with("bob"), user_with("watcher", "monitor *")

    def begin(user):
        with user.connect(cluster.masters[0]) as master:
            return master.call("puku.MasterService", "BeginTransaction", Message({2: "job"}))

    def listed(user, *flags):
        lines = user.puku("transaction", "list", "--format=jsonl", *flags).stdout.splitlines()
        return [(each["owner"], each["state"], each["note"]) for each in map(json.loads, lines)]

    adas, bobs = begin(ada).number(1), begin(bob).number(1)
    assert begin(ada).number(1) == adas != bobs
    assert listed(bob) == [(bob.name, "open", None)]
    for user in (bob, watcher):
        assert "another user's" in denied(user, "transaction", "abort", str(adas))
    with bob.connect(cluster.masters[0]) as master:
        theft = refusal(master, "CommitTransaction", Message({1: adas}), KUDU_TXN_SERVICE)
        assert theft.status == Status.NOT_AUTHORIZED
        master.checked_call(KUDU_TXN_SERVICE, "CommitTransaction", Message({1: bobs}))
    assert "has committed" in bob.puku("transaction", "abort", str(bobs), status=1).stderr

    root.puku("transaction", "abort", str(adas))
    assert listed(watcher) == listed(root, "--all", "--label=x") == []
    assert listed(ada, "--all") == [(ada.name, "aborted", 'requested: user "root" aborted it')]
    assert listed(watcher, "--all", "--label=j") == [
        (ada.name, "aborted", "requested"),
        (bob.name, "committed", None),
    ]


def test_a_refused_call_does_not_move_the_clock(start_cluster):
    cluster = start_cluster(tservers=1, secure=True)
    tablet = filled_table(cluster, "t").tablet_ids[0]
    root, ada = User(cluster, "root", "--admin"), User(cluster, "ada")
    calls = [  # With the tag of the client's timestamp.
        (TSERVER_SERVICE, "Write", write_request(tablet, Message()), b"\x29"),
        ("puku.TabletService", "ReadChanges", Message({1: tablet}), b"\x51"),
    ]
    with ada.connect(cluster.tservers[0]) as refused, root.connect(cluster.tservers[0]) as allowed:

        def clock():
            return allowed.call("kudu.server.GenericService", "ServerClock", b"").number(1)

        for service, method, request, tag in calls:
            ahead = clock() + (4_900_000 << 12)  # Both steps together are within ten seconds.
            stamped = request.encode() + tag + struct.pack("<Q", ahead)
            assert refusal(refused, method, stamped, service).status == Status.NOT_AUTHORIZED
            assert clock() < ahead
            allowed.checked_call(service, method, stamped)
            assert clock() > ahead


def test_a_tablet_server_that_has_heard_no_master_asks_for_patience(start_cluster):
    cluster = start_cluster(tservers=1, secure=True)
    table = filled_table(cluster, "t")
    (master,), (tserver,) = cluster.masters, cluster.tservers
    root, ada, bob = User(cluster, "root", "--admin"), User(cluster, "ada"), User(cluster, "bob")
    root.puku("grant", "read", "t", "--to", "ada")
    master.kill()
    with ada.connect(tserver) as connection:
        open_scanner(connection, table)
    tserver.restart()

    def outcome(user):
        try:
            with user.connect(tserver) as connection:
                return "rows" if open_scanner(connection, table) else ""
        except (ConnectionError, RpcError, ServiceError) as error:
            return str(error)

    wait_for("the admin's token to do", lambda: outcome(root) == "rows")
    for user in (ada, bob):
        assert outcome(user).startswith(f"RPC code {RpcCode.TOO_BUSY}: this server does not know")
    master.start()
    wait_for("the grants", lambda: outcome(ada) == "rows")
    assert "not authorized" in outcome(bob)
    tserver.kill()  # It would wait for those scanners.


def test_grants_outlast_the_leading_master_and_name_who_has_not_heard(start_cluster):
    cluster = start_cluster(masters=3, tservers=1, secure=True)
    filled_table(cluster, "t")
    root, ada = User(cluster, "root", "--admin"), User(cluster, "ada")
    root.puku("grant", "read", "t", "--to", "*")
    cluster.leader_master().kill()
    assert ada.puku("scan", "t", "--count", "--format", "csv").stdout.split()[-1] == "1000"
    cluster.tservers[0].pause()
    note = root.puku("revoke", "t", "--from", "*", "--timeout", "2s").stderr
    assert f"tablet server {cluster.tservers[0].address} has not confirmed" in note
    cluster.tservers[0].resume()
    denied(ada, "scan", "t")
