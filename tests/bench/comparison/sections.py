"""What is measured. Each section's docstring is its heading."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace

from comparison.bench import Activity, Bench, Trial
from comparison.process import BenchError
from comparison.recorders import (
    Floor,
    LazyTracetap,
    LocalFloor,
    MmapAlone,
    Perf,
    Perfetto,
    ReadAlone,
    Recorder,
    SpliceAlone,
    Tracetap,
)
from comparison.tables import MISSING, Cell, Target, figures, print_table, print_targets
from comparison.workloads import (
    HACKBENCH,
    SCHED,
    SCHED_EVENTS,
    SYSCALLS,
    Setup,
    Workload,
)

WORKLOADS = (SCHED, SYSCALLS)
CPU_TARGETS = {SCHED: (0.40, 0.33), SYSCALLS: (0.30, 0.20)}
SIZE_TARGETS = (("", "", 1), ("deflate", "deflate", 1.1), ("zstd", "deflate", 1.1))
MEMORY_AIM_MIB = 4
QUIET = Setup(SCHED_EVENTS, is_tuned=False, write_period_ms=0)
QUIET_S = 3
LAUNCHES_PER_RUN = 7


def cost(bench: Bench) -> None:
    """CPU and memory while streaming to a file, and how much the workload is slowed."""
    recorders = (Tracetap, Perfetto, Perf, Floor)
    rows: list[list[Cell]] = []
    targets: list[Target] = []
    for workload in WORKLOADS:
        alone = [workload.run(bench.scale) for _ in range(bench.runs)]
        results = bench.compare(Setup(workload.events), bench.under(workload), recorders)
        alone += [workload.run(bench.scale) for _ in range(bench.runs)]
        for recorder in recorders:
            result = results.get(recorder.name)
            row = figures(result, "events", "event_ns", "event_bytes", "peak_mib", "gaps")
            if result:
                row.append(f"{result.activity / statistics.median(alone) - 1:+.0%}")
            rows.append([workload.name, recorder.name, *row])
        memory_aim = (
            MEMORY_AIM_MIB / results["Perfetto"].peak_mib if "Perfetto" in results else None
        )
        targets += [
            Target(
                f"CPU ns per event, {workload.name}", results, "event_ns", *CPU_TARGETS[workload]
            ),
            Target(f"Peak MiB, {workload.name}", results, "peak_mib", 0.25, memory_aim),
        ]
    heads = ("Events", "ns/event", "Bytes/event", "Peak MiB", "Gaps", "Workload's time")
    print_table(("Workload", "Recorder", *heads), rows)
    print_targets(targets)


def size(bench: Bench) -> None:
    """Both record at once. Apart, the mix of events and the jitter of their times would differ."""
    targets: list[Target] = []
    for workload in WORKLOADS:
        for codec, peer_codec, share in SIZE_TARGETS:
            results = bench.together(
                Setup(workload.events, compression=codec),
                Setup(workload.events, compression=peer_codec),
                bench.under(workload),
            )
            name = f"Bytes per event, {workload.name} {codec}".strip()
            targets.append(Target(name, results, "event_bytes", share))
    print_targets(targets)


def start(bench: Bench) -> None:
    """From launch until events are live. It varies by whole timer ticks, so it gets more runs."""
    launches = replace(bench, runs=LAUNCHES_PER_RUN * bench.runs)
    recorders: tuple[type[Recorder], ...] = (Tracetap, Perfetto, Floor, LocalFloor)
    trials = {each.name: Trial(each, QUIET, lambda _: 0) for each in recorders}
    with_markers = replace(QUIET, events=(*QUIET.events, "ftrace/print"))
    trials["tracetap, with markers"] = Trial(Tracetap, with_markers, lambda _: 0)
    results = launches.measure(trials)
    print_table(("Recorder", "ms"), ([name, each.ready_ms] for name, each in results.items()))
    print_targets([Target("Launch to ready, ms", results, "ready_ms", 1)])


def count_wakeups(recorder: Recorder) -> float:
    """Waits out a quiet recording, and returns the wake-ups a second once it has settled."""
    settle_s = 0.5
    time.sleep(settle_s)
    before = sum(process.wakeups() for process in recorder.processes)
    time.sleep(QUIET_S - settle_s)
    after = sum(process.wakeups() for process in recorder.processes)
    return (after - before) / (QUIET_S - settle_s)


def quiet(bench: Bench) -> None:
    """Three seconds of scheduling on a quiet machine with default settings."""
    results = bench.compare(QUIET, count_wakeups)
    print_targets(
        [
            Target("CPU ms", results, "cpu_ms", 0.5),
            Target("Peak MiB", results, "peak_mib", 0.25),
            Target("Wake-ups a second", results, "activity", 0.2),
        ]
    )


def cpu_ms_under(workload: Workload, scale: float) -> Activity:
    def measure(recorder: Recorder) -> float:
        before = sum(process.cpu_ms_so_far() for process in recorder.processes)
        workload.run(scale)
        return sum(process.cpu_ms_so_far() for process in recorder.processes) - before

    return measure


def snapshot_ms(recorder: Recorder) -> float:
    """Fills every CPU's ring first."""
    cpus = os.sched_getaffinity(0)
    for cpu in cpus:
        command = f"taskset -c {cpu} perf bench sched pipe -l {{}}"
        replace(SCHED, command=command).run(1 / len(cpus))
    pid, path = str(recorder.processes[0].pid), recorder.directory / "snapshot"
    begun = time.monotonic()
    snapshot = (recorder.build / "tracetap", "snapshot", "--pid", pid, "-o", path)
    subprocess.run(snapshot, check=True, capture_output=True)
    return (time.monotonic() - begun) * 1e3


def lazy(bench: Bench) -> None:
    """A ring of 64 MiB: CPU while the workload runs and nothing is asked, and a full snapshot."""
    ring = Setup(SCHED_EVENTS, is_tuned=False, write_period_ms=0)
    recorders = (LazyTracetap, Tracetap, Perfetto)
    results = bench.compare(ring, cpu_ms_under(SCHED, bench.scale), recorders)
    print_table(("Recorder", "CPU ms"), ([name, each.activity] for name, each in results.items()))
    results[Tracetap.name] = results.pop(LazyTracetap.name)
    print_targets([Target("CPU ms while waiting, lazy", results, "activity", 0.03)])
    taken = bench.compare(ring, snapshot_ms, [LazyTracetap])[LazyTracetap.name]
    print_table(("Snapshot ms", "Peak MiB"), [figures(taken, "activity", "peak_mib")])


def loss(bench: Bench) -> None:
    """The worst run with the default kernel buffer and draining. A stalled pipe waits for 2 s."""
    rows: list[list[Cell]] = []
    cases = [(workload, 0) for workload in (*WORKLOADS, HACKBENCH)]
    for workload, stall_s in cases + [(workload, 2) for workload in WORKLOADS]:
        setup = Setup(workload.events, is_tuned=False, buffer_mib=256, stall_s=stall_s)
        results = bench.compare(setup, bench.under(workload))
        for name in (Tracetap.name, Perfetto.name):
            row = figures(results.get(name), "events", "lost", "gaps")
            rows.append([workload.name, "stalled pipe" if stall_s else "file", name, *row])
    print_table(("Workload", "Output", "Recorder", "Events", "Lost in the kernel", "Gaps"), rows)


def compression(bench: Bench) -> None:
    """Compressed streams. What compression costs is the CPU above that of a plain stream."""
    rows: list[list[Cell]] = []
    targets: list[Target] = []
    variants: list[tuple[type[Recorder], str]] = [
        (Tracetap, ""),
        (Tracetap, "deflate"),
        (Tracetap, "zstd"),
        (Perfetto, ""),
        (Perfetto, "deflate"),
    ]
    for workload in WORKLOADS:
        trials = {
            f"{recorder.name} {codec}".strip(): Trial(
                recorder, Setup(workload.events, compression=codec), bench.under(workload)
            )
            for recorder, codec in variants
        }
        results = bench.measure(trials)
        for label, trial in trials.items():
            row = figures(results.get(label), "event_bytes", "peak_mib", "gaps", "event_ns")
            if label in results and trial.setup.compression:
                row.append(results[label].event_ns - results[trial.recorder.name].event_ns)
            rows.append([workload.name, label, *row])
        for codec in ("deflate", "zstd"):
            labels = {"tracetap": f"tracetap {codec}", "Perfetto": "Perfetto deflate"}
            pair = {
                name: replace(
                    results[label], event_ns=results[label].event_ns - results[name].event_ns
                )
                for name, label in labels.items()
                if label in results
            }
            targets.append(Target(f"{codec} ns per event, {workload.name}", pair, "event_ns", 1))
    heads = ("Bytes/event", "Peak MiB", "Gaps", "ns/event", "Of that, compression")
    print_table(("Workload", "Recorder", *heads), rows)
    print_targets(targets)


def tenfold(bench: Bench) -> None:
    """tracetap at ten times the events."""
    rows: list[list[Cell]] = []
    for workload in WORKLOADS:
        setup = Setup(workload.events)
        trials = {f"{n}x": Trial(Tracetap, setup, bench.under(workload, n)) for n in (1, 10)}
        for label, result in bench.measure(trials).items():
            row = figures(result, "events", "event_ns", "peak_mib", "gaps")
            rows.append([workload.name, label, *row, 1e3 / result.event_ns])
    heads = ("Events", "ns/event", "Peak MiB", "Gaps", "M events per CPU second")
    print_table(("Workload", "Work", *heads), rows)


def draining(bench: Bench) -> None:
    """Taking pages from the kernel and dropping them, without the cost of setting up."""
    rows: list[list[Cell]] = []
    for method in (ReadAlone, SpliceAlone, MmapAlone):
        row: list[Cell] = [method.name]
        try:
            for workload in WORKLOADS:
                results = bench.compare(Setup(workload.events), bench.under(workload), [method])
                row.append(results[method.name].event_ns)
        except BenchError as error:
            row.append(f"{MISSING}: {error}")
        rows.append(row)
    print_table(("Method", *(f"{workload.name} ns/event" for workload in WORKLOADS)), rows)


def decoding(bench: Bench) -> None:
    """Decoding alone, on generated pages."""
    if subprocess.run([bench.build / "tests/bench/decode"], check=False).returncode:
        raise BenchError("the decode benchmark failed")


SECTIONS: dict[str, Callable[[Bench], None]] = {
    section.__name__: section
    for section in (cost, size, start, quiet, lazy, loss, compression, tenfold, draining, decoding)
}
