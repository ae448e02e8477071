"""What runs while a recorder records, and the config that it records with."""

import shutil
import subprocess
import time
from dataclasses import dataclass

from comparison.process import BenchError

SCHED_EVENTS = ("sched/sched_switch", "sched/sched_waking")
SYSCALL_EVENTS = ("raw_syscalls/sys_enter", "raw_syscalls/sys_exit")
TUNED_BUFFER_KB = 8192


@dataclass(frozen=True)
class Workload:
    name: str
    events: tuple[str, ...]
    command: str  # {} stands for the number of loops
    loops: int

    def run(self, scale: float) -> float:
        """Returns the seconds that it took."""
        command = self.command.format(max(1, round(self.loops * scale))).split()
        begun = time.monotonic()
        try:
            subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise BenchError(f"the {self.name} workload needs `{' '.join(command)}`") from error
        return time.monotonic() - begun


SCHED = Workload("sched", SCHED_EVENTS, "taskset -c 0 perf bench sched pipe -l {}", 400_000)
SYSCALLS = Workload(
    "syscalls", SYSCALL_EVENTS, "dd if=/dev/zero of=/dev/null bs=1 count={}", 600_000
)
# perf's messaging benchmark is hackbench under another name.
HACKBENCH = Workload(
    "hackbench",
    SCHED_EVENTS + SYSCALL_EVENTS,
    "hackbench -l {}" if shutil.which("hackbench") else "perf bench sched messaging -l {}",
    200,
)


@dataclass(frozen=True)
class Setup:
    events: tuple[str, ...]
    is_tuned: bool = True  # else the kernel buffer and the draining are the recorder's defaults
    buffer_mib: int = 64
    write_period_ms: int = 250  # 0: the trace is written at the end
    compression: str = ""  # deflate or zstd
    stall_s: float = 0  # the output is a pipe that is not read for this long

    def config(self) -> str:
        ftrace = " ".join(f'ftrace_events: "{event}"' for event in self.events)
        if self.is_tuned:
            ftrace += f" buffer_size_kb: {TUNED_BUFFER_KB} drain_period_ms: 50"
        lines = [
            f"buffers {{ size_kb: {self.buffer_mib * 1024} }}",
            f'data_sources {{ config {{ name: "linux.ftrace" ftrace_config {{ {ftrace} }} }} }}',
            'data_sources { config { name: "linux.process_stats" } }',
        ]
        if self.write_period_ms:
            lines.append(f"write_into_file: true file_write_period_ms: {self.write_period_ms}")
        if self.compression == "deflate":
            lines.append("compression_type: COMPRESSION_TYPE_DEFLATE")
        return "\n".join(lines)
