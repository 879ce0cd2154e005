"""The packaged connector in a real server, which gives it a class loader of its own."""

from collections.abc import Iterator

import pytest

from conftest import watched
from harness import Cluster
from harness.trino import QUICK_COMPILER, QueryError, Trino, run_trino, with_puku


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """A secure one, since the connector's own suite has the other kind."""
    with watched(Cluster(tmp_path_factory.mktemp("cluster"), secure=True)) as shared:
        shared.puku("grant", "admin", "*", "--to", "trino")
        yield shared


@pytest.fixture(scope="module")
def trino(cluster: Cluster) -> Iterator[Trino]:
    (cluster.root / "trino.jwt").write_text(cluster.token("trino"))
    catalogs = {
        "puku": f"puku.masters={cluster.master_addresses}\npuku.ca={cluster.certs}/ca.crt\n"
        f"puku.token-file={cluster.root}/trino.jwt"
    }
    with run_trino(cluster.root / "trino", with_puku(), catalogs, QUICK_COMPILER) as server:
        yield server


def test_a_copy_has_the_rows_and_is_aggregated_by_the_servers(trino: Trino) -> None:
    trino.query("CREATE TABLE orders AS SELECT * FROM tpch.tiny.orders")
    query = "SELECT count(*), sum(custkey), max(orderdate) FROM {} WHERE orderstatus <> 'O'"
    answer = trino.query(query.format("orders"))
    assert answer.rows == trino.query(query.format("tpch.tiny.orders")).rows
    assert answer.received == 1


def test_trino_and_the_command_share_a_table(cluster: Cluster, trino: Trino) -> None:
    cluster.puku("table", "create", "CREATE TABLE `shop.stock` (id INT PRIMARY KEY, n INT)")
    cluster.puku("load", "shop.stock", "-", stdin="id,n\n1,10\n2,20\n")
    trino.query(
        """MERGE INTO shop.stock s USING (VALUES (1, 0), (2, 5), (3, 7)) d (id, n) ON s.id = d.id
        WHEN MATCHED AND d.n = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET n = s.n + d.n
        WHEN NOT MATCHED THEN INSERT VALUES (d.id, d.n)"""
    )
    assert cluster.records("scan", "shop.stock", "--ordered") == [
        {"id": 2, "n": 25},
        {"id": 3, "n": 7},
    ]
    with pytest.raises(QueryError, match=r'table "shop\.stock".*id=3.*already present'):
        trino.query("INSERT INTO shop.stock VALUES (3, 1)")
