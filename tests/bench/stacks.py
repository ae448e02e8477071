#!/usr/bin/env python3
"""Measures call stacks: their cost and truth beside perf, and the recorder's limits.

Needs root, `make`, gcc, g++ and perf. Each part takes under a minute.
"""

import argparse
import bisect
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from comparison.process import BenchError, Process, status_number
from comparison.tables import Cell, print_table

ROOT = Path(__file__).resolve().parents[2]
RATE = 999
SAME_INTERRUPT_NS = 50_000

PYTHON = """
import json, re, sys, time
def work(n):
    rows = [{"id": i, "name": f"n{i}", "tags": list(range(i % 7))} for i in range(n)]
    text = json.dumps(sorted(rows, key=lambda row: row["name"]))
    return len(json.loads(text)) + len(re.findall(r"n[0-9]+5", text))
while time.process_time() < float(sys.argv[1]):
    work(2000)
"""
CPP = """
#include <regex>
#include <map>
#include <sstream>
int count(const std::string &text, std::map<std::string, int> &seen) {
    std::regex word("[a-z]+");
    for (std::sregex_iterator at(text.begin(), text.end(), word), end; at != end; ++at)
        seen[at->str()]++;
    return seen.size();
}
"""
C = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
static int compare(const void *a, const void *b) { return strcmp(a, b); }
__attribute__((noinline)) static long descend(int depth) {
    static char words[500][16];
    if (depth) return descend(depth - 1) ^ rand();
    for (int i = 0; i < 500; i++) snprintf(words[i], 16, "%d", rand());
    qsort(words, 500, 16, compare);
    return words[0][0];
}
/* So many rounds a second, in each of which at least one of two processes blocks. */
static void bounce(double seconds, double rate) {
    int there[2], back[2];
    char byte;
    struct timespec start, now;
    if (pipe(there) || pipe(back)) exit(1);
    if (!fork()) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
        exit(0);
    }
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long round = 0; round < seconds * rate; round++) {
        do clock_gettime(CLOCK_MONOTONIC, &now);
        while (now.tv_sec - start.tv_sec + (now.tv_nsec - start.tv_nsec) / 1e9 < round / rate);
        if (write(there[1], "", 1) != 1 || read(back[0], &byte, 1) != 1) exit(1);
    }
}
int main(int argc, char **argv) {
    if (argc > 2) bounce(atof(argv[1]), atof(argv[2]));
    else while (clock() < atof(argv[1]) * CLOCKS_PER_SEC) descend(rand() % 20);
}
"""
SAME_INSTANTS = """
buffers { size_kb: 65536 }
data_sources { config { name: "linux.perf" perf_event_config {
    timebase { period: 1 tracepoint { name: "timer/hrtimer_expire_entry" } }
    callstack_sampling {}
} } }
"""

Frames = list[tuple[str, int]]


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BenchError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def timed_output(*command: str | Path) -> tuple[str, float]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    text = output_of(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return text, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def percent(part: int, whole: int) -> float:
    return 100 * part / max(whole, 1)


class Bench:
    def __init__(self, tracetap: Path, directory: Path) -> None:
        self.tracetap = tracetap
        self.directory = directory
        self.trace = directory / "trace.pftrace"
        self.perf_data = directory / "perf.data"
        self.program = directory / "program"
        (directory / "program.c").write_text(C)
        (directory / "source.cpp").write_text(CPP)
        output_of("gcc", "-O2", "-fomit-frame-pointer", "-o", self.program, f"{self.program}.c")

    def workloads(self, seconds: float) -> dict[str, list[str]]:
        source = self.directory / "source.ii"
        output_of("g++", "-E", "-o", source, self.directory / "source.cpp")
        compiler = output_of("g++", "-print-prog-name=cc1plus").strip()
        return {
            "python3": ["/usr/bin/python3", "-c", PYTHON, str(seconds)],
            "cc1plus": [compiler, "-quiet", "-O2", "-fpreprocessed", str(source), "-o", os.devnull],
            "C, -O2": [str(self.program), str(seconds)],
        }

    @contextmanager
    def gated(self, command: Sequence[str]) -> Iterator[tuple[int, Callable[[], None]]]:
        """Starts the command and stops it. Gives its pid, and a function that runs it to its end.

        perf often fails to unwind a process that calls exec after it has attached.
        """
        with subprocess.Popen(command) as child:
            time.sleep(0.03)
            child.send_signal(signal.SIGSTOP)

            def run() -> None:
                child.send_signal(signal.SIGCONT)
                if child.wait():
                    raise BenchError(f"{command[0]} failed")

            try:
                yield child.pid, run
            finally:
                child.kill()

    @contextmanager
    def recording(self, *options: str | Path) -> Iterator[Process]:
        ours, theirs = os.pipe()
        common = ("-o", self.trace, "-t", "2m", "--notify-fd", str(theirs))
        recorder = Process([self.tracetap, *common, *options], self.directory, [theirs])
        os.close(theirs)
        try:
            recorder.await_reply(ours, b"\0")
            yield recorder
        finally:
            os.close(ours)
            status = recorder.stop()
        if status:
            raise recorder.failure("failed")

    @contextmanager
    def perf_recording(self, pid: int) -> Iterator[Process]:
        commands, to_perf = os.pipe()
        from_perf, replies = os.pipe()
        command = f"perf record -e cpu-clock -F {RATE} --call-graph dwarf -k CLOCK_MONOTONIC"
        more = f"--no-buildid-cache --control fd:{commands},{replies} -p {pid} -o"
        recorder = Process(
            [*command.split(), *more.split(), self.perf_data], self.directory, [commands, replies]
        )
        try:
            os.write(to_perf, b"ping\n")
            recorder.await_reply(from_perf, b"ack")
            yield recorder
        finally:
            recorder.stop()
            for fd in (commands, to_perf, from_perf, replies):
                os.close(fd)

    def report(self, key: str) -> dict[str, int]:
        found = json.loads(output_of(self.tracetap, "report", "--json", self.trace))
        for part in key.split("."):
            found = found[part]
        return dict(found)


def measure_cost(bench: Bench) -> None:
    rows: list[list[Cell]] = []
    for name, command in bench.workloads(4).items():
        with bench.gated(command) as (pid, run), bench.perf_recording(pid) as perf:
            run()
        script = ("perf", "script", "--no-inline", "-i", bench.perf_data)
        perf_s = perf.cpu_s + timed_output(*script)[1]
        with (
            bench.gated(command) as (pid, run),
            bench.recording(f"--profile={RATE}", "--pid", str(pid)) as ours,
        ):
            run()
        our_s = ours.cpu_s + timed_output(bench.tracetap, "report", "--folded=cpu", bench.trace)[1]
        profile = bench.report("functions.cpu")
        whole = 100 - percent(profile["truncated_samples"], profile["samples"])
        size, perf_size = bench.trace.stat().st_size, bench.perf_data.stat().st_size
        is_met = whole >= 95 and our_s <= perf_s / 4 and size <= perf_size / 50
        cpu: list[Cell] = [our_s * 1000, perf_s * 1000, f"{our_s / perf_s:.3f}"]
        sizes: list[Cell] = [size / 1024, perf_size / 1024, f"1/{perf_size // size}"]
        rows.append([name, profile["samples"], whole, *cpu, *sizes, verdict(is_met)])
    heads = ("Samples", "Whole, %", "CPU ms", "perf's", "Share", "KiB", "perf's", "Share")
    print_table(("Program", *heads, "Result"), rows)


def perf_stacks(bench: Bench) -> dict[int, Frames]:
    """By CLOCK_MONOTONIC time, with files and offsets, innermost first."""
    fields = ("--no-inline", "--ns", "-F", "time,ip,dso")
    stacks = {}
    for text in output_of("perf", "script", *fields, "-i", bench.perf_data).split("\n\n"):
        if moment := re.search(r"(\d+)\.(\d{9}):", text):
            frames = re.findall(r"^\s+([0-9a-f]+) \((?!\[kernel)(.*)\)$", text, re.MULTILINE)
            stacks[int(moment[1] + moment[2])] = [(file, int(at, 16)) for at, file in frames]
    return stacks


def load_bias(file: str, known: dict[str, int]) -> int:
    """perf gives offsets in the file, and the trace addresses."""
    if file not in known:
        headers = output_of("readelf", "-lW", file) if file.startswith("/") else ""
        code = re.search(r"LOAD +(\w+) +(\w+) .* R E", headers)
        known[file] = int(code[2], 16) - int(code[1], 16) if code else 0
    return known[file]


def our_whole_stacks(bench: Bench) -> list[tuple[int, Frames]]:
    suspended = max(
        time.clock_gettime_ns(time.CLOCK_BOOTTIME) - time.monotonic_ns() for _ in range(100)
    )
    biases: dict[str, int] = {}
    stacks = []
    for line in output_of(bench.tracetap, "dump", "--json", bench.trace).splitlines():
        event = json.loads(line)
        if "offsets" in event["fields"] and "[truncated]" not in event["fields"]["stack"]:
            parts = (frame.rpartition("+") for frame in event["fields"]["offsets"].split(";"))
            frames = [(file, int(at, 16) - load_bias(file, biases)) for file, _, at in parts]
            stacks.append((event["ts"] - suspended, frames[::-1]))
    return stacks


def measure_match(bench: Bench) -> None:
    """tracetap samples the interrupt of perf's timer, so both unwind the very same stacks."""
    config = bench.directory / "instants.pbtxt"
    config.write_text(SAME_INSTANTS)
    rows: list[list[Cell]] = []
    for name, command in bench.workloads(2).items():
        with (
            bench.gated(command) as (pid, run),
            bench.recording("-c", config, "--pid", str(pid)),
            bench.perf_recording(pid),
        ):
            run()
        ours = our_whole_stacks(bench)
        times = [moment for moment, _ in ours]
        pairs = []
        for moment, theirs in perf_stacks(bench).items():
            at = bisect.bisect_left(times, moment - SAME_INTERRUPT_NS)
            if bisect.bisect_left(times, moment + SAME_INTERRUPT_NS) == at + 1:
                pairs.append((ours[at][1], theirs))
        same = sum(mine == theirs for mine, theirs in pairs)
        longer = sum(mine != theirs and mine[: len(theirs)] == theirs for mine, theirs in pairs)
        share = percent(same, len(pairs))
        rest: list[Cell] = [longer, len(pairs) - same - longer]
        rows.append([name, len(pairs), share, *rest, verdict(share >= 98)])
    heads = ("Pairs", "Identical, %", "perf's ends early", "Different")
    print_table(("Program", *heads, "Result"), rows)


def measure_switches(bench: Bench) -> None:
    seconds = 4
    rows: list[list[Cell]] = []
    for scope in ("whole machine", "--pid"):
        for rate in (26_000, 50_000):
            # One CPU alone cannot block that often.
            pair = f"{bench.program} {seconds} {rate}"
            script = f"sleep 0.2; taskset -c 0 {pair} & taskset -c 1 {pair}; wait"
            command = ["sh", "-c", script]
            with bench.gated(command) as (pid, run):
                only = ["--pid", str(pid)] if scope == "--pid" else []
                with bench.recording("--stacks", "-s", "1gb", *only) as recorder:
                    began = time.monotonic()
                    run()
                    took = max(time.monotonic() - began - 0.2, seconds)
            blocks = bench.report("functions.blocked")["samples"]
            trust = bench.report("trust")
            lost = trust["events_lost"] + trust["events_refused"]
            is_met = blocks / took >= 50_000 and not lost
            each_us = recorder.cpu_s / blocks * 1e6
            rows.append([scope, blocks / took, lost, each_us, verdict(is_met)])
    print_table(("Scope", "Blocks a second", "Lost", "Recorder's us for each", "Result"), rows)


def build_command(bench: Bench, sources: str) -> list[str]:
    """Compiles this project's files anew, without the environment's compiler caches and flags."""
    build = bench.directory / "build"
    paths = (path.relative_to(ROOT) for path in sorted(ROOT.glob(sources)))
    objects = [str(build / path.with_suffix(".o")) for path in paths if path.parts[0] != "build"]
    shutil.rmtree(build, ignore_errors=True)
    make = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(ROOT), f"BUILD={build}"]
    return ["env", "-i", "PATH=/usr/bin:/bin", *make, *objects]


def measure_memory(bench: Bench) -> None:
    rows: list[list[Cell]] = []
    for options in (["--profile"], ["--profile", "--stacks"]):
        with bench.recording(*options, "-s", "1gb") as recorder:
            status = Path(f"/proc/{recorder.pid}/status")
            peaks: list[float] = []
            with subprocess.Popen(
                build_command(bench, "**/*.c"), start_new_session=True, stderr=subprocess.DEVNULL
            ) as build:
                for pause in (2.5, 22.5):
                    time.sleep(pause)
                    peaks.append(status_number(status, "VmHWM") / 1024)
                if build.poll() is None:
                    os.killpg(build.pid, signal.SIGTERM)
        peak = recorder.peak_kib / 1024
        rows.append([" ".join(options), *peaks, peak, verdict(peak <= 32)])
    print_table(("Options", "MiB after 2.5 s", "After 25 s", "At the end", "Result"), rows)


PARTS = {
    "cost": measure_cost,
    "match": measure_match,
    "switches": measure_switches,
    "memory": measure_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--tracetap", type=Path, default=ROOT / "build/tracetap")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    with tempfile.TemporaryDirectory() as directory:
        try:
            PARTS[arguments.part](Bench(arguments.tracetap, Path(directory)))
        except BenchError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
