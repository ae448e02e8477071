#!/usr/bin/env python3
"""Shows whether memory stays flat while processes, threads and files come and go.

Runs a wrapping ring and a lazy one, with a snapshot every minute, and a rotating stream. Needs
root and `make`.
"""

import argparse
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from ctypes import c_ulong
from multiprocessing.sharedctypes import RawValue
from pathlib import Path

from comparison.process import Process, status_number
from comparison.tables import Cell, print_table

EVENTS = ("sched/sched_switch", "sched/sched_waking", "filemap/mm_filemap_add_to_page_cache")
MODES: dict[str, tuple[str, ...]] = {
    "ring": ("-b", "4mb", "--keep", "2"),
    "lazy": ("--lazy", "-b", "4mb", "--keep", "2"),
    "rotation": ("--rotate-size", "4mb", "--keep", "2"),
}
ROWS = 10


def churn(directory: Path, rounds: c_ulong) -> None:
    """Each round is a shell and its child, a thread, and a file, all with new names."""
    while True:
        name = directory / f"file-{rounds.value}"
        subprocess.run(["sh", "-c", 'echo >"$0"; rm "$0"; true', name], check=True)
        threading.Thread().start()
        rounds.value += 1
        time.sleep(0.01)


def usage(recorder: Process) -> list[Cell]:
    proc = Path(f"/proc/{recorder.pid}")
    return [status_number(proc / "status", "VmRSS") / 1024, str(len([*proc.glob("fd/*")]))]


def soak(tracetap: Path, directory: Path, minutes: int, cleanup: ExitStack) -> list[Process]:
    recorders = []
    for name, flags in MODES.items():
        (directory / name).mkdir()
        output = directory / name / "soak.pftrace"
        command = (str(tracetap), "-t", "0", "--strict", "-o", str(output), *flags, *EVENTS)
        recorders.append(Process(command, directory / name))
        cleanup.callback(recorders[-1].stop)
    rounds = RawValue(c_ulong)
    churner = multiprocessing.Process(target=churn, args=(directory, rounds))
    churner.start()
    cleanup.callback(churner.kill)

    rows: list[list[Cell]] = []
    for minute in range(1, minutes + 1):
        time.sleep(60)
        if minute == 1 or minute % max(1, minutes // ROWS) == 0:
            figures = [cell for recorder in recorders for cell in usage(recorder)]
            rows.append([str(minute), 2 * rounds.value, *figures])
        for recorder in recorders[:-1]:
            os.kill(recorder.pid, signal.SIGUSR1)
    heads = [f"{name} {figure}" for name in MODES for figure in ("MiB", "fds")]
    print_table(("Minute", "Processes so far", *heads), rows)
    return recorders


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20, help="default: 20")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("soak.py: recording needs root")
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="tracetap-soak-", dir="/var/tmp") as directory:
        with ExitStack() as cleanup:
            tracetap = arguments.build.resolve() / "tracetap"
            recorders = soak(tracetap, Path(directory), arguments.minutes, cleanup)
        for recorder in recorders:
            print(recorder.log.read_text())
        return max(recorder.stop() for recorder in recorders)


if __name__ == "__main__":
    sys.exit(main())
