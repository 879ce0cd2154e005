"""A site's identity provider: PyJWT makes its tokens, and it serves their keys over HTTPS."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, Self

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness.programs import run_puku

ISSUER, AUDIENCE, USER_CLAIM = "https://id.example", "warehouse", "email"
CURVES = {"ES256": ec.SECP256R1(), "ES384": ec.SECP384R1(), "ES512": ec.SECP521R1()}


class Provider:
    """Runs inside a `with` block. Its keys are named after their algorithm, or else "RSA"."""

    def __init__(self, folder: Path) -> None:
        self.keys: dict[str, Any] = {"RSA": rsa.generate_private_key(65537, 2048)}
        self.keys |= {name: ec.generate_private_key(curve) for name, curve in CURVES.items()}
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(provider.jwks().encode())

            def log_message(self, *_: object) -> None:
                pass

        run_puku("certs", folder, "127.0.0.1")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "127.0.0.1/tls.crt", folder / "127.0.0.1/tls.key")
        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.flags = [
            *("--jwks", f"https://127.0.0.1:{self._server.server_port}/keys"),
            *("--jwks-ca", str(folder / "ca.crt")),
            *("--jwt-issuer", ISSUER, "--jwt-audience", AUDIENCE, "--jwt-user-claim", USER_CLAIM),
        ]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def jwks(self) -> str:
        def describe(name: str, key: Any) -> dict[str, Any]:
            family = jwt.get_algorithm_by_name("RS256" if name == "RSA" else "ES256")
            return {**family.to_jwk(key.public_key(), as_dict=True), "kid": name}

        return json.dumps({"keys": [describe(*each) for each in dict(self.keys).items()]})

    def claims(self, user: str, **changes: Any) -> dict[str, Any]:
        usual = {"iss": ISSUER, "aud": AUDIENCE, "sub": "1", "exp": int(time.time()) + 600}
        return {**usual, USER_CLAIM: user, **changes}

    def token(self, user: str, algorithm: str = "RS256", key: str = "", **changes: Any) -> str:
        key = key or (algorithm if algorithm in CURVES else "RSA")
        return jwt.encode(self.claims(user, **changes), self.keys[key], algorithm, {"kid": key})
