"""Kudu's own clients on a secure cluster: Java 1.18.0 and 1.15.0, and the C++ library of 1.18.0.

A driver holds one client, and answers each line with "ok NUMBER" or "error WHY":

    new MASTERS | trust FILE | jwt TEXT | import FILE | export FILE
    insert KEY      into the table t, and then counts its rows by a scan
"""

import contextlib
import itertools
import ssl
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from conftest import watched
from harness import ROOT, Cluster
from harness.programs import KUDU_ENV, KUDU_HOME, Command, environment, run, run_puku, tethered
from harness.protobuf import Message
from harness.provider import Provider

HERE = Path(__file__).parent
SESSION_S = 4
KEYS = itertools.count(1)


class Refused(Exception):
    pass


class Driver:
    def __init__(self, command: Command, *, is_java: bool) -> None:
        self.is_java = is_java
        self.process = subprocess.Popen(
            tethered(command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment(None if is_java else KUDU_ENV),
            text=True,
        )

    def close(self) -> None:
        self.process.communicate()

    def do(self, verb: str, word: object) -> int:
        assert self.process.stdin
        assert self.process.stdout
        print(verb, word, file=self.process.stdin, flush=True)
        outcome, _, rest = self.process.stdout.readline().partition(" ")
        if outcome != "ok":
            raise Refused(rest)
        return int(rest)

    def connect(self, cluster: Cluster, jwt: str = "", ca: Path | None = None) -> None:
        ca = ca or cluster.certs / "ca.crt"
        self.do("new", cluster.master_addresses)
        if self.is_java:
            ca.with_suffix(".der").write_bytes(ssl.PEM_cert_to_DER_cert(ca.read_text()))
        self.do("trust", ca.with_suffix(".der") if self.is_java else ca)
        if jwt:
            self.do("jwt", jwt)

    def works(self) -> None:
        before = self.do("insert", next(KEYS))
        assert self.do("insert", next(KEYS)) == before + 1


@pytest.fixture(scope="module")
def classes(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("classes")
    run(["javac", "-cp", ROOT / "build/kudu-client-new/*", "-d", folder, HERE / "Driver.java"])
    return folder


def java(classes: Path, age: str) -> Driver:
    path = f"{classes}:{ROOT}/build/kudu-client-{age}/*"
    return Driver(["java", "-XX:TieredStopAtLevel=1", "-cp", path, "Driver"], is_java=True)


@pytest.fixture(scope="module", params=["java", "c++"])
def driver(request: pytest.FixtureRequest, classes: Path) -> Iterator[Driver]:
    if request.param == "java":
        started = java(classes, "new")
    else:
        library = [f"-L{KUDU_HOME}/lib", "-Wl,--allow-shlib-undefined"]
        library += ["-lkudu_client", "-lkudu_common", "-lkudu_util"]
        run(["g++", "-Wall", "-Werror", HERE / "driver.cc", "-o", classes / "driver", *library])
        started = Driver([classes / "driver"], is_java=False)
    with contextlib.closing(started):
        yield started


@pytest.fixture(scope="module")
def provider(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Provider]:
    with Provider(tmp_path_factory.mktemp("provider")) as running:
        yield running


@contextlib.contextmanager
def secure(root: Path, *flags: str) -> Iterator[Cluster]:
    flags = (*flags, "--session-lifetime", f"{SESSION_S}s")
    with watched(
        Cluster(root, tservers=1, secure=True, master_flags=flags, tserver_flags=flags)
    ) as cluster:
        cluster.puku(
            "table",
            "create",
            "CREATE TABLE t (id BIGINT PRIMARY KEY) TBLPROPERTIES ('replicas' = '1')",
        )
        cluster.puku("grant", "write", "t", "--to", "*")
        yield cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory, provider: Provider) -> Iterator[Cluster]:
    with secure(tmp_path_factory.mktemp("cluster"), *provider.flags) as shared:
        yield shared


def test_a_jwt_of_puku_token_and_of_a_provider(
    driver: Driver, cluster: Cluster, provider: Provider
) -> None:
    for jwt in (cluster.token("ada"), provider.token("bob")):
        driver.connect(cluster, jwt)
        driver.works()


def test_an_expired_token_is_replaced(driver: Driver, cluster: Cluster) -> None:
    driver.connect(cluster, cluster.token("ada"))
    for _ in range(2):
        driver.works()
        time.sleep(SESSION_S)
    driver.works()


def test_exported_credentials_work_in_another_client(
    driver: Driver, cluster: Cluster, tmp_path: Path
) -> None:
    driver.connect(cluster, cluster.token("ada"))
    driver.do("export", tmp_path / "all")
    driver.connect(cluster)  # Java does not import the CAs beside a JWT.
    driver.do("import", tmp_path / "all")
    driver.works()


def test_an_exported_token_is_enough_until_it_expires(
    driver: Driver, cluster: Cluster, tmp_path: Path
) -> None:
    driver.connect(cluster, cluster.token("ada"))
    driver.do("export", tmp_path / "all")
    exported = Message.decode((tmp_path / "all").read_bytes())
    (tmp_path / "token").write_bytes(Message({1: exported.blob(1), 2: exported.blob(2)}).encode())
    driver.do("new", cluster.master_addresses)
    driver.do("import", tmp_path / "token")
    driver.works()
    time.sleep(SESSION_S)
    with pytest.raises(Refused):
        driver.works()


def test_refusals(driver: Driver, cluster: Cluster, provider: Provider, tmp_path: Path) -> None:
    run_puku("certs", tmp_path, "127.0.0.1")
    for phrase, jwt, ca in [
        ("needs a token", "", None),
        ("expired", provider.token("ada", exp=1), None),
        ("(?i)certifica", cluster.token("ada"), tmp_path / "ca.crt"),
    ]:
        driver.connect(cluster, jwt, ca)
        # Java drops the reason for a failed negotiation, and tries again until its timeout.
        said = "cannot complete before timeout" if driver.is_java else phrase
        with pytest.raises(Refused, match=said):
            driver.works()


def test_java_reports_a_missing_grant_as_not_authorized(classes: Path, tmp_path: Path) -> None:
    with contextlib.closing(java(classes, "new")) as client, secure(tmp_path) as own:
        client.connect(own, own.token("ada"))
        own.puku("grant", "read", "t", "--to", "*")
        with pytest.raises(Refused, match=r"status=Not authorized: .* no write grant"):
            client.works()
        own.puku("revoke", "t", "--from", "*")
        with pytest.raises(Refused, match=r"NonRecoverableException: .* no monitor grant"):
            client.works()


def test_an_old_client_gets_in_by_its_subnet_alone(
    classes: Path, cluster: Cluster, tmp_path: Path
) -> None:
    with (
        contextlib.closing(java(classes, "old")) as old,
        secure(tmp_path, "--trusted-subnet", "127.0.0.0/8") as trusting,
    ):
        old.do("new", trusting.master_addresses)
        old.works()
        time.sleep(SESSION_S)
        old.works()
        old.do("new", cluster.master_addresses)
        with pytest.raises(Refused):
            old.works()
