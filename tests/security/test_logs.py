"""Marked secrets and row values go through many failures, and none may reach a server's log."""

import contextlib
import http.server
import threading

import pytest

from harness import Puku, wait_for
from harness.cluster import Cluster
from harness.metrics import HTTP_FLAGS
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, RpcError, sized
from harness.users import User

CANARY = "CANARY"
SECRETS = {
    "AWS_ACCESS_KEY_ID": "someone",
    "AWS_SECRET_ACCESS_KEY": f"{CANARY}-secret",
    "AWS_SESSION_TOKEN": f"{CANARY}-session",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class RefusingStore(http.server.BaseHTTPRequestHandler):
    """As S3 does for a wrong signature, it repeats the request's headers."""

    def refuse(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        assert CANARY in str(self.headers)
        body = (
            "<Error><Code>SignatureDoesNotMatch</Code><Message>It does not match.</Message>"
            f"<CanonicalRequest>{self.headers}</CanonicalRequest></Error>"
        ).encode()
        self.send_response(403)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = refuse

    def log_message(self, *_):
        pass


@pytest.fixture
def cluster(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), RefusingStore) as s3:
        threading.Thread(target=s3.serve_forever, args=(0.01,), daemon=True).start()
        store = Puku()
        store.env = {**SECRETS, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3.server_port}"}
        flags = [*HTTP_FLAGS, "--lake", "s3://bucket/lake", "--default-replicas", "1"]
        with Cluster(tmp_path, store, tservers=1, secure=True, master_flags=flags) as started:
            yield started
        s3.shutdown()


def fail_to_sign_in(cluster, user):
    """Gives the tokens that were shown."""
    good = user.jwt
    forged = f"{good.rsplit('.', 1)[0]}.{CANARY}"
    for jwt in (forged, f"{CANARY}.{CANARY}.{CANARY}", CANARY):
        stranger = User(cluster, None, jwt=jwt)
        assert stranger.get(cluster.masters[0], f"/metrics?token={CANARY}")[0] == 401
        for server in cluster.servers:
            with pytest.raises(RpcError):
                stranger.connect(server)
    user.puku("scan", "t", "--where", f"k = '{CANARY}'", status=1)
    return good.split(".")[1:]


def fail_to_write_and_scan(cluster, root):
    root.puku("load", "t", "-", "--op", "insert", stdin=f"k,v\n{CANARY}1,{CANARY}\n", status=1)
    root.puku("load", "t", "-", "--op", "update", stdin=f"k,v\n{CANARY}x,{CANARY}\n", status=1)
    tablet, junk = cluster.tablets("t")[0].id, CANARY.encode() * 9
    with root.connect(cluster.tservers[0]) as connection:
        for method, request in [
            ("Write", Message({1: tablet, 2: junk, 3: Message({2: junk, 3: junk})})),
            (
                "Scan",
                Message({2: Message({1: tablet, 13: Message({1: "n", 3: Message({1: junk})})})}),
            ),
            ("Scan", junk),
        ]:
            with contextlib.suppress(RpcError):
                assert 1 in connection.call(TSERVER_SERVICE, method, request)
        connection.send_bytes(sized(junk))


def fail_to_read_a_file(cluster, root):
    (tserver,) = cluster.tservers
    root.puku("table", "flush", "t")
    tserver.kill()
    path = max(tserver.data_dirs[0].glob("tablets/*/[0-9]*.rows"))
    content = bytearray(path.read_bytes())
    content[len(content) // 4] ^= 1
    path.write_bytes(content)
    cluster.start([tserver])
    root.puku("scan", "t", "--timeout", "1s", status=1)


def test_no_log_holds_a_secret_or_a_value(cluster):
    root = User(cluster, "root", "--admin")
    rows = "".join(f"{CANARY}{i},{CANARY}{i * 7919},{i}\n" for i in range(2000))
    root.puku("load", "t", "-", "--key", "k", stdin=f"k,v,n\n{rows}")
    tokens = fail_to_sign_in(cluster, User(cluster, "ada")) + root.jwt.split(".")[1:]
    fail_to_write_and_scan(cluster, root)
    root.puku("table", "set", "t", "lake.format=iceberg")
    refusal = root.puku("lake", "sync", "t", status=1).stderr
    fail_to_read_a_file(cluster, root)

    def logs():
        return "".join(server.output_path.read_text() for server in cluster.servers)

    wait_for(
        "the failures to be logged",
        lambda: "SignatureDoesNotMatch" in logs() and "damaged" in logs(),
    )
    key = (cluster.tls / "tls.key").read_text().splitlines()[1]
    for secret in (CANARY, CANARY.encode().hex(), key, *tokens):
        assert secret.lower() not in (logs() + refusal).lower()
