#!/usr/bin/env python3
"""Times `tracetap convert` and `report` against `trace-cmd report`, on generated scheduling events.

Run it from the top of the checkout. Exits 1 if convert is the slower, or if its memory grows.
"""

import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = sys.argv[1] if len(sys.argv) > 1 else "build/tracetap"
PAGE_SIZE = 4096
SWITCHES_PER_PAGE = 60
SWITCH_ID = 301
MOST_GROWTH_KIB = 2048


def fields(*rows: tuple[str, int, int]) -> str:
    return "".join(
        f"\tfield:{name};\toffset:{offset};\tsize:{size};\tsigned:0;\n"
        for name, offset, size in rows
    )


HEADER_PAGE = fields(
    (" u64 timestamp", 0, 8),
    (" local_t commit", 8, 8),
    (" int overwrite", 8, 1),
    (" char data", 16, PAGE_SIZE - 16),
)
SWITCH_FORMAT = (
    f"name: sched_switch\nID: {SWITCH_ID}\nformat:\n"
    + fields(
        ("unsigned short common_type", 0, 2),
        ("unsigned char common_flags", 2, 1),
        ("unsigned char common_preempt_count", 3, 1),
        ("int common_pid", 4, 4),
    )
    + "\n"
    + fields(
        ("char prev_comm[16]", 8, 16),
        ("pid_t prev_pid", 24, 4),
        ("int prev_prio", 28, 4),
        ("long prev_state", 32, 8),
        ("char next_comm[16]", 40, 16),
        ("pid_t next_pid", 56, 4),
        ("int next_prio", 60, 4),
    )
    + '\nprint fmt: "%d ==> %d", REC->prev_pid, REC->next_pid\n'
)


def sized(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def switch(prev: int, following: int) -> bytes:
    header = struct.pack("<IHHi", 1000 << 5 | 16, SWITCH_ID, 0, prev)
    return header + struct.pack(
        "<16siiq16sii", b"work", prev, 120, 1, b"work", following, 120
    )


def write_file(path: Path, events: int) -> None:
    records = (switch(100, 101) + switch(101, 100)) * (SWITCHES_PER_PAGE // 2)
    pages = events // SWITCHES_PER_PAGE
    head = b"\x17\x08Dtracing6\0\0\x08" + struct.pack("<I", PAGE_SIZE)
    head += b"header_page\0" + sized(HEADER_PAGE) + b"header_event\0" + sized("")
    head += (
        struct.pack("<II", 0, 1)
        + b"sched\0"
        + struct.pack("<I", 1)
        + sized(SWITCH_FORMAT)
    )
    head += (
        struct.pack("<II", 0, 0) + sized("100 work\n101 work\n") + struct.pack("<I", 1)
    )
    head += b"flyrecord\0" + struct.pack("<QQ", PAGE_SIZE, pages * PAGE_SIZE)
    with path.open("wb") as file:
        file.write(head.ljust(PAGE_SIZE, b"\0"))
        for page in range(pages):
            time = 10**9 + page * SWITCHES_PER_PAGE * 1000
            file.write(struct.pack("<QQ", time, len(records)) + records)


def measure(events: int, *command: str) -> tuple[float, int]:
    """Returns the CPU seconds and the peak memory in KiB."""
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    seconds = usage.ru_utime + usage.ru_stime
    name = f"{Path(command[0]).name} {command[1]}"
    print(
        f"{events:>9,} events  {name:<17} {seconds:6.2f} s  {usage.ru_maxrss / 1024:6.1f} MiB"
    )
    return seconds, usage.ru_maxrss


def main() -> int:
    results = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "trace.dat")
        for events in (600_000, 3_000_000):
            write_file(path, events)
            ours = measure(
                events, PROGRAM, "convert", "-o", f"{directory}/out", str(path)
            )
            measure(events, PROGRAM, "report", str(path))
            results.append((ours, measure(events, "trace-cmd", "report", str(path))))
    is_faster = all(ours[0] < theirs[0] for ours, theirs in results)
    is_flat = results[1][0][1] < results[0][0][1] + MOST_GROWTH_KIB
    return 0 if is_faster and is_flat else 1


if __name__ == "__main__":
    sys.exit(main())
