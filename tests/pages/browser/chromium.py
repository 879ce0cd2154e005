"""Debian's Chromium, without a window, driven by Playwright."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from playwright.sync_api import Browser, sync_playwright


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "there is no chromium on the PATH; name one in CHROMIUM"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        flags = [*quiet, "--disable-gpu", "--disable-quic", "--font-render-hinting=none"]
        yield playwright.chromium.launch(executable_path=program, args=flags)
