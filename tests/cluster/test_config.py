"""--config, and the manual page and completion, all of which come from the table of commands."""

import re
import shlex
from pathlib import Path

import pytest

from harness import PUKU, ROOT, Cluster, run_puku
from harness.programs import run


def flags_of(command: str) -> list[str]:
    return re.findall(r"^  --([\w-]+)", run_puku(*command.split(), "--help").stdout, re.M)


def test_servers_run_from_files_and_flags_override(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path, tservers=1)
    [master], [tserver] = cluster.masters, cluster.tservers
    (tmp_path / "m.yaml").write_text(f"dir: {tmp_path}/m\nlisten: {master.address}\n")
    (tmp_path / "t.yaml").write_bytes(
        f"\ufeff# As Windows saves it.\r\ndir: [{tmp_path}/a, '{tmp_path}/b,c']\r\n"
        f"masters:\r\n  - {master.address}\r\nlisten: 127.0.0.1:1\r\ninsecure: false\r\n"
        "rack: ${PUKU_TEST_RACK:-east}\r\n".encode()
    )
    master.command = [PUKU, "master", "--config", tmp_path / "m.yaml"]
    tserver.command = [PUKU, "tserver", "--listen", tserver.address, f"--config={tmp_path}/t.yaml"]
    with cluster:
        status = cluster.records("cluster", "status")[1]
    assert (status["address"], status["rack"]) == (tserver.address, "east")
    assert all((tmp_path / name / "identity").exists() for name in ("m", "a", "b,c"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("dir: d\nmemroy: 4G", ':2: a tserver\'s file has no key "memroy"; did you mean "memory"?'),
        ("dir: d\nlog_dir: e", 'did you mean "log-dir"?'),
        ("dir: d\nconfig: other.yaml", 'no key "config"'),
        ("dir: d\n\nmemory: lots", ":3: --memory takes a size such as"),
        ("dir: d\nmemory: 1M", ":2: --memory must be at least"),
        ("masters: [a, 'b:c']\ndir: d", ":1: --masters: "),
        ("dir: d\nrack: a\nrack: b", ':3: "rack" was already given on line 2'),
        ("dir: d\nrack: [a, b]", ":2: rack needs one value"),
        ("dir: d\nrack:", ":2: rack needs one value"),
        ("dir: d, e", ":1: dir has a comma; write several as a list"),
        ("dir: d\ninsecure: perhaps", ':2: insecure is "perhaps"; expected false|true'),
        ("dir = d", ":1: a tserver's file must be lines of the form name: value"),
        ("dir:\n\t- d", ":2: not YAML"),
        ("rack: a", "needs a folder"),
    ],
)
def test_a_mistake_is_named_with_its_line(text: str, complaint: str, tmp_path: Path) -> None:
    path = tmp_path / "t.yaml"
    path.write_text(text)
    stderr = run_puku("tserver", "--config", path, "--check", status=2).stderr
    assert (f"{path}{complaint}" if complaint[0] == ":" else complaint) in stderr


def test_a_flag_is_not_blamed_on_the_file(tmp_path: Path) -> None:
    path = tmp_path / "t.yaml"
    path.write_text(f"dir: {tmp_path}/d\nmemory: lots")
    run_puku("tserver", "--config", path, "--check", "--memory=1G")
    assert "puku: --memory" in run_puku("tserver", "--config", path, "--memory=x", status=2).stderr
    assert "no such file" in run_puku("tserver", "--config", tmp_path / "none", status=2).stderr
    assert not (tmp_path / "d").exists()


@pytest.mark.parametrize("role", ["master", "tserver"])
def test_the_shipped_files_and_their_comments_name_real_flags(role: str) -> None:
    path = ROOT / "deploy" / "config" / f"{role}.yaml"
    assert run_puku(role, "--config", path, "--check").stdout == "the settings are in order\n"
    assert set(re.findall(r"^#([\w-]+):", path.read_text(), re.M)) <= set(flags_of(role))


def test_the_manual_has_every_command_with_its_flags() -> None:
    sections = run_puku("manual").stdout.replace("\\-", "-").split(".SS puku ")[1:]
    commands = re.findall(r"^  (\S+(?: \S+)?)  +[A-Z]", run_puku("--help").stdout, re.M)
    assert len(commands) > 30
    for command, section in zip(commands, sections, strict=True):
        assert section.startswith(command)
    scan = sections[commands.index("scan")]
    assert re.findall(r"^\\fB--([\w-]+)", scan, re.M) == flags_of("scan")


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("ts", "tserver"),
        ("table tr", "truncate"),
        ("cluster move-", "move-replica move-leader"),
        ("tserver --dir d --fl", "--flush-size --flush-age"),
        ("scan t --format ''", "table csv jsonl"),
        ("scan t --format = c", "csv"),
        ("load t ''", ""),
    ],
)
def test_completion(line: str, offers: str) -> None:
    script = f"""
        source <({PUKU} completion)
        COMP_WORDS=(puku {line}) COMP_CWORD={len(shlex.split(line))}
        _puku
        echo "${{COMPREPLY[*]}}"
    """
    assert run(["bash", "-c", script]).stdout == offers + "\n"
