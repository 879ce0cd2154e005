"""As much of S3 as a backup uses, over a folder, with a hook that sees each request first."""

import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from harness.ports import HOST

PLACE = "s3://bucket/place"

Hook = Callable[[str, str], None]  # Takes the method, and the path within the place.


class Bucket(ThreadingHTTPServer):
    """`folder` is the same place, for a command that the hook should not see."""

    def __init__(self, folder: Path) -> None:
        super().__init__((HOST, 0), Handler)
        self.folder = folder
        self.hook: Hook = lambda _method, _path: None
        self.lock = threading.Lock()
        self.env = {
            "AWS_ENDPOINT_URL_S3": f"http://{HOST}:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": "unchecked",
            "AWS_REGION": "eu-north-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def once(self, method: str, folder: str, action: Callable[[], object]) -> None:
        """Runs action before the next such request is served."""
        pending = [action]

        def hook(seen: str, path: str) -> None:
            if seen == method and path.startswith(f"{folder}/") and pending:
                pending.pop()()

        self.hook = hook

    def handle_error(self, request: object, client_address: object) -> None:
        """Its clients are killed."""


class Handler(BaseHTTPRequestHandler):
    server: Bucket
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def serve(self) -> None:
        url = urlsplit(self.path)
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            return
        path = unquote(url.path).removeprefix("/bucket").removeprefix("/place/")
        self.server.hook(self.command, path)
        with self.server.lock:
            status, reply = self.answer(path, parse_qs(url.query).get("prefix"), body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def answer(self, path: str, prefix: list[str] | None, body: bytes) -> tuple[int, bytes]:
        root = self.server.folder
        if prefix:
            files = root.glob(prefix[0].removeprefix("place/") + "*")
            keys = (f"<Contents><Key>place/{f.relative_to(root)}</Key></Contents>" for f in files)
            return 200, f"<ListBucketResult>{''.join(keys)}</ListBucketResult>".encode()
        file = root / path
        if self.command == "PUT":
            if "If-None-Match" in self.headers and file.exists():
                return 412, b"<Error><Code>PreconditionFailed</Code></Error>"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(body)
        elif self.command == "DELETE":
            file.unlink(missing_ok=True)
        elif file.exists():
            return 200, file.read_bytes()
        else:
            return 404, b"<Error><Code>NoSuchKey</Code></Error>"
        return 200, b""

    do_GET = do_PUT = do_DELETE = serve
