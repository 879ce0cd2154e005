"""Clusters in folders that go with them."""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harness import Cluster, Kudu, Puku, Store


def memory_flags(mebibytes: int) -> Mapping[str, Sequence[str]]:
    """Puku gives a quarter of its limit to the block cache, so Kudu is told to."""
    return {
        "Puku": [Puku().memory_flag(mebibytes)],
        "Kudu": [Kudu().memory_flag(mebibytes), f"--block_cache_capacity_mb={mebibytes // 4}"],
    }


@contextlib.contextmanager
def open_cluster(
    store: Store,
    options: argparse.Namespace,
    *,
    masters: int = 1,
    tservers: int = 3,
    master_flags: Mapping[str, Sequence[str]] | None = None,  # By the store's name.
    tserver_flags: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=options.dir.resolve()) as folder,
        Cluster(
            Path(folder),
            store,
            masters=masters,
            tservers=tservers,
            master_flags=(master_flags or {}).get(store.name, ()),
            tserver_flags=(tserver_flags or {}).get(store.name, ()),
        ) as cluster,
    ):
        yield cluster
