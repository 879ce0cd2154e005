"""puku backup and restore, in brief. tests/backup/ has the kills, the races and more seeds."""

import struct
import tarfile
from pathlib import Path

import pytest

from harness import Cluster, run_puku
from harness.backups import back_up, check_random_history, copy_of, holds, listed, load, table_names
from harness.protobuf import Message
from harness.rpc import TSERVER_SERVICE, Connection
from harness.table import UPSERT, write_request

STORED = Path(__file__).parent / "stored" / "backup-1.tar.xz"
PAIRS = "(id BIGINT PRIMARY KEY, n INT) PARTITION BY HASH (id) PARTITIONS 2"


def make_pairs(cluster: Cluster, name: str, count: int) -> None:
    cluster.puku("table", "create", f"CREATE TABLE `{name}` {PAIRS}")
    load(cluster, name, [{"id": key, "n": key} for key in range(count)])


@pytest.mark.threads
def test_a_random_history_is_restored_at_each_point(cluster: Cluster, tmp_path: Path) -> None:
    check_random_history(cluster, tmp_path, seed=1, backups=4)


# Values that only the wire can say: type, width, and bytes. None is NULL, and width 0 a string.
ODD_COLUMNS: list[tuple[str, int, list[bytes | None]]] = [
    ("FLOAT", 4, [bytes.fromhex(bits) for bits in ("0100807f", "3412c0ff", "00000080")]),
    ("DOUBLE", 8, [bytes.fromhex("010000000000f07f"), struct.pack("<d", -0.0), bytes(8)]),
    ("STRING", 0, [b"\xff\xfe", b"", b"a\0b", None, b"\xe6" * 65536]),
    ("VARCHAR(9)", 0, [b"\xc3", None]),
    ("BINARY", 0, [bytes(range(256)), b"", None]),
    ("DECIMAL(2,1)", 4, [struct.pack("<i", -(2**31)), None]),
    ("DECIMAL(20,2)", 16, [b"\xff" * 15 + b"\x7f", bytes(15) + b"\x80"]),
    ("DATE", 4, [struct.pack("<i", 2**31 - 1), None]),
    ("TIMESTAMP", 8, [struct.pack("<q", -(2**63)), struct.pack("<q", 2**63 - 1)]),
]
WIDTHS = [8, *(width for _, width, _ in ODD_COLUMNS)]
Row = list[bytes | None]


def wire_columns(cluster: Cluster, table: str) -> list[Message]:
    schema = cluster.ask_master("GetTableSchema", Message({1: Message({2: table})})).message(2)
    return [
        Message({2: c.blob(2), 3: c.number(3), 4: c.number(4), 5: c.number(5), 11: c.blob(11)})
        for c in schema.messages(1)
    ]


def write_odd(cluster: Cluster, table: str, rows: list[Row]) -> None:
    records, indirect = b"", b""
    for row in rows:
        nulls = sum(1 << i for i, cell in enumerate(row) if cell is None)
        records += struct.pack("<BHH", UPSERT, (1 << len(row)) - 1, nulls)
        for width, cell in zip(WIDTHS, row, strict=True):
            if cell is not None:
                records += cell if width else struct.pack("<QQ", len(indirect), len(cell))
                indirect += b"" if width else cell
    schema = Message({1: wire_columns(cluster, table)})
    request = write_request(
        cluster.tablets(table)[0].id, Message({2: records, 3: indirect}), schema
    )
    with Connection(cluster.leader(table).address) as connection:
        reply = connection.checked_call(TSERVER_SERVICE, "Write", request)
    assert not reply.body.messages(2)


def read_odd(cluster: Cluster, table: str) -> list[Row]:
    scan = Message({1: cluster.tablets(table)[0].id, 4: wire_columns(cluster, table)})
    with Connection(cluster.leader(table).address) as connection:
        reply = connection.checked_call(TSERVER_SERVICE, "Scan", Message({2: scan}))
    block = reply.body.message(4)
    records, indirect = reply.sidecars[block.number(2)], reply.sidecars[block.number(3)]
    rows = []
    for *cells, nulls in struct.iter_unpack(f"<{''.join(f'{w or 16}s' for w in WIDTHS)}H", records):
        for i, width in enumerate(WIDTHS):
            if nulls >> i & 1:
                cells[i] = None
            elif not width:
                offset, size = struct.unpack("<QQ", cells[i])
                cells[i] = indirect[offset : offset + size]
        rows.append(cells)
    return sorted(rows, key=lambda row: row[0])


def test_every_bit_of_a_value_comes_back(cluster: Cluster, tmp_path: Path) -> None:
    columns = ", ".join(f"c{i} {kind}" for i, (kind, _, _) in enumerate(ODD_COLUMNS))
    cluster.puku("table", "create", f"CREATE TABLE odd (k BIGINT PRIMARY KEY, {columns})")
    rows = [
        [struct.pack("<q", key), *(values[key % len(values)] for _, _, values in ODD_COLUMNS)]
        for key in range(20)
    ]
    for some in (rows[:10], rows[10:]):
        write_odd(cluster, "odd", some)
        cluster.puku("backup", "odd", "--to", tmp_path)
    cluster.puku("restore", "odd", "--from", tmp_path, "--suffix", "2")
    assert read_odd(cluster, "odd2") == rows


def test_an_incremental_costs_what_changed(cluster: Cluster, tmp_path: Path) -> None:
    name = "../é, [x]/%2f"
    make_pairs(cluster, name, 1000)
    place = tmp_path / "place"
    first = back_up(cluster, name, place).record
    for turn in range(3):
        load(cluster, name, [{"id": 7, "n": turn}])
    load(cluster, name, [{"id": 8}], "--op", "delete")
    second = back_up(cluster, name, place)
    assert [(r["kind"], r["rows"], r["copied_rows"]) for r in (first, second.record)] == [
        ("full", 1000, 1000),
        ("incremental", 999, 2),
    ]
    assert holds(cluster, name) == [second.record["backup"]]
    assert [path.name for path in tmp_path.iterdir()] == ["place"]

    refused = cluster.puku("restore", name, "--from", place, status=1)
    assert "exists, and a restore replaces none" in refused.stderr
    (earlier,) = cluster.records(
        "restore", name, "--from", str(place), "--as-of", first["as_of"], "--as", "earlier"
    )
    assert (earlier["backup"], earlier["rows"]) == (first["backup"], 1000)

    third = back_up(cluster, name, place, "--full", "--no-hold")
    assert holds(cluster, name) == []
    (place / "data" / "notes.txt").write_text("not ours")
    run_puku("backups", "prune", place, "--keep", "1")
    assert listed(place) == [third.record]
    assert len(list(place.glob("data/*"))) == 3
    assert "there is no backup" in run_puku("backups", "prune", place / "typo").stderr


def test_damage_is_named_and_leaves_no_table(cluster: Cluster, tmp_path: Path) -> None:
    make_pairs(cluster, "frail", 100)
    cluster.puku("backup", "frail", "--to", tmp_path)
    file, manifest = max(tmp_path.glob("data/*")), max(tmp_path.glob("backups/*"))
    before = table_names(cluster)
    for path, damage, complaint in [
        (manifest, lambda data: data[:40] + bytes([data[40] ^ 1]) + data[41:], "is damaged"),
        (file, lambda data: data[:-1], "is damaged: its size"),
        (file, lambda data: b"Q" + data[1:], "is damaged: its checksum"),
        (file, None, "is missing"),
    ]:
        sound = path.read_bytes()
        path.unlink()
        if damage:
            path.write_bytes(damage(sound))
        assert f"{path} {complaint}" in run_puku("backups", "verify", tmp_path, status=1).stderr
        refused = cluster.puku("restore", "frail", "--from", tmp_path, "--as", "never", status=1)
        assert f"{path} {complaint}" in refused.stderr
        assert table_names(cluster) == before
        if damage:
            path.write_bytes(sound)
    back_up(cluster, "frail", tmp_path).assert_restores(cluster, tmp_path)


def test_a_backup_of_the_first_format_is_restored(cluster: Cluster, tmp_path: Path) -> None:
    with tarfile.open(STORED) as archive:
        archive.extractall(tmp_path)
    restored = cluster.records("restore", "*", "--from", str(tmp_path / "place"))
    assert [record["table"] for record in restored] == ["stored_events", "stored_sales"]
    for record in restored:
        found = copy_of(cluster, record["table"])
        assert found.rows == (tmp_path / f"{record['table']}.jsonl").read_text().splitlines()
        assert found.ddl == (tmp_path / f"{record['table']}.sql").read_text()
