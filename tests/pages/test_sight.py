"""With TLS, a user sees only the tables of a grant. tests/security/ has each route's right."""

from collections.abc import Callable

from harness import Cluster
from pages import manual
from pages.visitor import WITH_PAGES, Site, create_ledgers


def test_a_user_sees_only_the_tables_of_a_grant(start_cluster: Callable[..., Cluster]) -> None:
    cluster = start_cluster(tservers=1, secure=True, **WITH_PAGES)
    create_ledgers(cluster)
    ca, token = cluster.certs / "ca.crt", cluster.token("ada")
    master, tserver = (Site(server, ca, token) for server in cluster.servers)

    admin = Site(master.server, ca, cluster.token("root", "--admin"))
    assert admin.until("health", lambda health: health["tables"] == 2)["level"] == "ok"
    assert (master.get("self")["user"], master.get("self")["sees_all"]) == ("ada", False)
    tables = master.get("tables")
    assert (tables["total"], [table["name"] for table in tables["tables"]]) == (1, ["sales"])
    assert master.get("tables", match="pay")["total"] == 0
    assert master.get("tablets", table="sales")["total"] == 1
    holdings = tserver.until("holdings", lambda reply: reply["total"])["holdings"]
    assert [holding["table"] for holding in holdings] == ["sales"]

    for name in ("payroll", "missing"):  # A refusal does not tell which of them exists.
        assert master.ask("table", name=name).status == 403
        assert master.ask("tablets", table=name).status == 403
    assert master.ask("tablets").status == 403
    for site in (master, tserver):
        for route in manual.routes_of(site.server.role):
            assert Site(site.server, ca).ask(route).status == 401
            if manual.ROWS[route][1] == "`*`":
                assert site.ask(route).status == 403
