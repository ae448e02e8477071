#!/usr/bin/env python3
"""Measures how many short processes get a name, and what a large scan costs, beside Perfetto.

Needs root, `make test-programs`, gcc and trace_processor_shell. Perfetto comes from PATH.
"""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from compare import enter_mount_namespace
from comparison.bench import Bench, describe_machine
from comparison.process import BenchError, wait_until
from comparison.recorders import Perfetto, Recorder, Tracetap
from comparison.tables import MISSING, Cell, print_table
from comparison.workloads import SCHED_EVENTS, Setup

TASK_EVENTS = ("task/task_newtask", "task/task_rename", "sched/sched_process_free")
LIFECYCLE_EVENTS = SCHED_EVENTS + TASK_EVENTS
SHORT_PROCESSES = 1000
SOURCE_FILES = 100
THREADS = 10_000


@dataclass(frozen=True)
class NamesSetup(Setup):
    settings: str = ""

    def config(self) -> str:
        events = " ".join(f'ftrace_events: "{event}"' for event in self.events)
        return f"""
            buffers {{ size_kb: 131072 }}
            data_sources {{ config {{ name: "linux.ftrace" ftrace_config {{ {events} }} }} }}
            data_sources {{ config {{
                name: "linux.process_stats" process_stats_config {{ {self.settings} }}
            }} }}
        """


def run(*command: str | Path) -> int:
    """Returns the pid that it had."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        if child.wait():
            raise BenchError(f"{command[0]} failed")
    return child.pid


def query(recorder: Recorder, sql: str) -> list[float]:
    command = ("trace_processor_shell", "-Q", sql, str(recorder.trace))
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BenchError(result.stderr.strip())
    return [float(cell) for cell in result.stdout.split()[-1].split(",")]


def stop(recorder: Recorder) -> list[float]:
    """Ends the recording. Returns its CPU milliseconds and peak MiB."""
    if recorder.processes[-1].stop():
        raise recorder.processes[-1].failure("failed")
    for process in reversed(recorder.processes):
        process.stop()
    cpu_ms = sum(process.cpu_s for process in recorder.processes) * 1e3
    return [cpu_ms, sum(process.peak_kib for process in recorder.processes) / 1024]


def compare(
    bench: Bench, setup: Setup, heads: tuple[str, ...], measure: Callable[[Recorder], list[float]]
) -> None:
    """`measure` is called on a live recording, and stops it."""
    results: dict[type[Recorder], list[list[float]]] = {Tracetap: [], Perfetto: []}
    for _ in range(bench.runs):
        for kind, runs in results.items():
            if kind.why_missing():
                continue
            with tempfile.TemporaryDirectory(dir=bench.directory) as path, ExitStack() as cleanup:
                recorder = kind(bench.build, Path(path), cleanup)
                recorder.prepare(setup)
                recorder.start(setup, None)
                runs.append(measure(recorder))
    rows: list[list[Cell]] = []
    for kind, runs in results.items():
        medians: list[Cell] = [statistics.median(column) for column in zip(*runs, strict=True)]
        rows.append([kind.name, *(medians or [MISSING])])
    print_table(("Recorder", *heads, "CPU ms", "Peak MiB"), rows)


def short_processes(bench: Bench) -> None:
    def measure(recorder: Recorder) -> list[float]:
        parent = run(bench.build / "tests/programs/lifecycle", "short", str(SHORT_PROCESSES))
        cost = stop(recorder)
        sql = f"""select total(c.name glob 'brief-*' or c.name glob '*lifecycle'),
            total(c.cmdline glob 'brief-* nap *')
            from process c join process p on c.parent_upid = p.upid where p.pid = {parent}"""
        return query(recorder, sql) + cost

    print(f"\n## {SHORT_PROCESSES:,} processes of about 1 ms, with switches and wakings only\n")
    compare(bench, NamesSetup(SCHED_EVENTS), ("Name and parent", "Command line"), measure)


def parallel_build(bench: Bench) -> None:
    project = bench.directory / "project"
    project.mkdir()
    for index in range(SOURCE_FILES):
        source = f'#include <stdio.h>\nint unit{index}(void) {{ return puts("{index}"); }}\n'
        (project / f"unit{index}.c").write_text(source)
    objects = [f"unit{index}.o" for index in range(SOURCE_FILES)]
    jobs = 4 * (os.cpu_count() or 1)

    def measure(recorder: Recorder) -> list[float]:
        run("make", "-B", f"-j{jobs}", "-C", project, "CC=gcc", f"CFLAGS=-I{project}", *objects)
        cost = stop(recorder)
        ours = f"cmdline glob '* {project} *'"
        sql = f"""select total(name glob '*cc1' and {ours}), total(name glob '*as' and {ours})
            from process"""
        return [100 * count / SOURCE_FILES for count in query(recorder, sql)] + cost

    print(f"\n## Command lines in a build of {SOURCE_FILES} C files with make -j{jobs}\n")
    compare(bench, NamesSetup(LIFECYCLE_EVENTS), ("cc1 %", "as %"), measure)


def large_scan(bench: Bench) -> None:
    ready = bench.directory / "crowd"
    command = (bench.build / "tests/programs/lifecycle", "crowd", str(THREADS), ready)
    settings = "scan_all_processes_on_start: true record_thread_names: true"

    def measure(recorder: Recorder) -> list[float]:
        time.sleep(1)
        cost = stop(recorder)
        sql = f"""select count(thread.name), (select total(value) from stats where
            severity = 'data_loss') from thread join process using (upid) where pid = {crowd.pid}"""
        return query(recorder, sql) + cost

    print(f"\n## A one-second recording that scans {THREADS:,} threads with their names\n")
    with subprocess.Popen(command) as crowd:
        try:
            wait_until(lambda: ready.exists() or crowd.poll() is not None, "the threads")
            setup = NamesSetup(SCHED_EVENTS, settings=settings)
            compare(bench, setup, ("Threads named", "Data loss"), measure)
        finally:
            crowd.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs for each median (default: 3)")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    arguments = parser.parse_args()
    if os.geteuid() != 0 or not shutil.which("trace_processor_shell"):
        sys.exit("names.py: needs root, and trace_processor_shell on PATH")
    if not shutil.which(arguments.build / "tests/programs/lifecycle"):
        sys.exit("names.py: run `make test-programs` first")
    enter_mount_namespace()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="tracetap-bench-") as directory:
        bench = Bench(arguments.build.resolve(), Path(directory), arguments.runs, scale=1)
        print(describe_machine(bench))
        try:
            for section in (short_processes, parallel_build, large_scan):
                section(bench)
        except BenchError as error:
            sys.exit(f"names.py: {error}")


if __name__ == "__main__":
    main()
