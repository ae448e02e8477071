#!/usr/bin/env python3
"""Measures how many files get a path, and how long that delays the stop, beside Perfetto.

Needs root, mkfs.ext4, loop devices, make and gcc. Perfetto comes from PATH.
"""

import argparse
import fnmatch
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare import enter_mount_namespace
from comparison.bench import Bench, describe_machine
from comparison.process import BenchError
from comparison.recorders import Recorder
from comparison.traces import fields
from comparison.workloads import Setup
from names import SOURCE_FILES, compare, run, stop

INODE_FILE_MAP, ENTRIES, PATHS = 4, 3, 2
FILES = 200
FANOUT = 10  # subdirectories in each of three levels
CHURN = 20_000
SYNCS = ("ext4/ext4_sync_file_enter",)
WRITES = ("ext4/ext4_da_write_begin",)


@dataclass(frozen=True)
class FilesSetup(Setup):
    settings: str = ""
    wants_paths: bool = True

    def config(self) -> str:
        events = " ".join(f'ftrace_events: "{event}"' for event in self.events)
        paths = 'data_sources { config { name: "linux.inode_file_map" inode_file_config {} } }'
        return f"""
            buffers {{ size_kb: 65536 }}
            data_sources {{ config {{
                name: "linux.ftrace" ftrace_config {{ {events} {self.settings} }}
            }} }}
            {paths if self.wants_paths else ""}
        """


def inside(data: bytes, *numbers: int) -> Iterator[bytes]:
    """The fields at this path of field numbers."""
    for number, _, body in fields(data):
        if number == numbers[0]:
            yield from inside(body, *numbers[1:]) if numbers[1:] else (body,)


def paths_in(recorder: Recorder) -> set[str]:
    trace = recorder.trace.read_bytes()
    return set(map(os.fsdecode, inside(trace, 1, INODE_FILE_MAP, ENTRIES, PATHS)))


def write_and_sync(path: Path) -> None:
    with path.open("wb", buffering=0) as file:
        file.write(b"x")
        os.fsync(file.fileno())


@dataclass(frozen=True)
class Disk:
    """An ext4 image, with the same number of empty files in each leaf directory."""

    image: Path
    top: Path
    leaves: list[Path]

    def forget_names(self) -> None:
        run("mount", "-o", "remount", self.top)

    def forget_blocks(self) -> None:
        self.forget_names()
        device = os.stat(self.top).st_dev
        name = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve().name
        for path in (Path("/dev", name), self.image):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def warm_up(self) -> None:
        run("find", self.top, "-name", "none")


@contextmanager
def large_disk(directory: Path, entries: int) -> Iterator[Disk]:
    image, top = directory / "image", directory / "disk"
    top.mkdir()
    run("truncate", "-s", "4G", image)
    run("mkfs.ext4", "-q", "-N", str(entries + 100_000), image)
    run("mount", "-o", "loop", image, top)
    try:
        leaves = [top.joinpath(*f"{index:03}") for index in range(FANOUT**3)]
        for leaf in leaves:
            leaf.mkdir(parents=True)
            for index in range(max(1, entries // len(leaves))):
                os.mknod(f"{leaf}/file-{index}")
        run("sync", "-f", top)
        yield Disk(image, top, leaves)
    finally:
        run("umount", "-l", top)


def synced_files(
    bench: Bench,
    title: str,
    files: Callable[[], list[Path]],
    before_stop: Callable[[], None] | None,
) -> None:
    def measure(recorder: Recorder) -> list[float]:
        end = time.monotonic() + 1
        paths = files()
        for path in paths:
            write_and_sync(path)
        if before_stop:
            before_stop()
        time.sleep(max(0, end - time.monotonic()))
        begun = time.monotonic()
        recorder.processes[-1].stop()
        stop_ms = (time.monotonic() - begun) * 1e3
        cost = stop(recorder)
        return [len(paths_in(recorder) & set(map(str, paths))), stop_ms, *cost]

    # An earlier drain would find the names before the kernel has forgotten them.
    setup = FilesSetup(SYNCS, settings="drain_period_ms: 60000" if before_stop else "")
    print(f"\n## {FILES} {title}\n")
    compare(bench, setup, ("Named", "Stop ms"), measure)


def stop_delays(bench: Bench, disk: Disk) -> None:
    spread = disk.leaves[:: len(disk.leaves) // FILES]

    def new() -> list[Path]:
        return [leaf / f"new-{time.monotonic_ns()}" for leaf in spread]

    def old() -> list[Path]:
        return [leaf / "file-0" for leaf in spread]

    synced_files(bench, "new files written and synced in a one-second recording", new, None)
    synced_files(bench, "old files, likewise", old, None)
    disk.warm_up()
    synced_files(bench, "old files that only a scan can find", old, disk.forget_names)
    synced_files(bench, "old files, likewise, with a cold cache", old, disk.forget_blocks)


def temporary_files(bench: Bench, disk: Disk) -> None:
    project, scratch = disk.top / "project", disk.top / "tmp"
    project.mkdir()
    scratch.mkdir()
    for index in range(SOURCE_FILES):
        (project / f"unit{index}.c").write_text(f"int unit{index}(void) {{ return {index}; }}\n")
    objects = [f"unit{index}.o" for index in range(SOURCE_FILES)]
    jobs = 4 * (os.cpu_count() or 1)
    make = ("make", "-B", f"-j{jobs}", "-C", str(project), "CC=gcc", *objects)

    def measure(recorder: Recorder) -> list[float]:
        run("env", f"TMPDIR={scratch}", "CCACHE_DISABLE=1", *make)
        cost = stop(recorder)
        patterns = (f"{scratch}/cc*.s", f"{project}/unit*.o")
        counts = [len(fnmatch.filter(paths_in(recorder), pattern)) for pattern in patterns]
        return [100 * count / SOURCE_FILES for count in counts] + cost

    print(f"\n## Paths in a build of {SOURCE_FILES} C files with make -j{jobs}\n")
    compare(bench, FilesSetup(WRITES), ("Temporary files %", "Objects %"), measure)


def cost_to_programs(bench: Bench, disk: Disk) -> None:
    def measure(recorder: Recorder) -> list[float]:
        begun = time.thread_time()
        for index in range(CHURN):
            os.mknod(f"{disk.top}/churn-{index}")
            os.unlink(f"{disk.top}/churn-{index}")
        return [(time.thread_time() - begun) * 1e6 / CHURN, *stop(recorder)]

    for wants_paths, word in ((False, "without"), (True, "with")):
        print(f"\n## {CHURN:,} files created and deleted, {word} linux.inode_file_map\n")
        setup = FilesSetup(SYNCS, wants_paths=wants_paths)
        compare(bench, setup, ("Program's CPU us a file",), measure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs for each median (default: 3)")
    parser.add_argument("--entries", type=int, default=1_000_000, help="files on the test disk")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("files.py: needs root")
    enter_mount_namespace()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="tracetap-bench-", dir="/var/tmp") as directory:
        bench = Bench(arguments.build.resolve(), Path(directory), arguments.runs, scale=1)
        print(describe_machine(bench))
        print(f"\nAll on an ext4 image that holds {arguments.entries:,} files.", flush=True)
        try:
            with large_disk(bench.directory, arguments.entries) as disk:
                for section in (stop_delays, temporary_files, cost_to_programs):
                    section(bench, disk)
        except BenchError as error:
            sys.exit(f"files.py: {error}")


if __name__ == "__main__":
    main()
