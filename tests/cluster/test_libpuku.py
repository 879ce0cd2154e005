"""libpuku as its users meet it: the shared library, its packages, its example and its streams."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Cluster
from harness.programs import PUKU_BUILD, ROOT, environment, run, tethered
from harness.python_package import sanitizer_runtimes

StartCluster = Callable[..., Cluster]

LIBRARY = PUKU_BUILD / "lib" / "libpuku.so"
EXAMPLE = ROOT / "examples" / "stream_job.c"
READINGS = "boiler 1767225600 81.5\nattic 1767225601 -3\nnonsense\nboiler 1767225602 82\n"
NOT_READINGS = [
    *("c -5 1", "d 1767225600000 2", "e 1767225600 81,5", "f 1767225600.5 20"),
    *("g 1767225600 nan", "h 1767225600 1 2", f"{'i' * 63}5 1", f"j 1 2{' ' * 300}k 1 2"),
]


def cmake_setting(name: str) -> str:
    found = re.search(rf"^{name}:\w+=(.*)$", (PUKU_BUILD / "CMakeCache.txt").read_text(), re.M)
    assert found
    return found[1]


def sanitizer_flags() -> list[str]:
    return [f"-fsanitize={sanitizers}"] if (sanitizers := cmake_setting("PUKU_SANITIZE")) else []


@pytest.mark.portable
@pytest.mark.threads
def test_the_public_api(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    flags = ["--kudu"] if cluster.store.name == "Kudu" else []
    program = PUKU_BUILD / "bin" / "libpuku_api_test"
    run([program, *flags], env={"PUKU_MASTERS": cluster.master_addresses})


@pytest.mark.portable
@pytest.mark.threads
@pytest.mark.parametrize("topic", ["alter", "scan", "arrow"])
def test_the_public_api_of(topic: str, cluster: Cluster) -> None:
    program = PUKU_BUILD / "bin" / f"libpuku_{topic}_test"
    run([program], env={"PUKU_MASTERS": cluster.master_addresses})


@pytest.mark.threads
def test_lookups_by_key(cluster: Cluster) -> None:
    program = PUKU_BUILD / "bin" / "libpuku_lookup_test"
    run([program], env={"PUKU_MASTERS": cluster.master_addresses})


def test_wider_types_and_repeated_alters(cluster: Cluster) -> None:
    program = PUKU_BUILD / "bin" / "libpuku_evolve_test"
    run([program], env={"PUKU_MASTERS": cluster.master_addresses})


@contextlib.contextmanager
def stepped(program: str, masters: str) -> Iterator[Callable[[], None]]:
    """Runs a program that takes a step for each line that it is sent, and must end well."""
    with subprocess.Popen(
        tethered([PUKU_BUILD / "bin" / program]),
        env=environment({"PUKU_MASTERS": masters}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as child:

        def step() -> None:
            assert child.stdin
            assert child.stdout
            print(file=child.stdin, flush=True)
            output = ""
            while (line := child.stdout.readline()) not in ("written\n", "read\n", ""):
                output += line
            assert line, output

        yield step
        output, _ = child.communicate(timeout=300)
    assert child.returncode == 0, output


@pytest.mark.portable
@pytest.mark.threads
def test_an_ordered_scan_goes_on_while_servers_die(start_cluster: StartCluster) -> None:
    cluster = start_cluster()
    with stepped("libpuku_resume_test", cluster.master_addresses) as read_some:
        read_some()
        for _ in range(2):
            victim = cluster.leader("resumed")
            victim.kill()
            read_some()
            cluster.start([victim])


@pytest.mark.portable
@pytest.mark.threads
def test_each_keys_writes_stay_in_order_while_leaders_die(start_cluster: StartCluster) -> None:
    cluster = start_cluster(masters=3)
    # Given only one master, the client has to learn of the others.
    first_master = cluster.leader_master()
    with stepped("libpuku_order_test", first_master.address) as await_progress:
        await_progress()
        first_master.kill()
        for _ in range(2):
            victim = cluster.leader("ordered")
            victim.kill()
            await_progress()
            cluster.start([victim])


@pytest.mark.threads
def test_a_rolling_restart_fails_no_write(start_cluster: StartCluster) -> None:
    cluster = start_cluster(masters=3)
    with stepped("libpuku_order_test", cluster.master_addresses) as await_progress:
        await_progress()
        cluster.restart_in_turn()
        await_progress()


@pytest.mark.portable
def test_pyarrow_reads_every_type(cluster: Cluster) -> None:
    script = ROOT / "tests" / "client" / "arrow_check.py"
    done = run(
        [sys.executable, script, LIBRARY, cluster.master_addresses], env=sanitizer_runtimes()
    )
    assert done.stdout + done.stderr == ""


@pytest.mark.portable
def test_the_library_exports_its_header_and_nothing_else() -> None:
    header = "".join(each.read_text() for each in (ROOT / "client" / "include").glob("*.h"))
    declared = set(re.findall(r"^PUKU_(?:API|CHECKED) [^(]*?(puku_\w+)\(", header, re.M))
    symbols = run(["nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY]).stdout
    assert {symbol.split("@")[0] for symbol in symbols.split()} == declared | {"PUKU_0"}
    assert "jemalloc" not in run(["ldd", LIBRARY]).stdout


@pytest.mark.portable
def test_the_example_builds_against_an_installed_copy(cluster: Cluster, tmp_path: Path) -> None:
    assert len(EXAMPLE.read_text().splitlines()) < 60
    prefix = tmp_path / "prefix"
    run(["cmake", "--install", PUKU_BUILD, "--component", "libpuku", "--prefix", prefix])
    libdir = prefix / cmake_setting("CMAKE_INSTALL_LIBDIR")

    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\n"
        "project(job C)\n"
        "find_package(puku 0.1 REQUIRED)\n"
        f"add_executable(by_cmake {EXAMPLE})\n"
        "target_link_libraries(by_cmake puku::puku)\n"
    )
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(sanitizer_flags())}"]
    run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", *settings])
    run(["cmake", "--build", tmp_path / "build"])

    search = {"PKG_CONFIG_PATH": str(libdir / "pkgconfig")}
    flags = run(["pkg-config", "--cflags", "--libs", "puku"], env=search).stdout.split()
    strict = ["-pedantic", "-Wall", "-Wextra", "-Werror", *sanitizer_flags()]
    run(["cc", "-std=c99", *strict, EXAMPLE, *flags, "-o", tmp_path / "by_pkg_config"])
    (tmp_path / "version.cc").write_text("#include <puku.h>\nint main() { puku_version(); }\n")
    run(["c++", "-std=c++11", *strict, tmp_path / "version.cc", *flags, "-o", tmp_path / "version"])

    for job in (tmp_path / "build" / "by_cmake", tmp_path / "by_pkg_config"):
        command = [str(job), cluster.master_addresses]
        done = run(command, stdin=READINGS, env={"LD_LIBRARY_PATH": str(libdir)})
        assert done.stdout == "3 readings written\n"
        assert done.stderr == "stream_job: line 3 is not a reading\n"
        done = run(command, stdin="\n".join(NOT_READINGS), env={"LD_LIBRARY_PATH": str(libdir)})
        assert done.stdout == "0 readings written\n"
        assert done.stderr.count("is not a reading") == len(NOT_READINGS)
