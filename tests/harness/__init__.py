"""Real clusters of Puku or Apache Kudu on loopback, for the tests, the benchmark and the demo."""

from harness.cluster import Cluster, Tablet
from harness.programs import KUDU_HOME, PUKU, PUKU_BUILD, ROOT, run_puku
from harness.server import Server, ServerFailure
from harness.stores import STORES, Kudu, Puku, Store
from harness.tls import Credentials
from harness.waiting import wait_for

__all__ = [
    "KUDU_HOME",
    "PUKU",
    "PUKU_BUILD",
    "ROOT",
    "STORES",
    "Cluster",
    "Credentials",
    "Kudu",
    "Puku",
    "Server",
    "ServerFailure",
    "Store",
    "Tablet",
    "run_puku",
    "wait_for",
]
