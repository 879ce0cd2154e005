"""What the machine itself can do. Each probe spends its time in the C library or in the kernel."""

import argparse
import contextlib
import multiprocessing
import os
import resource
import socket
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.figures import MIB, Figure, Figures
from harness import Store

GIB = 1 << 30
PAGE = 4096
SYNCS = 2000
TRIPS = 20_000


def run(_: Store, options: argparse.Namespace) -> Figures:
    yield "memory-read", Figure(read_memory())
    yield "loopback-send", Figure(send_over_loopback())
    trip_s, reply_cpu_s = time_round_trips()
    yield "loopback-trip", Figure(trip_s)
    yield "loopback-reply", Figure(reply_cpu_s)
    yield "fsync", Figure(time_syncs(options.dir))


def median_time(action: Callable[[int], object], count: int) -> float:
    seconds = []
    for index in range(count):
        started = time.perf_counter()
        action(index)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def read_memory() -> float:
    """By memchr, for a byte that is not there."""
    memory = b"\1" * GIB
    return median_time(lambda _: memory.find(0), 5)


@contextlib.contextmanager
def connected_to(peer: Callable[[socket.socket], None]) -> Iterator[socket.socket]:
    """The peer runs in a process of its own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname())
        far, _ = listener.accept()
    with near, far:
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = multiprocessing.get_context("fork").Process(target=peer, args=[far], daemon=True)
        process.start()
        yield near
        near.shutdown(socket.SHUT_WR)
        process.join()


def send_over_loopback() -> float:
    def drain(connection: socket.socket) -> None:
        buffer = bytearray(MIB)
        while connection.recv_into(buffer):
            pass

    chunk = b"\1" * MIB
    with connected_to(drain) as connection:
        before = time.process_time()
        for _ in range(GIB // MIB):
            connection.sendall(chunk)
        return time.process_time() - before


def time_round_trips() -> tuple[float, float]:
    """The median time, and the CPU time of the side that answers."""

    def echo(connection: socket.socket) -> None:
        while message := connection.recv(1):
            connection.send(message)

    before = children_cpu_s()
    with connected_to(echo) as connection:
        trip_s = median_time(lambda _: connection.send(b"?") and connection.recv(1), TRIPS)
    return trip_s, (children_cpu_s() - before) / TRIPS


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_syncs(folder: Path) -> float:
    """Over blocks that are already written, so that no metadata has to follow."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        page = os.urandom(PAGE)
        for _ in range(SYNCS):
            file.write(page)
        os.fsync(file)

        def sync(index: int) -> None:
            os.pwrite(file.fileno(), page, index * PAGE)
            os.fdatasync(file)

        return median_time(sync, SYNCS)
