"""The steps of docs/security.md work as they are written, but on free ports."""

import os
import re
import shlex

from harness import PUKU, ROOT
from harness.ports import Port
from harness.programs import run, tethered

TESTED = re.compile(r"<!-- tested -->\n```sh\n(.*?)```\n(?:\s*```text\n(.*?)```)?", re.S)


def test_from_nothing_to_a_user(tmp_path):
    blocks = TESTED.findall((ROOT / "docs/security.md").read_text())
    script = "trap 'kill $(jobs -p); wait' EXIT\n" + "".join(commands for commands, _ in blocks)
    ports = {number: Port() for number in (7050, 7051, 8051)}
    for number, port in ports.items():
        script = script.replace(f"127.0.0.1:{number}", port.address)
    wrapper = tmp_path / "puku"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(tethered([PUKU]))} "$@"\n')
    wrapper.chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "no_proxy": "*"}
    printed = run(["env", "-C", tmp_path, "bash", "-eo", "pipefail", "-c", script], env=env).stdout
    for port in ports.values():
        port.release()
    expected = "".join(lines for _, lines in blocks).splitlines()
    assert expected
    assert set(expected) <= set(printed.splitlines()), printed
