"""Counts the events in a trace, with no help from the program that wrote it."""

import ctypes
import mmap
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FTRACE_EVENTS, FTRACE_STATS, DEFLATED, ZSTD = 1, 34, 50, 133
EVENT_TAG, LOST_EVENTS, COMPACT_SCHED = 0x12, 3, 4
TIMESTAMP_COLUMNS = (1, 7)
PHASE, END_OF_TRACE, CPU_STATS = 1, 2, 2
LOSS_COUNTERS = (3, 4, 8)  # overrun, commit_overrun, dropped_events
PREVIOUS_PACKET_DROPPED, SEQUENCE_ID = 42, 10
CONTINUATION_BYTES = bytes(range(0x80, 0x100))
MAX_EXPANDED = 64 << 20

Data = bytes | mmap.mmap


@dataclass
class Counts:
    events: int = 0
    lost: int = 0  # overwritten or dropped in the kernel
    gaps: int = 0  # places where the trace says that something is missing


def varint(data: Data, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, at


def field_at(data: Data, at: int) -> tuple[int, int, bytes, int]:
    """The number, the value if it is a varint, the bytes if it is not, and the next position."""
    tag, at = varint(data, at)
    if tag & 7 == 0:
        value, at = varint(data, at)
        return tag >> 3, value, b"", at
    size, at = varint(data, at) if tag & 7 == 2 else (8 if tag & 7 == 1 else 4, at)
    return tag >> 3, 0, data[at : at + size], at + size


def fields(data: Data) -> Iterator[tuple[int, int, bytes]]:
    at = 0
    while at < len(data):
        number, value, body, at = field_at(data, at)
        yield number, value, body


def expand_zstd(frame: bytes) -> bytes:
    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    decompress.restype = ctypes.c_ssize_t
    out = mmap.mmap(-1, MAX_EXPANDED)
    size = decompress(
        (ctypes.c_char * MAX_EXPANDED).from_buffer(out),
        ctypes.c_size_t(MAX_EXPANDED),
        frame,
        ctypes.c_size_t(len(frame)),
    )
    if size < 0:
        raise ValueError("damaged zstd frame")
    return out[:size]


def count_bundle(bundle: bytes, counts: Counts) -> None:
    at, end, events = 0, len(bundle), 0
    while at < end:
        if bundle[at] == EVENT_TAG and bundle[at + 1] < 0x80:  # nearly all of a large trace
            at += bundle[at + 1] + 2
            events += 1
            continue
        number, value, body, at = field_at(bundle, at)
        if number == EVENT_TAG >> 3:
            events += 1
        elif number == LOST_EVENTS:
            counts.gaps += value
        elif number == COMPACT_SCHED:
            for column, _, varints in fields(body):
                if column in TIMESTAMP_COLUMNS:
                    events += len(varints.translate(None, CONTINUATION_BYTES))
    counts.events += events


def count_losses(stats: bytes, counts: Counts) -> None:
    if (PHASE, END_OF_TRACE, b"") in fields(stats):
        cpus = [body for number, _, body in fields(stats) if number == CPU_STATS]
        counts.lost = sum(n for cpu in cpus for key, n, _ in fields(cpu) if key in LOSS_COUNTERS)


def count_packets(data: Data, counts: Counts, sequences: set[int]) -> None:
    for _, _, packet in fields(data):
        values = {}
        for number, value, body in fields(packet):
            values[number] = value
            if number == FTRACE_EVENTS:
                count_bundle(body, counts)
            elif number == FTRACE_STATS:
                count_losses(body, counts)
            elif number in (DEFLATED, ZSTD):
                packets = zlib.decompress(body) if number == DEFLATED else expand_zstd(body)
                count_packets(packets, counts, sequences)
        # Perfetto sets the flag on the first packet of every sequence.
        sequence = values.get(SEQUENCE_ID, 0)
        counts.gaps += bool(values.get(PREVIOUS_PACKET_DROPPED)) and sequence in sequences
        sequences.add(sequence)


def count_trace(path: Path) -> Counts:
    counts = Counts()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        count_packets(data, counts, set())
    return counts
