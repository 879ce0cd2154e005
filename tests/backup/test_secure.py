"""Backups of a cluster with TLS, by users with no more than the grants that the manual names."""

from collections.abc import Callable
from pathlib import Path

from harness import Cluster
from harness.backups import copy_of, listed, load, table_names


def test_a_reader_backs_up_and_an_admin_restores(
    start_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    cluster, place = start_cluster(secure=True), tmp_path / "place"

    def as_user(user: str, *words: str | Path, status: int = 0) -> str:
        (tmp_path / user).write_text(cluster.token(user))
        return cluster.puku(*words, "--token-file", tmp_path / user, status=status).stderr

    for name in ("open", "secret"):
        cluster.puku("table", "create", f"CREATE TABLE {name} (id INT PRIMARY KEY)")
    for user in ("ann", "bob"):
        cluster.puku("grant", "read", "open", "--to", user)
    for key, user in enumerate(("ann", "bob", "ann")):  # Each meets a hold that is not its own.
        load(cluster, "open", [{"id": key}])
        as_user(user, "backup", "*", "--to", place)
    assert [(record["table"], record["copied_rows"]) for record in listed(place)] == [
        ("open", 1)
    ] * 3

    restore = ("restore", "open", "--from", place, "--as", "copy")
    assert "takes admin on copy*" in as_user("ann", *restore, status=1)
    cluster.puku("grant", "admin", "copy*", "--to", "ann")
    as_user("ann", *restore)
    assert table_names(cluster) == ["copy", "open", "secret"]
    assert copy_of(cluster, "copy") == copy_of(cluster, "open")
