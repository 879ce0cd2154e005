from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Cluster
from harness.lake import lake_flags
from harness.object_stores import SeaweedFs


@pytest.fixture(scope="session")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SeaweedFs]:
    """Shared by all tests: leave it running. Programs that they start have its keys."""
    with SeaweedFs(tmp_path_factory.mktemp("s3")) as store, pytest.MonkeyPatch.context() as patch:
        for name, value in store.env.items():
            patch.setenv(name, value)
        yield store


@pytest.fixture(params=["iceberg", "hudi"])
def lake_format(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def cluster(start_cluster: Callable[..., Cluster], tmp_path: Path) -> Cluster:
    """The test's own, with a lake in a folder."""
    return start_cluster(master_flags=lake_flags(tmp_path / "lake"))
