"""Runs recorders in turn, and takes the medians of what they cost."""

import os
import platform
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

from comparison.recorders import Perf, Perfetto, Recorder, Tracetap
from comparison.workloads import Setup, Workload

# Runs while events are live, and returns one figure of its own.
Activity = Callable[[Recorder], float]
# A launch would otherwise wait for the RCU grace periods of the run before it.
SETTLE_S = 0.2
# That run ended on a timer tick, so a fixed pause would put every launch at one point of the tick.
LONGEST_TICK_S = 0.01


@dataclass(frozen=True)
class Trial:
    recorder: type[Recorder]
    setup: Setup
    activity: Activity


@dataclass(frozen=True)
class Result:
    events: float
    event_ns: float
    event_bytes: float
    cpu_ms: float
    peak_mib: float
    ready_ms: float
    activity: float
    lost: float  # these two are the worst of the runs, not the median
    gaps: float


def copy_after_stall(pipe: int, path: Path, stall_s: float) -> None:
    with os.fdopen(pipe, "rb") as source, path.open("wb") as file:
        time.sleep(stall_s)
        shutil.copyfileobj(source, file)


def start_recording(recorder: Recorder, setup: Setup) -> None:
    if not setup.stall_s:
        recorder.start(setup, None)
        return
    out, pipe = os.pipe()
    reader = threading.Thread(target=copy_after_stall, args=(out, recorder.trace, setup.stall_s))
    reader.start()
    recorder.cleanup.callback(reader.join)
    try:
        recorder.start(setup, pipe)
    finally:
        os.close(pipe)


def record(build: Path, directory: Path, trial: Trial) -> Result:
    with ExitStack() as cleanup:
        recorder = trial.recorder(build, directory, cleanup)
        recorder.prepare(trial.setup)
        time.sleep(SETTLE_S + random.uniform(0, LONGEST_TICK_S))
        begun = time.monotonic()
        start_recording(recorder, trial.setup)
        ready_s = time.monotonic() - begun
        figure = trial.activity(recorder)
        if status := recorder.processes[-1].stop():
            raise recorder.processes[-1].failure(f"ended with status {status}")
    counts = recorder.count()
    cpu_s = sum(process.cpu_s for process in recorder.processes)
    size = recorder.trace.stat().st_size if recorder.trace.exists() else 0
    return Result(
        events=counts.events,
        event_ns=cpu_s * 1e9 / max(counts.events, 1),
        event_bytes=size / max(counts.events, 1),
        cpu_ms=cpu_s * 1e3,
        peak_mib=sum(process.peak_kib for process in recorder.processes) / 1024,
        ready_ms=ready_s * 1e3,
        activity=figure,
        lost=counts.lost,
        gaps=counts.gaps,
    )


def summarise(results: Sequence[Result]) -> Result:
    *columns, lost, gaps = zip(*map(astuple, results), strict=True)
    return Result(*[*map(statistics.median, columns), max(lost), max(gaps)])


@dataclass(frozen=True)
class Bench:
    build: Path
    directory: Path
    runs: int
    scale: float

    def under(self, workload: Workload, times: int = 1) -> Activity:
        return lambda _: workload.run(self.scale * times)

    def measure(self, trials: Mapping[str, Trial]) -> dict[str, Result]:
        """Alternates, so that a change in the machine's mood hits all alike. Skips missing peers."""
        results: dict[str, list[Result]] = {
            label: [] for label, trial in trials.items() if not trial.recorder.why_missing()
        }
        for _ in range(self.runs):
            for label, runs in results.items():
                with tempfile.TemporaryDirectory(dir=self.directory) as directory:
                    runs.append(record(self.build, Path(directory), trials[label]))
        return {label: summarise(runs) for label, runs in results.items()}

    def together(self, setup: Setup, peer_setup: Setup, activity: Activity) -> dict[str, Result]:
        """tracetap records inside a recording of Perfetto's, so that both get the same events."""
        ours: list[Result] = []

        def record_inside(outer: Recorder) -> float:
            inner = outer.directory / Tracetap.name
            inner.mkdir()
            ours.append(record(self.build, inner, Trial(Tracetap, setup, activity)))
            return 0

        if Perfetto.why_missing():
            return self.compare(setup, activity)
        theirs = self.measure({Perfetto.name: Trial(Perfetto, peer_setup, record_inside)})
        return {Tracetap.name: summarise(ours), **theirs}

    def compare(
        self,
        setup: Setup,
        activity: Activity,
        recorders: Sequence[type[Recorder]] = (Tracetap, Perfetto),
    ) -> dict[str, Result]:
        return self.measure({each.name: Trial(each, setup, activity) for each in recorders})


def describe_machine(bench: Bench) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    lines = [
        f"Linux {platform.release()} on {os.cpu_count()} CPUs, {model[1] if model else platform.machine()}.",
        f"Medians of {bench.runs} alternating runs. CPU is user and system time, start-up included.",
    ]
    for peer, program in ((Perfetto, "perfetto"), (Perf, "perf")):
        if reason := peer.why_missing():
            lines.append(f"{peer.name} is missing: {reason}.")
        else:
            version = subprocess.run([program, "--version"], capture_output=True, check=False)
            lines.append(f"{version.stdout.decode().strip()}.")
    return "\n".join(lines)
