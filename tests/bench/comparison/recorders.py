"""Starting and stopping each recorder."""

import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from comparison import top_level
from comparison.process import Process, wait_until
from comparison.traces import Counts, count_trace
from comparison.workloads import TUNED_BUFFER_KB, Setup


class Recorder(ABC):
    """One recording. `cleanup` stops its processes, the last one first."""

    name: str

    def __init__(self, build: Path, directory: Path, cleanup: ExitStack) -> None:
        self.build = build
        self.directory = directory
        self.cleanup = cleanup
        self.trace = directory / "trace"
        self.processes: list[Process] = []
        self.env = dict(os.environ)
        for kind in ("PRODUCER", "CONSUMER"):
            self.env[f"PERFETTO_{kind}_SOCK_NAME"] = str(directory / kind)

    @classmethod
    def why_missing(cls) -> str:
        return ""

    def prepare(self, setup: Setup) -> None:
        """What is no part of starting up."""
        (self.directory / "config").write_text(setup.config())

    @abstractmethod
    def start(self, setup: Setup, pipe: int | None) -> None:
        """Returns once events are being recorded, into `pipe` or else the file `trace`."""

    def count(self) -> Counts:
        return count_trace(self.trace)

    def spawn(
        self, *command: str | Path, fds: tuple[int, ...] = (), out: int | None = None
    ) -> Process:
        self.processes.append(Process(command, self.directory, fds, out, self.env))
        self.cleanup.callback(self.processes[-1].stop)
        return self.processes[-1]

    def spawn_until_ready(self, *command: str | Path, out: int | None = None) -> None:
        """The word NOTIFY_FD in the command is replaced."""
        ready, notify = os.pipe()
        self.cleanup.callback(os.close, ready)
        words = [str(notify) if word == "NOTIFY_FD" else word for word in command]
        process = self.spawn(*words, fds=(notify,), out=out)
        os.close(notify)
        process.await_reply(ready, b"\0")

    def record(self, *command: str | Path, pipe: int | None) -> None:
        config = ("--txt", "-c", str(self.directory / "config"))
        output = ("-o", str(self.trace) if pipe is None else "-")
        self.spawn_until_ready(*command, *config, *output, "--notify-fd", "NOTIFY_FD", out=pipe)


class Tracetap(Recorder):
    name = "tracetap"

    def start(self, setup: Setup, pipe: int | None) -> None:
        flags = ("--compress", "zstd") if setup.compression == "zstd" else ()
        self.record(self.build / "tracetap", *flags, pipe=pipe)


class LazyTracetap(Recorder):
    name = "tracetap --lazy"

    def start(self, setup: Setup, pipe: int | None) -> None:
        self.record(self.build / "tracetap", "--lazy", pipe=pipe)


class Perfetto(Recorder):
    name = "Perfetto"

    @classmethod
    def why_missing(cls) -> str:
        if not all(map(shutil.which, ("perfetto", "traced", "traced_probes"))):
            return "perfetto, traced and traced_probes are not all on PATH"
        return "top-level ftrace is in use" if top_level.is_in_use() else ""

    def prepare(self, setup: Setup) -> None:
        super().prepare(setup)
        self.cleanup.enter_context(top_level.restored())

    def start(self, setup: Setup, pipe: int | None) -> None:
        # A client that finds no socket waits 100 ms before it tries again.
        self.spawn("traced")
        sockets = [self.directory / "PRODUCER", self.directory / "CONSUMER"]
        wait_until(lambda: all(path.exists() for path in sockets), "traced's sockets")
        self.spawn("traced_probes")
        self.record("perfetto", pipe=pipe)
        # It reports a start at once if traced_probes has not registered yet.
        switches = [*(f"events/{event}/enable" for event in setup.events), "tracing_on"]
        wait_until(lambda: all(top_level.read(name) == "1" for name in switches), "traced_probes")


class Perf(Recorder):
    name = "perf record"

    @classmethod
    def why_missing(cls) -> str:
        return "" if shutil.which("perf") else "perf is not on PATH"

    def start(self, setup: Setup, pipe: int | None) -> None:
        (commands, command), (reply, replies) = os.pipe(), os.pipe()
        for fd in (command, reply):
            self.cleanup.callback(os.close, fd)
        process = self.spawn(
            *("perf", "record", "-a", "-e", ",".join(setup.events).replace("/", ":")),
            *("-m", "8M", "--no-buildid"),
            *("-D", "-1", "--control", f"fd:{commands},{replies}", "-o", self.trace),
            fds=(commands, replies),
        )
        os.write(command, b"enable\n")
        os.close(commands)
        os.close(replies)
        process.await_reply(reply, b"ack")

    def count(self) -> Counts:
        report = ["perf", "report", "--stats", "-i", str(self.trace)]
        text = subprocess.run(report, capture_output=True, text=True, check=False).stdout
        samples = re.search(r"\sSAMPLE events:\s*(\d+)", text)
        gaps = re.search(r"\sLOST events:\s*(\d+)", text)
        return Counts(int(samples[1]) if samples else 0, gaps=int(gaps[1]) if gaps else 0)


class Floor(Recorder):
    name = "floor"
    method = "read"
    clock = "boot"

    def start(self, setup: Setup, pipe: int | None) -> None:
        program = self.build / "tests/bench/drain"
        buffer_kb = str(TUNED_BUFFER_KB if setup.is_tuned else 0)
        self.spawn_until_ready(
            program, self.method, "NOTIFY_FD", self.clock, buffer_kb, *setup.events
        )

    def count(self) -> Counts:
        return Counts(int(self.processes[0].log.read_text().split()[0]))


class LocalFloor(Floor):
    """Does not wait for the kernel to set the clock."""

    name = "floor, local clock"
    clock = "local"


class ReadAlone(Floor):
    """Leaves setting up and freeing the kernel's buffers out of the CPU time."""

    name = "read"

    def count(self) -> Counts:
        self.processes[0].cpu_s = int(self.processes[0].log.read_text().split()[1]) / 1e9
        return super().count()


class SpliceAlone(ReadAlone):
    name = method = "splice"


class MmapAlone(ReadAlone):
    name = method = "mmap"
