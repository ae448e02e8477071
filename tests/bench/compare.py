#!/usr/bin/env python3
"""Measures tracetap beside Perfetto, perf and a read-and-discard floor, and prints Markdown.

Needs root and `make benchmarks`. Peers come from PATH. Perfetto records in top-level ftrace, so it
is left out while that is in use, and what it changes there is put back.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from comparison.bench import Bench, describe_machine
from comparison.process import BenchError
from comparison.sections import SECTIONS
from comparison.top_level import TRACEFS

IN_NAMESPACE = "TRACETAP_BENCH_IN_NAMESPACE"


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:12} {run.__doc__}" for name, run in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"sections:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument("--runs", type=int, default=3, help="runs for each median (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the work (default: 1)")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"no section '{name}'; choose from {', '.join(SECTIONS)}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above 0")
    return arguments


def enter_mount_namespace() -> None:
    if not os.environ.pop(IN_NAMESPACE, None):
        os.environ[IN_NAMESPACE] = "1"
        os.execvp("unshare", ["unshare", "--mount", sys.executable, *sys.argv])
    if not (TRACEFS / "events").exists():
        subprocess.run(["mount", "-t", "tracefs", "tracefs", TRACEFS], check=True)


def main() -> int:
    arguments = parse_arguments()
    if os.geteuid() != 0:
        sys.exit("compare.py: recording needs root; run `sudo make bench`")
    if not shutil.which(arguments.build / "tests/bench/drain"):
        sys.exit("compare.py: run `make benchmarks` first")
    enter_mount_namespace()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    status = 0
    with tempfile.TemporaryDirectory(prefix="tracetap-bench-") as directory:
        bench = Bench(arguments.build.resolve(), Path(directory), arguments.runs, arguments.scale)
        print(describe_machine(bench))
        for name in arguments.sections or SECTIONS:
            print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n", flush=True)
            try:
                SECTIONS[name](bench)
            except BenchError as error:
                print(f"Not measured: {error}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
