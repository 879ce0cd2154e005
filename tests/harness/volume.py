"""A small file system of a test's own, which needs no privileges."""

import contextlib
import errno
import os
import subprocess
from pathlib import Path
from typing import Self

from harness.programs import tethered

MOUNT = 'mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec cat'


class Volume:
    """A tmpfs in a private mount namespace. Other processes reach it through the /proc entry of the
    one that holds it, so it is gone with that one. Use it in a `with` block."""

    def __init__(self, mount_point: Path, mebibytes: int) -> None:
        mount_point.mkdir(parents=True)
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, "sh"]
        self._holder = subprocess.Popen(
            tethered([*command, f"{mebibytes}m", mount_point]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout
        assert self._holder.stdout.readline() == b"mounted\n"
        self.path = Path(f"/proc/{self._holder.pid}/root{mount_point.resolve()}")
        assert self.free_bytes() == mebibytes << 20

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._holder.communicate()

    def hold(self, folder: Path) -> None:
        """Makes a folder that does not exist yet a link to one on this volume."""
        (self.path / folder.name).mkdir()
        folder.symlink_to(self.path / folder.name)

    def free_bytes(self) -> int:
        status = os.statvfs(self.path)
        return status.f_bavail * status.f_frsize

    def fill(self) -> None:
        """Takes all that is free, as another program might."""
        with (self.path / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def unfill(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self.path / "filler").unlink()
