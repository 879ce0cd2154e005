"""`cmake --install` and the Debian package, each put to work where there is no checkout."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import PUKU_BUILD, ROOT
from harness.programs import run
from package.sandbox import Sandbox

ROLES = ("master", "tserver")
AS_PUKU = "setpriv --reuid puku --regid puku --clear-groups"


@pytest.fixture(scope="module")
def deb() -> Path:
    [path] = (PUKU_BUILD / "deb").glob("*.deb")
    return path


@pytest.fixture
def sandbox(deb: Path, tmp_path: Path) -> Iterator[Sandbox]:
    """Its home has the package, an example program, and in staged/ what CMake installs."""
    shutil.copy(deb, tmp_path / "puku.deb")
    shutil.copy(ROOT / "examples" / "stream_job.c", tmp_path)
    run(["cmake", "--install", PUKU_BUILD], env={"DESTDIR": str(tmp_path / "staged")})
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


def do_the_main_job(sandbox: Sandbox) -> None:
    """On the cluster at 127.0.0.1:7051."""
    assert not sandbox.output(f"ls -A {ROOT}")
    sandbox.shell(r"printf 'id,city\n1,Lusaka\n2,Ndola\n' | puku load orders - --key id")
    assert sandbox.output("puku scan orders --where 'id = 2' --format csv") == "id,city\n2,Ndola\n"

    sandbox.shell("puku table set orders lake.format=iceberg && puku lake sync orders")
    location = re.search(
        r'"location": ?"(.*?)"', sandbox.output("puku lake status orders --format jsonl")
    )
    assert location
    assert sandbox.output(f"find {location[1].removeprefix('file://')} -name '*.parquet'")

    sandbox.shell("cc stream_job.c -o stream_job $(pkg-config --cflags --libs puku) -lm")
    sandbox.shell("echo boiler 1767225600 81.5 | ./stream_job 127.0.0.1:7051")
    assert sandbox.output("puku scan sensors --columns celsius --format csv") == "celsius\n81.5\n"


def check_the_rest(sandbox: Sandbox, prefix: str) -> None:
    manual = sandbox.shell("MANWIDTH=200 man --warnings=w puku")
    assert "puku cluster decommission SERVER" in manual.stdout
    assert not manual.stderr
    sandbox.shell(f". {prefix}/share/bash-completion/completions/puku && complete -p puku")
    verified = sandbox.shell("systemd-analyze verify puku-master.service puku-tserver.service")
    assert not verified.stdout + verified.stderr


def test_cmake_install(sandbox: Sandbox) -> None:
    # Only the debugging information may name the sources.
    assert not sandbox.shell(f"grep -rlI -e {ROOT} -e {PUKU_BUILD} staged", status=1).stdout
    programs = "staged/usr/local/{bin/puku,libexec/puku/kudu,lib/libpuku.so}"
    assert not re.search("RPATH|RUNPATH", sandbox.output(f"readelf -d {programs}"))

    sandbox.shell(
        "cp -r staged/usr/local /usr/ && ldconfig && systemd-sysusers puku.conf && id puku"
    )
    sandbox.start("puku cluster start --fsync off", "cluster.log", "cluster ready")
    do_the_main_job(sandbox)
    check_the_rest(sandbox, "/usr/local")


def start_service(sandbox: Sandbox, role: str) -> None:
    """Does what the unit tells systemd to, but for confining it."""
    unit = sandbox.output(f"cat /lib/systemd/system/puku-{role}.service")
    settings = dict(re.findall(r"^(\w+)=(.*)", unit, re.M))
    assert settings["User"] == "puku"
    sandbox.shell(f"install -d -o puku -g puku /var/lib/{settings['StateDirectory']}")
    sandbox.start(f"{AS_PUKU} env -C / {settings['ExecStart']}", f"{role}.log", "ready on")


def test_the_package(sandbox: Sandbox) -> None:
    sandbox.shell("dpkg --install puku.deb")
    assert not sandbox.shell(f"dpkg -L puku | xargs grep -ls {ROOT}", status=None).stdout
    assert not sandbox.output("find /etc/systemd -name 'puku*'"), "a service was enabled"
    assert int(sandbox.output("id -u puku")) < 1000

    sandbox.shell("""
        install -d -o puku -g puku /var/lib/puku/lake
        sed -i 's/^#default-replicas/default-replicas/' /etc/puku/master.yaml
        echo 'lake: /var/lib/puku/lake' >>/etc/puku/master.yaml
    """)
    for role in ROLES:
        start_service(sandbox, role)
    do_the_main_job(sandbox)
    check_the_rest(sandbox, "/usr")

    sandbox.shell("dpkg --install puku.deb && grep ^lake: /etc/puku/master.yaml")
    assert sandbox.output("puku scan orders --count") == "2\n"

    listing = "find /var/lib/puku -type f -name '*.parquet' -o -name identity -o -name manifest"
    data = sandbox.output(listing)
    assert "is kept" in sandbox.output("dpkg --purge puku")
    assert sandbox.output(listing) == data
    sandbox.shell("id puku && test ! -e /usr/bin/puku -a ! -e /etc/puku")


def test_it_depends_on_every_library_that_it_uses(deb: Path, tmp_path: Path) -> None:
    run(["dpkg-deb", "--extract", deb, tmp_path])
    depends = set(re.findall(r"[\w.+-]+", run(["dpkg-deb", "--field", deb, "Depends"]).stdout))
    dynamic = run(["readelf", "-d", tmp_path / "usr/bin/puku", tmp_path / "usr/lib/libpuku.so"])
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic.stdout))
    assert "libuv.so.1" in needed
    packages = sorted(name for name in depends if re.match(r"lib|zlib", name))
    assert needed <= {Path(path).name for path in run(["dpkg", "-L", *packages]).stdout.split()}


def test_lintian_is_content(deb: Path) -> None:
    run(["lintian", "--allow-root", "--fail-on", "error,warning", deb])
