"""Installing as a user does, which compiles the client and reaches PyPI: `make test-wheel`."""

import re
from pathlib import Path

from harness import ROOT
from harness.programs import run
from harness.python_package import assert_installed, new_environment, pip


def assert_self_contained(package):
    linked = re.findall(r"=> (\S+)", run(["ldd", package / "libpuku.so"]).stdout)
    outside = {Path(each).name for each in linked if Path(each).parent != package}
    assert outside <= {"libc.so.6", "libm.so.6", "libssl.so.3", "libcrypto.so.3"}
    assert len(list(package.parent.glob("puku-*.dist-info/licenses/*/copyright"))) == 3


def test_the_wheel_holds_all_that_it_needs(cluster, tmp_path):
    (wheel,) = (ROOT / "build" / "wheel").glob("puku-*-py3-none-linux_*.whl")
    python = new_environment(tmp_path)
    pip(python, "install", wheel)
    assert_self_contained(assert_installed(python, cluster))


def test_it_installs_from_a_git_url_with_only_the_clients_libraries(cluster, tmp_path):
    modules = tmp_path / "pkgconfig"
    modules.mkdir()
    for name in ("libuv", "libprotobuf-c", "libxxhash", "openssl", "libssl", "libcrypto"):
        found = run(["pkg-config", "--variable=pcfiledir", name]).stdout.strip()
        (modules / f"{name}.pc").symlink_to(Path(found, f"{name}.pc"))
    python = new_environment(tmp_path)
    pip(python, "install", f"git+{ROOT.as_uri()}", env={"PKG_CONFIG_LIBDIR": str(modules)})
    assert_self_contained(assert_installed(python, cluster))
