"""The Python package. `make test-wheel` also compiles and installs it as a user would."""

import shutil
import sys
from pathlib import Path

import pyarrow

from harness import PUKU_BUILD, ROOT
from harness.programs import run
from harness.python_package import assert_installed, new_environment, pip, sanitizer_runtimes

BUILD_WHEEL = """
import sys
from scikit_build_core.build import build_wheel
settings = {"wheel.cmake": "false", "wheel.platlib": "true", "wheel.packages": sys.argv[2]}
build_wheel(sys.argv[1], settings)
"""


def test_the_package(tmp_path):
    """In a process of its own, since a sanitizer's runtime must be loaded first."""
    env = {"PYTHONPATH": str(PUKU_BUILD / "python"), **sanitizer_runtimes()}
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    run([sys.executable, "-m", "pytest", *options, ROOT / "tests" / "python_client"], env=env)


def test_a_wheel_of_this_build_works_in_a_fresh_environment(cluster, tmp_path):
    package = shutil.copytree(PUKU_BUILD / "python" / "puku", tmp_path / "staged" / "puku")
    run(["env", "-C", ROOT, sys.executable, "-c", BUILD_WHEEL, tmp_path, package])
    (wheel,) = tmp_path.glob("puku-*-py3-none-linux_*.whl")
    python = new_environment(tmp_path)
    pip(python, "install", "--no-index", "--no-deps", "--no-compile", wheel)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "pyarrow").symlink_to(Path(pyarrow.__file__).parent)  # And neither pandas nor numpy.
    assert_installed(python, cluster)


def test_a_build_names_the_packages_that_it_lacks(tmp_path):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-DPUKU_CLIENT_ONLY=ON"]
    done = run(command, env={"PKG_CONFIG_LIBDIR": str(tmp_path)}, status=1)
    assert "apt-get install libuv1-dev libprotobuf-c-dev libxxhash-dev libssl-dev\n" in done.stderr
