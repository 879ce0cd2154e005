"""Who frees what libpuku gives, and when.

A Handle frees its pointer once nothing refers to it, so no call can outlive its arguments. To close
a Resource is only to drop its Handle, which is safe while another thread is inside a call.
"""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ._waiting import interruptibly, is_main_thread
from .errors import ClosedError

R = TypeVar("R", bound="Resource")


def _free_in_background(free: Callable[[Any], object], address: int) -> None:
    """Waits for the thread to start: one that does so after the interpreter has ended crashes."""
    started = _thread.allocate_lock()

    def run() -> None:
        started.release()
        free(address)

    started.acquire()
    _thread.start_new_thread(run, ())
    started.acquire()


class Handle:
    """Passes for its pointer in a call. One without an address awaits `fill`."""

    def __init__(
        self, free: Callable[[Any], object], address: int | None = None, *, slow: bool = False
    ) -> None:
        self._as_parameter_ = ctypes.c_void_p(address)
        self._free = free
        self._slow = slow
        self._process = os.getpid()

    @property
    def address(self) -> int:
        return self._as_parameter_.value or 0

    def fill(self, opener: Callable[..., object], *arguments: object) -> Handle:
        """Calls a function whose last parameter receives the pointer."""
        interruptibly(lambda: opener(*arguments, ctypes.byref(self._as_parameter_)))
        return self

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # After a fork, freeing would wait for a thread that only the parent has.
        if is_finalizing() or not self.address or self._process != os.getpid():
            return
        if self._slow and is_main_thread():  # Nothing could interrupt it here.
            with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
                _free_in_background(self._free, self.address)
        else:
            self._free(self.address)


class Resource:
    """Something to close, which is also closed with its parent, and at the end of a `with`."""

    def __init__(self, handle: Handle, parent: Resource | None) -> None:
        self._handle: Handle | None = handle
        self._process = os.getpid()
        self._parent = parent
        self._children: set[weakref.ref[Resource]] = set()
        if parent:
            parent._children.add(weakref.ref(self, parent._children.discard))

    @property
    def closed(self) -> bool:
        return self._handle is None or self._process != os.getpid()

    def _get(self) -> Handle:
        handle, what = self._handle, type(self).__name__.lower()
        if self._process != os.getpid():
            raise ClosedError(f"this {what} object did not survive the fork; connect again")
        if handle is None:
            raise ClosedError(f"this {what} object is closed")
        return handle

    def close(self) -> None:
        """Closes it, and all that was opened from it. May be repeated."""
        if self.closed:
            return
        with contextlib.ExitStack() as closing:
            closing.callback(self._drop_handle)
            for reference in self._children.copy():
                if child := reference():
                    closing.callback(child.close)

    def _drop_handle(self) -> None:
        last, self._handle = [self._handle], None
        interruptibly(last.clear)

    def _abandon(self) -> None:
        """Closes it without waiting for any server."""
        for reference in self._children.copy():
            if child := reference():
                child._abandon()
        self._handle = None

    def __enter__(self: R) -> R:
        self._get()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt):
            self._abandon()
        else:
            self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be pickled; connect in each process")
