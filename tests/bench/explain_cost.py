"""What recording with --explain costs a build and the pipe benchmark.

Run it as root from the top of the checkout, on a machine that is otherwise idle. Each workload is
timed from inside the recording, so that the recorder's start and end are left out.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TRACETAP = "build/tracetap"
ROUNDS = 7
PIPE_LOOPS = 100_000
TIMED = """
import subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[2:], check=True, stdout=subprocess.DEVNULL)
print(time.monotonic() - start, file=open(sys.argv[1], "w"))
"""


def seconds(command: list[str], flags: list[str] | None, scratch: Path) -> float:
    result = scratch / "seconds"
    timed = [sys.executable, "-c", TIMED, str(result), *command]
    if flags is not None:
        timed = [TRACETAP, "-q", *flags, "-o", str(scratch / "t.pftrace"), "--", *timed]
    environment = {**os.environ, "CCACHE_DISABLE": "1"}
    subprocess.run(timed, check=True, stdout=subprocess.DEVNULL, env=environment)
    return float(result.read_text())


def compare(name: str, command: list[str], modes: list[list[str]], scratch: Path) -> None:
    bare: list[float] = []
    recorded: list[list[float]] = [[] for _ in modes]
    for _ in range(ROUNDS):
        bare.append(seconds(command, None, scratch))
        for times, flags in zip(recorded, modes, strict=True):
            times.append(seconds(command, flags, scratch))
    for times, flags in zip(recorded, modes, strict=True):
        ratios = sorted(ours / theirs - 1 for ours, theirs in zip(times, bare, strict=True))
        print(
            f"| {name} | {' '.join(flags) or 'default events'} | {statistics.median(bare):.3f} "
            f"| {statistics.median(times):.3f} | {statistics.median(ratios):+.1%} "
            f"| {ratios[0]:+.1%} to {ratios[-1]:+.1%} |",
            flush=True,
        )


def main() -> None:
    print("| Workload | Recording | s without | s with | Slower by | Range |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir="build") as folder:
        scratch = Path(folder)
        sources = sorted(Path("report").glob("*/*.c"))
        objects = [str(scratch / source.with_suffix(".o")) for source in sources]
        make = ["make", "-s", "-j2", f"BUILD={scratch}", *objects]
        subprocess.run(make, check=True)
        rebuild = ["sh", "-c", 'rm -r "$0"/report && exec "$@"', folder, *make]
        compare(f"make -j2 of {len(objects)} files", rebuild, [["--explain"]], scratch)
        if shutil.which("perf"):
            pipe = ["taskset", "-c", "0", "perf", "bench", "sched", "pipe", "-l", str(PIPE_LOOPS)]
            compare(f"{PIPE_LOOPS:,} pipe round trips", pipe, [[], ["--explain"]], scratch)
        else:
            print("The pipe benchmark is skipped: perf is not installed.")


if __name__ == "__main__":
    main()
