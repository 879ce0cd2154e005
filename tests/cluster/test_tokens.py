"""Signing in: JWTs of `puku token` and of a provider, Kudu's tokens, and Puku's own clients."""

import base64
import hmac
import json
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import CompletedProcess

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from conftest import watched
from harness import PUKU_BUILD, Cluster
from harness.programs import PUKU, run, run_puku
from harness.protobuf import Message
from harness.provider import Provider
from harness.python_package import sanitizer_runtimes
from harness.rpc import GENERIC_SERVICE, MASTER_SERVICE, RpcCode, RpcError
from harness.server import Server
from harness.tls import Credentials
from harness.waiting import wait_for

LEEWAY_S = 30


@pytest.fixture(scope="module")
def provider(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Provider]:
    with Provider(tmp_path_factory.mktemp("provider")) as running:
        yield running


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory, provider: Provider) -> Iterator[Cluster]:
    root, flags = tmp_path_factory.mktemp("cluster"), provider.flags
    with watched(
        Cluster(root, masters=3, tservers=1, secure=True, master_flags=flags, tserver_flags=flags)
    ) as shared:
        shared.puku(
            "table",
            "create",
            "CREATE TABLE t (id INT PRIMARY KEY) TBLPROPERTIES ('replicas' = '1')",
        )
        shared.puku("load", "t", "-", stdin="id\n1\n")
        yield shared


def call(cluster: Cluster, server: Server, secret: str | bytes, method: str) -> Message:
    """With a JWT or one of Kudu's tokens. Waits while the server looks for its key."""
    ca = cluster.certs / "ca.crt"
    shown = Credentials(ca, secret) if isinstance(secret, str) else Credentials(ca, token=secret)
    service = MASTER_SERVICE if server.role == "master" else GENERIC_SERVICE

    def attempt() -> list[Message] | None:
        try:
            with cluster.connect(server.address, shown) as connection:
                return [connection.call(service, method, b"")]
        except RpcError as error:
            if error.code != RpcCode.UNAVAILABLE:
                raise
            return None

    return wait_for("a verdict", attempt)[0]


def sign_in(cluster: Cluster, secret: str | bytes) -> Message:
    return call(cluster, cluster.leader_master(), secret, "ConnectToMaster")


def show_tserver(cluster: Cluster, secret: str | bytes) -> None:
    call(cluster, cluster.tservers[0], secret, "ServerClock")


def user_of(reply: Message) -> str:
    return reply.message(4).message(1).message(3).text(1)


def expired_jwt(cluster: Cluster) -> str:
    claims = {"iss": "puku", "aud": "puku", "sub": "ada", "exp": int(time.time()) - LEEWAY_S}
    key = (cluster.certs / "token.key").read_text()
    return jwt.encode(claims, key, "ES256")


def test_an_outside_library_accepts_what_puku_token_prints(cluster):
    text = cluster.token("ada", "--expires", "90m")
    keys = jwt.PyJWKSet.from_json((cluster.tls / "token.jwks").read_text())
    key = keys[jwt.get_unverified_header(text)["kid"]]
    claims = jwt.decode(text, key, ["ES256"], audience="puku", issuer="puku")
    assert (claims["sub"], claims["exp"] - claims["iat"]) == ("ada", 5400)
    assert stat.S_IMODE((cluster.certs / "token.key").stat().st_mode) == 0o600
    assert not (cluster.tls / "token.key").exists()


def test_each_algorithm_of_a_provider(cluster, provider):
    for algorithm in [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]:
        assert user_of(sign_in(cluster, provider.token("zoë@x", algorithm))) == "zoë@x"


def test_a_new_key_of_the_provider_works_at_once(cluster, provider):
    provider.keys["next"] = provider.keys["ES256"]
    show_tserver(cluster, provider.token("ada", "ES256", key="next"))


def test_refused_jwts(cluster, provider):
    def digits(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    claims = provider.claims("ada")
    public = provider.keys["RSA"].public_key().public_bytes(Encoding.PEM, PublicFormat.PKCS1)
    text = digits(b'{"alg":"HS256","kid":"RSA"}') + "." + digits(json.dumps(claims).encode())
    cases = [
        ("expired .* s ago", provider.token("ada", exp=time.time() - 100)),
        ("not valid for another", provider.token("ada", nbf=time.time() + 100)),
        ("issuer", provider.token("ada", iss="https://other.example")),
        ("audience", provider.token("ada", aud="mail")),
        ('"email" names no user', provider.token("")),
        ("algorithm", jwt.encode(claims, "", "none")),
        ("algorithm", f"{text}.{digits(hmac.digest(public, text.encode(), 'sha256'))}"),
        ("signature is wrong", jwt.encode(claims, provider.keys["ES256"], "ES256", {"kid": "RSA"})),
        ("unknown or revoked key", provider.token("ada", "ES256", iss="puku", aud="puku")),
        ("not a JWT", "hunter2"),
    ]
    for phrase, secret in cases:
        with pytest.raises(RpcError, match=phrase) as refusal:
            show_tserver(cluster, secret)
        assert refusal.value.code == RpcCode.FATAL_UNAUTHORIZED
        assert secret[-20:] not in str(refusal.value) + cluster.tservers[0].output_tail(1000)


def test_only_puku_token_makes_an_admin(cluster, provider):
    for secret in (provider.token("ada", puku_admin=True), cluster.token("ada")):
        done = command(cluster, "table", "drop", "t", PUKU_TOKEN=secret)
        assert done.returncode == 1
        assert "ada" in done.stderr


def test_a_token_outlives_a_providers_jwt_and_earns_no_other(cluster, provider):
    reply = sign_in(cluster, provider.token("ada"))
    assert reply.message(4).message(1).number(1) == pytest.approx(time.time() + 86400, abs=300)
    assert base64.b64encode(reply.blob(3)).decode() in "".join(
        (cluster.certs / "ca.crt").read_text().split()
    )
    assert 4 not in sign_in(cluster, reply.blob(4))


def command(cluster: Cluster, *arguments: str | Path, **variables: str) -> CompletedProcess[str]:
    env = {"PUKU_MASTERS": cluster.master_addresses, "PUKU_CA": str(cluster.certs / "ca.crt")}
    return run([PUKU, *arguments, "--timeout", "1h"], env=env | variables, status=None)


def test_the_command_says_what_is_wrong_without_retrying(cluster, provider, tmp_path):
    good = cluster.token("ada", "--admin")
    (tmp_path / "jwt").write_text(good + "\n")
    run_puku("certs", tmp_path / "other", "127.0.0.1")
    cases = [
        ("needs a token", [], {"PUKU_CA": ""}),
        ("needs a token", [], {}),
        ("expired", [], {"PUKU_TOKEN": expired_jwt(cluster)}),
        ("CA", ["--ca", tmp_path / "other/ca.crt"], {"PUKU_TOKEN": good}),
        ("CA", [], {"PUKU_CA": "", "PUKU_TOKEN": good}),
        ("could not read the CA", ["--ca", tmp_path / "jwt"], {}),
        ("could not read the token", ["--token-file", tmp_path / "none"], {}),
        ("in the place of its file's name", ["--token-file", good], {}),
        ("not both", [], {"PUKU_TOKEN": good, "PUKU_TOKEN_FILE": str(tmp_path / "jwt")}),
    ]
    for phrase, flags, variables in cases:
        done = command(cluster, "scan", "t", *flags, **variables)
        assert done.returncode == 1
        assert phrase in done.stderr
        assert good not in done.stderr
    done = command(
        cluster, "scan", "t", "--count", "--token-file", tmp_path / "jwt", PUKU_TOKEN="x"
    )
    assert done.returncode == 0, done.stderr


def test_a_check_does_not_blame_the_masters_for_its_own_credentials(cluster):
    cases = [
        ("needs a token", {}),
        ("expired", {"PUKU_TOKEN": expired_jwt(cluster)}),
        ("not from a trusted CA", {"PUKU_CA": "", "PUKU_TOKEN": cluster.token("ada", "--admin")}),
    ]
    for phrase, variables in cases:
        done = command(cluster, "cluster", "check", **variables)
        assert (done.returncode, done.stdout) == (1, "")
        assert phrase in done.stderr


def test_a_check_tells_a_server_with_other_keys_from_a_dead_one(start_cluster, tmp_path):
    run_puku("token-key", "roll", "--certs", tmp_path)
    cluster = start_cluster(secure=True, tservers=3)
    cluster.puku("table", "create", "CREATE TABLE t (id INT PRIMARY KEY)")
    astray = cluster.tservers[0]
    astray.kill()
    report = cluster.puku("cluster", "check", "--timeout=500ms", status=1).stdout
    assert "--tls CERTS/HOST" in report
    assert "It runs" not in report
    cluster.configure(astray, f"--token-keys={tmp_path}/token.jwks")
    cluster.start([astray])
    report = cluster.puku("cluster", "check", "--timeout=500ms", status=1).stdout
    assert "It runs, but this check cannot sign in to it: the JWT was signed by an" in report
    assert f"{astray.address} runs, and only seems down" in report
    assert "puku tserver" not in report


def test_a_server_without_keys_for_tokens_says_so(tmp_path):
    run_puku("certs", tmp_path, "127.0.0.1")
    check = ["master", "--dir", str(tmp_path / "d"), f"--tls={tmp_path}/127.0.0.1", "--check"]
    assert "no user can sign in" not in run_puku(*check).stderr
    (tmp_path / "127.0.0.1/token.jwks").unlink()
    assert "no user can sign in" in run_puku(*check).stderr


def test_a_readers_load_is_refused_in_one_line(cluster, tmp_path):
    assert "a grant each" in cluster.puku("grant", "read", "t,u", "--to", "rex").stderr
    assert cluster.puku("grant", "read", "t", "--to", "rex").stderr == ""
    (tmp_path / "t.csv").write_text("id\n2\n3\n")
    done = command(cluster, "load", "t", tmp_path / "t.csv", PUKU_TOKEN=cluster.token("rex"))
    assert done.returncode == 1
    assert done.stderr.count("not authorized") == 1
    assert done.stderr.endswith('user "rex" has no write grant on "t"\n')


def test_migrate_shows_its_token_to_one_side(cluster, start_cluster, tmp_path):
    plain = start_cluster(tservers=1)
    flags = ["--state", tmp_path, "--replicas", "1"]
    done = cluster.puku("migrate", "t", "--to", plain.master_addresses, *flags, status=1)
    assert "needs a token" in done.stderr
    cluster.puku("migrate", "t", "--to", plain.master_addresses, *flags, "--secure", "from")
    assert plain.records("scan", "t") == [{"id": 1}]


# It makes its brief JWT itself, after imports that may take longer than that lasts.
RENEWS = """
import pathlib, sys, time, jwt, puku
masters, certs, path, lasting = sys.argv[1], *map(pathlib.Path, sys.argv[2:4]), sys.argv[4]
end = int(time.time()) + 4
claims = jwt.decode(lasting, options={"verify_signature": False})
brief = jwt.encode({**claims, "exp": end - 30}, (certs / "token.key").read_text(), "ES256")
path.write_text(brief)
renewed = puku.connect(masters, ca=certs / "ca.crt", token_file=path).open_table("t")
stuck = puku.connect(masters, ca=certs / "ca.crt", token=brief).open_table("t")
assert list(stuck.scan()) == list(renewed.scan()) == [{"id": 1}]
path.write_text(lasting)
time.sleep(max(end - time.time(), 0))
assert list(renewed.scan()) == [{"id": 1}]
try:
    list(stuck.scan())
except puku.NotAuthorizedError as error:
    print(error)
"""


def test_python_outlives_a_jwt_only_by_its_file(cluster, tmp_path):
    lasting = cluster.token("ada", "--admin")
    arguments = [cluster.master_addresses, cluster.certs, tmp_path / "jwt", lasting]
    env = {"PYTHONPATH": str(PUKU_BUILD / "python"), **sanitizer_runtimes()}
    done = run([sys.executable, "-c", RENEWS, *arguments], env=env)
    assert 'the JWT of "ada" expired' in done.stdout


def test_a_token_outlasts_its_master_a_restart_and_new_certificates(cluster):
    token = sign_in(cluster, cluster.token("ada")).blob(4)
    run_puku("certs", cluster.certs, "127.0.0.1")
    leader, tserver = cluster.leader_master(), cluster.tservers[0]
    leader.kill()
    tserver.kill()
    cluster.start([tserver])
    sign_in(cluster, token)
    show_tserver(cluster, token)
    cluster.start([leader])


def test_revoking_ends_jwts_tokens_and_open_connections(cluster):
    old = cluster.token("ada")
    token, tserver = sign_in(cluster, old).blob(4), cluster.tservers[0]
    with cluster.connect(tserver.address, Credentials(cluster.certs / "ca.crt", old)) as connection:
        assert (
            "first make"
            in run_puku("token-key", "revoke", "--certs", cluster.certs, status=1).stderr
        )
        run_puku("token-key", "roll", "--certs", cluster.certs)
        show_tserver(cluster, old)
        run_puku("token-key", "revoke", "--certs", cluster.certs)

        def is_ended() -> bool:
            try:
                connection.call(GENERIC_SERVICE, "ServerClock", b"")
            except RpcError as error:
                return error.code == RpcCode.UNAVAILABLE
            return False

        wait_for("the connection to end", is_ended)
    show_tserver(cluster, cluster.token("ada"))
    with pytest.raises(RpcError, match="revoked"):
        show_tserver(cluster, old)
    with pytest.raises(RpcError, match="revoked") as refusal:
        show_tserver(cluster, token)
    assert refusal.value.code == RpcCode.FATAL_INVALID_AUTHENTICATION_TOKEN


def test_wrong_flags(cluster, tmp_path):
    tls, named = ["--tls", str(cluster.tls)], ["--jwt-issuer", "i", "--jwt-audience", "a"]
    for phrase, flags in [
        ("--jwks needs --tls", ["--jwks", "keys", *named]),
        ("needs --jwt-issuer and --jwt-audience", [*tls, "--jwks", "keys"]),
        ("--jwt-issuer needs --jwks", [*tls, *named]),
        ("https", [*tls, *named, "--jwks", "http://127.0.0.1:1/keys"]),
        ("not a JWKS", [*tls, "--token-keys", str(cluster.certs / "ca.crt")]),
    ]:
        assert phrase in run_puku("master", "--dir", tmp_path, *flags, status=None).stderr
    assert "--certs" in run_puku("token", "ada", "--certs", tmp_path, status=1).stderr
    assert "name" in run_puku("token", "", status=2).stderr
