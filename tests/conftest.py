"""Fixtures that give tests real clusters, shared by tests/cluster/ and tests/compat/."""

import contextlib
import signal
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import STORES, Cluster, Store

# A run in the background ignores SIGINT, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--store", choices=STORES, default="puku", help="whose servers to start")


@pytest.fixture(scope="session")
def store(request: pytest.FixtureRequest) -> Store:
    return STORES[request.config.getoption("--store")]


running: list[Cluster] = []


@contextlib.contextmanager
def watched(cluster: Cluster) -> Iterator[Cluster]:
    running.append(cluster)
    try:
        with cluster:
            yield cluster
    finally:
        running.remove(cluster)


@pytest.fixture
def start_cluster(tmp_path: Path, store: Store) -> Iterator[Callable[..., Cluster]]:
    """Starts a cluster of the test's own. Takes the keyword arguments of Cluster."""
    with contextlib.ExitStack() as stack:

        def start(**options: Any) -> Cluster:
            root = tmp_path / f"cluster{len(running)}"
            return stack.enter_context(watched(Cluster(root, store, **options)))

        yield start


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory, store: Store) -> Iterator[Cluster]:
    """A master and three tablet servers, shared by a module's tests: leave all of them running."""
    with watched(Cluster(tmp_path_factory.mktemp("cluster"), store)) as shared:
        yield shared


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    """Blames a server's death on the test that was running."""
    try:
        return (yield)
    finally:
        for each in running:
            each.check()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.skipped:  # A missing tool must not turn the suite green.
        report.outcome = "failed"
        report.longrepr = f"tests may not be skipped: {report.longrepr}"
    if report.failed:
        servers = [server for each in running for server in each.servers]
        report.sections += [(f"output of {s}", s.output_tail(25)) for s in servers]
    return report
