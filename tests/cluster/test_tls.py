"""TLS on real processes: puku certs, listening, a site's certificates, renewal and strangers."""

import contextlib
import dataclasses
import shutil
import ssl
import stat
import textwrap
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import Cluster, Credentials, Server, run_puku, wait_for
from harness.programs import run, run_kudu
from harness.protobuf import Message
from harness.rpc import MASTER_SERVICE, Connection, RpcCode, RpcError
from harness.table import Table, random_rows

Start = Callable[..., Cluster]


def ping(address: str, credentials: Credentials | None) -> Connection:
    with Connection(address, credentials=credentials) as connection:
        connection.call(MASTER_SERVICE, "Ping", b"")
        return connection


def shown_by(cluster: Cluster, server: Server) -> str:
    """The certificate that a new connection meets."""
    with cluster.connect(server.address) as connection:
        assert connection.session
        return ssl.DER_cert_to_PEM_cert(connection.session.engine.getpeercert(True) or b"")


def describe(certificate: Path) -> str:
    return run(["openssl", "x509", "-noout", "-text", "-in", certificate]).stdout


def site_issue(folder: Path, issuer: Path | None, subject: str, *options: str) -> Path:
    """A folder with tls.crt and tls.key, as a site's own CA would make them."""
    folder.mkdir()
    files: list[str | Path] = ["-keyout", folder / "tls.key", "-out", folder / "tls.crt"]
    if issuer:
        files += ["-CA", issuer / "tls.crt", "-CAkey", issuer / "tls.key"]
    curve = () if "-newkey" in options else ("-newkey", "ec", "-pkeyopt", "group:P-384")
    run(["openssl", "req", "-x509", "-noenc", "-subj", subject, *curve, *options, *files])
    return folder


def leaf(name: str) -> tuple[str, ...]:
    extensions = ("basicConstraints=CA:FALSE", f"subjectAltName=DNS:{name},IP:127.0.0.1")
    return tuple(word for each in extensions for word in ("-addext", each))


def refusal_of(folder: Path, *flags: str | Path, status: int = 1) -> str:
    done = run_puku("master", "--dir", folder / "data", *flags, status=status)
    assert not (folder / "data").exists()
    return done.stderr


def test_certs_adds_and_renews_but_never_replaces_the_ca(tmp_path: Path) -> None:
    run_puku("certs", tmp_path, "db1,db1.example.com,10.0.0.1,fd00::1", "db2")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*.key")} == {0o600}

    assert "renewed" in run_puku("certs", tmp_path, "db1,alias", "db3", "--days", "7").stdout
    changed = {path for path, old in before.items() if path.read_bytes() != old}
    assert changed == {tmp_path / "db1/tls.crt", tmp_path / "db1/tls.key"}
    names = "DNS:db1, DNS:alias, DNS:db1.example.com, IP Address:10.0.0.1, IP Address:FD00:0:"
    assert names in describe(tmp_path / "db1/tls.crt")
    verify = ["openssl", "verify", "-x509_strict", "-CAfile", str(tmp_path / "ca.crt")]
    run([*verify, *tmp_path.glob("*/tls.crt")])

    for host in ("db4:7051", "../up", "", "a b"):
        assert "not a host" in run_puku("certs", tmp_path, "db5", host, status=1).stderr
    assert not (tmp_path / "db5").exists()
    (tmp_path / "ca.key").unlink()
    assert "never replaced" in run_puku("certs", tmp_path, "db1", status=1).stderr
    assert (tmp_path / "ca.crt").read_bytes() == before[tmp_path / "ca.crt"]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--listen 0.0.0.0:0 --advertise localhost", "`puku certs` and give --tls"),
        ("--listen [::]:0 --advertise localhost", "accept that with --insecure"),
        ("--listen 127.0.0.1:0 --http 0.0.0.0:0", "--http 0.0.0.0:0 is not a loopback"),
        ("--trusted-subnet 10.0.0.0/8", "needs --tls"),
        ("--tls d --insecure", "either TLS or --insecure"),
        ("--tls-cert c --tls-key k", "--tls-ca"),
        ("--tls d --trusted-subnet 10.1.2.3/8", "write 10.0.0.0/8"),
    ],
)
def test_unsafe_or_unclear_flags_are_refused(tmp_path: Path, flags: str, phrase: str) -> None:
    assert phrase in refusal_of(tmp_path, *flags.split(), status=2)


@pytest.mark.threads
def test_replication_copies_and_failover_under_tls(start_cluster: Start) -> None:
    cluster = start_cluster(secure=True, master_flags=["--grace=1s"])
    table = Table.create(cluster, "t")
    rows = random_rows(range(40), 50_000)
    table.write(rows)
    cluster.leader("t").kill()
    added = cluster.add_tserver()
    more = random_rows(range(40, 50), 100)
    table.write(more)
    wait_for("a copy", lambda: added in cluster.tablets("t")[0].replicas)
    wait_for("its rows", lambda: added.data_bytes() + added.log_bytes() > 2_000_000)

    # Nothing commits from here on without the new replica.
    next(s for s in cluster.tservers if s.reachable and s is not added).kill()
    assert cluster.credentials
    cluster.credentials = dataclasses.replace(cluster.credentials, newest=ssl.TLSVersion.TLSv1_2)
    table.write({99: b"last"})
    table.assert_holds(rows | more | {99: b"last"})


def test_older_clients_are_let_in_by_subnet_alone(start_cluster: Start) -> None:
    cluster = start_cluster(secure=True, tservers=0, master_flags=["--trusted-subnet=10.0.0.0/8"])
    (master,) = cluster.masters
    for credentials in (None, Credentials()):
        with pytest.raises(RpcError, match=r"127\.0\.0\.1 is in no --trusted-subnet") as refusal:
            ping(master.address, credentials)
        assert refusal.value.code == RpcCode.FATAL_UNAUTHORIZED
    assert "Not authorized" in run_kudu("table", "list", master.address, status=1).stderr

    master.kill()
    cluster.configure(master, "--trusted-subnet=127.0.0.0/8")
    cluster.start([master])
    assert not ping(master.address, None).session
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        session = ping(master.address, Credentials(newest=version)).session
        assert session
        assert session.engine.version() == version.name.replace("_", ".")
    run_kudu("table", "list", master.address)


def test_a_sites_ca_makes_servers_only_of_the_named(tmp_path: Path) -> None:
    root = site_issue(tmp_path / "root", None, "/CN=root")
    middle = site_issue(tmp_path / "middle", root, "/CN=middle")
    only_server = ("-newkey", "rsa:2048", "-addext", "extendedKeyUsage=serverAuth")
    own = site_issue(tmp_path / "own", middle, "/CN=db", *leaf("db1.example.com"), *only_server)
    web = site_issue(tmp_path / "web", root, "/CN=db1.example.com", *leaf("*.example.com"))
    # One file, as it might be pasted together on Windows.
    parts = [middle / "tls.crt", own / "tls.key", own / "tls.crt"]
    text = textwrap.indent("".join(f"Bag Attributes\n{p.read_text()}\n" for p in parts), "  ")
    both = tmp_path / "both.pem"
    both.write_text(text, encoding="utf-8-sig", newline="\r\n")
    flags = [f"--tls-cert={both}", f"--tls-key={both}", f"--tls-ca={root}/tls.crt"]
    assert "lacks OU=puku-server" in refusal_of(tmp_path, *flags)
    assert "is not the key of" in refusal_of(tmp_path, f"--tls={web}", flags[1], flags[2])
    locked = tmp_path / "locked.key"
    run(
        ["openssl", "pkey", "-in", own / "tls.key", "-aes128", "-passout=pass:word", "-out", locked]
    )
    assert "has a password" in refusal_of(tmp_path, flags[0], f"--tls-key={locked}", flags[2])

    flags.append("--tls-peer=db*.example.com")
    (own / "tls.crt").write_text((own / "tls.crt").read_text() + (middle / "tls.crt").read_text())
    cluster = Cluster(tmp_path / "cluster", tservers=1, master_flags=flags, tserver_flags=flags)
    cluster.credentials = Credentials(root / "tls.crt", certificate=own)
    with cluster:
        Table.create(cluster, "t", replicas=1).write({1: b"one"})
        with pytest.raises(RpcError, match="none of its DNS names"):
            ping(cluster.masters[0].address, Credentials(root / "tls.crt", certificate=web))


def test_a_server_of_another_ca_or_of_none_cannot_join(
    start_cluster: Start, tmp_path: Path
) -> None:
    cluster = start_cluster(secure=True, tservers=2)
    foreign, plain = cluster.tservers
    run_puku("certs", tmp_path / "other", "127.0.0.1")
    theirs = tmp_path / "other/127.0.0.1"
    with (theirs / "ca.crt").open("a") as trusted:  # It would gladly join.
        trusted.write((cluster.certs / "ca.crt").read_text())
    cluster.flags["tserver"] = []
    cluster.configure(foreign, f"--tls={theirs}")
    cluster.configure(plain)
    for server in cluster.servers:
        server.kill()
    for server in cluster.servers:
        server.start()
    log = cluster.masters[0].output
    wait_for(
        "both refusals", lambda: "not a trusted CA" in log() and "--tls from a server" in log()
    )
    assert not cluster.ask_master("ListTabletServers", Message()).messages(2)


@pytest.mark.threads
def test_the_ca_rolls_over_without_a_restart(start_cluster: Start, tmp_path: Path) -> None:
    cluster = start_cluster(secure=True, tservers=1)
    table = Table.create(cluster, "t", replicas=1)
    old = Path(shutil.copytree(cluster.tls, tmp_path / "old"))
    run_puku("certs", tmp_path / "certs", "127.0.0.1")
    new = tmp_path / "certs/127.0.0.1"
    both = tmp_path / "both.crt"
    both.write_text((old / "ca.crt").read_text() + (new / "ca.crt").read_text())
    cluster.credentials = Credentials(both, certificate=old)

    def await_all(phrase: str, times: int) -> None:
        wait_for(phrase, lambda: all(s.output().count(phrase) == times for s in cluster.servers))

    shutil.copy(both, cluster.tls / "ca.crt")
    shutil.copy(new / "tls.crt", cluster.tls)
    await_all("is not the key of", 1)
    assert shown_by(cluster, cluster.masters[0]) == (old / "tls.crt").read_text()
    shutil.copy(new / "tls.key", cluster.tls)
    await_all("took up the new certificates", 1)
    assert {shown_by(cluster, s) for s in cluster.servers} == {(new / "tls.crt").read_text()}
    table.write({1: b"old"})

    shutil.copy(new / "ca.crt", cluster.tls)
    await_all("took up the new certificates", 2)
    with pytest.raises(RpcError, match="not a trusted CA"):
        ping(cluster.masters[0].address, cluster.credentials)
    cluster.credentials = Credentials(new / "ca.crt", certificate=new)
    cluster.tservers[0].kill()
    cluster.start(cluster.tservers)
    table.assert_holds({1: b"old"})


def test_one_user_cannot_take_every_connection(start_cluster: Start) -> None:
    flags = ["--max-connections=4", "--trusted-subnet=127.0.0.1"]
    address = start_cluster(secure=True, tservers=0, master_flags=flags).masters[0].address

    def is_seated(user: str) -> bool:
        with contextlib.suppress(RpcError), Connection(address, user=user):
            return True
        return False

    with Connection(address, user="ann"):
        with Connection(address, user="ann"):
            with pytest.raises(RpcError, match='user "ann" has half'):
                Connection(address, user="ann")
            assert is_seated("bob")
        wait_for("her seat to be free again", lambda: is_seated("ann"))


def test_clients_at_the_limit_do_not_keep_servers_out(start_cluster: Start) -> None:
    flags = ["--max-connections=1", "--trusted-subnet=127.0.0.1"]
    cluster = start_cluster(secure=True, tservers=0, master_flags=flags)
    address = cluster.masters[0].address
    with Connection(address):
        with pytest.raises(RpcError, match="--max-connections of 1"):
            Connection(address, user="puku")
        cluster.add_tserver()
