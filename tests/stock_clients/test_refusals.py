"""What pyiceberg and Kudu's own tool make of grants."""

import getpass
import re

import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError, UnauthorizedError

from harness.lake import lake_flags
from harness.metrics import HTTP_FLAGS
from harness.programs import run_kudu
from harness.table import Table
from harness.users import User, https_address


def test_pyiceberg_sees_the_tables_that_its_token_may_read(start_cluster, tmp_path, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # They would override its own setting.
        monkeypatch.delenv(name, raising=False)
    flags = [*HTTP_FLAGS, *lake_flags(tmp_path / "lake"), "--default-replicas", "1"]
    cluster = start_cluster(tservers=1, secure=True, master_flags=flags)
    for name in ("iced", "hidden"):
        cluster.puku("load", name, "-", "--key", "id", stdin="id\n1\n")
        cluster.puku("table", "set", name, "lake.format=iceberg")
        cluster.puku("lake", "sync", name)
    cluster.puku("grant", "read", "iced", "--to", "ada")
    cluster.puku("grant", "monitor", "hidden", "--to", "ada")
    user = User(cluster, "ada")

    def catalog(token):
        uri = f"https://{https_address(cluster.masters[0])}"
        return RestCatalog("puku", uri=uri, token=token, ssl={"cabundle": str(user.ca)})

    assert catalog(user.jwt).list_tables("puku") == [("puku", "iced")]
    assert catalog(user.jwt).load_table("puku.iced").scan().to_arrow().to_pylist() == [{"id": 1}]
    for name in ("hidden", "missing"):
        with pytest.raises(ForbiddenError, match="no read grant"):
            catalog(user.jwt).load_table(f"puku.{name}")
    with pytest.raises(UnauthorizedError):
        catalog(user.jwt[:-4] + "AAAA")


def test_kudus_own_client_reports_not_authorized(start_cluster):
    flags = ["--trusted-subnet", "127.0.0.0/8"]  # Its tool cannot be given a token.
    cluster = start_cluster(tservers=1, secure=True, master_flags=flags, tserver_flags=flags)
    Table.create(cluster, "t", replicas=1)
    masters = cluster.master_addresses
    write = ["--table_name=t", "--num_rows_per_thread=1", "--show_first_n_errors=1"]
    for level, command in [
        ("monitor", ["table", "describe", masters, "t"]),
        ("read", ["table", "scan", masters, "t"]),
        ("write", ["perf", "loadgen", masters, *write]),
    ]:
        refused = run_kudu(*command, status=1)
        assert re.search(f"Not authorized: .* no {level} grant", refused.stdout + refused.stderr)
        cluster.puku("grant", level, "t", "--to", getpass.getuser())
        run_kudu(*command)
