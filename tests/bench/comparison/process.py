"""Child processes, and what they cost."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

TIMEOUT_S = 120


class BenchError(Exception):
    """A measurement could not be made."""


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(0.0005)


def status_number(path: Path, key: str) -> int:
    """A line of a status file in /proc; 0 once the task is gone."""
    try:
        found = re.search(rf"^{key}:\s*(\d+)", path.read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


class Process:
    def __init__(
        self,
        command: Sequence[str | Path],
        directory: Path,
        pass_fds: Sequence[int] = (),
        stdout: int | None = None,
        env: dict[str, str] | None = None,
    ) -> None:
        self.name = Path(command[0]).name
        self.log = directory / f"{self.name}.log"
        self.cpu_s = 0.0
        self.peak_kib = 0
        with self.log.open("wb") as log:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log if stdout is None else stdout,
                stderr=log,
                pass_fds=pass_fds,
                env=env,
                start_new_session=True,
            )
        self.pid = self._child.pid
        self._proc = Path(f"/proc/{self.pid}")

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.name} {what}: {self.log.read_text(errors='replace').strip()}")

    def await_reply(self, fd: int, expected: bytes) -> None:
        if not select.select([fd], [], [], TIMEOUT_S)[0] or not os.read(fd, 16).startswith(
            expected
        ):
            raise self.failure("did not start")

    def wakeups(self) -> int:
        tasks = self._proc.glob("task/*/status")
        return sum(status_number(task, "voluntary_ctxt_switches") for task in tasks)

    def cpu_ms_so_far(self) -> float:
        tasks = self._proc.glob("task/*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e6

    def _has_ended(self) -> bool:
        # ru_maxrss would count the memory of this script, which the child had before its exec.
        self.peak_kib = max(self.peak_kib, status_number(self._proc / "status", "VmHWM"))
        pid, status, usage = os.wait4(self.pid, os.WNOHANG)
        if pid:
            self._child.returncode = os.waitstatus_to_exitcode(status)
            self.cpu_s = usage.ru_utime + usage.ru_stime
        return pid != 0

    def stop(self) -> int:
        """Returns the exit status, with 0 for a program that just died of the signal."""
        if self._child.returncode is None and not self._has_ended():
            os.kill(self.pid, signal.SIGTERM)
            try:
                wait_until(self._has_ended, f"{self.name} to stop")
            finally:
                self._child.kill()
        return 0 if self._child.returncode == -signal.SIGTERM else self._child.returncode
