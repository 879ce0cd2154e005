"""What a server says on its HTTP port: its metrics, and whether it is healthy and ready."""

import re
import urllib.error
import urllib.request

from harness.server import Server
from harness.tls import Credentials
from harness.waiting import wait_for

HTTP_FLAGS = ["--http", "127.0.0.1:0"]  # For a Cluster's master_flags and tserver_flags.
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def fetch(server: Server, path: str, credentials: Credentials | None = None) -> tuple[int, str]:
    def printed() -> list[str]:
        return re.findall(r" serves https?(://\S+)", server.output_path.read_text())

    url = ("https" if credentials else "http") + wait_for(f"{server} to serve HTTP", printed)[-1]
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        *([urllib.request.HTTPSHandler(context=credentials.context())] if credentials else []),
    )
    if credentials and credentials.jwt:
        opener.addheaders = [("Authorization", f"Bearer {credentials.jwt}")]
    try:
        with opener.open(url + path) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read().decode()


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


class Metrics:
    """One scrape of some servers."""

    def __init__(self, *texts: str) -> None:
        self.samples: list[tuple[str, dict[str, str], float]] = []
        self.names = {name for text in texts for name in re.findall(r"(?m)^# TYPE (\w+)", text)}
        for line in (line for text in texts for line in text.split("\n")):
            if line and not line.startswith("#"):
                series, value = line.rsplit(" ", 1)
                labels = {key: _unescape(text) for key, text in LABEL.findall(series)}
                self.samples.append((series.partition("{")[0], labels, float(value)))

    def __call__(self, name: str, **wanted: str) -> float:
        """The sum of the samples that have these labels, of which there must be one."""
        values = [
            value
            for each, labels, value in self.samples
            if each == f"puku_{name}" and wanted.items() <= labels.items()
        ]
        assert values, f"there is no puku_{name} with {wanted}"
        return sum(values)


def scrape(*servers: Server, credentials: Credentials | None = None) -> Metrics:
    return Metrics(*(fetch(server, "/metrics", credentials)[1] for server in servers))
