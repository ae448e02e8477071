"""Top-level ftrace, which Perfetto takes over and does not put back."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TRACEFS = Path("/sys/kernel/tracing")
SETTINGS = ("trace_clock", "buffer_size_kb", "buffer_percent", "tracing_cpumask", "tracing_on")


def read(name: str) -> str:
    return (TRACEFS / name).read_text().strip()


def is_in_use() -> bool:
    return read("current_tracer") != "nop" or read("set_event") != ""


def settings() -> dict[str, str]:
    options = [f"options/{path.name}" for path in (TRACEFS / "options").iterdir()]
    values = {}
    for name in (*options, *SETTINGS):
        if (TRACEFS / name).exists():
            text = read(name)
            # "local [global] boot", and "7 (expanded: 1408)" for a buffer that was never used
            chosen = re.search(r"\[(\S+)\]|expanded: (\d+)", text)
            values[name] = chosen[1] or chosen[2] if chosen else text
    return values


@contextmanager
def restored() -> Iterator[None]:
    before = settings()
    try:
        yield
    finally:
        (TRACEFS / "set_event").write_text("")
        after = settings()
        for name, value in before.items():
            if after.get(name) != value:
                (TRACEFS / name).write_text(value)
