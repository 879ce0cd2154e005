from collections.abc import Iterator

import pytest

from harness.object_stores import MiniHdfs, ObjectStore, SeaweedFs


@pytest.fixture(scope="session", params=[SeaweedFs, MiniHdfs], ids=["s3", "hdfs"])
def remote(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[ObjectStore]:
    """Shared by all tests: leave it running."""
    with request.param(tmp_path_factory.mktemp(request.param.__name__)) as store:
        yield store
