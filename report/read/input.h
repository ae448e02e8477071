/* Cuts a file or a pipe into packets, and expands the compressed ones. */
#pragma once

#include "report/diagnostics.h"

#define NOT_IN_FILE UINT64_MAX

/*
 * `offset` is where pread finds the packet again, or NOT_IN_FILE. Returns whether the packet holds
 * anything that traces are known to hold.
 */
typedef bool (*packet_handler)(void *context, struct span packet, uint64_t offset);

struct input_totals {
	uint64_t file_bytes;
	uint64_t damaged_packets;
	bool is_truncated;
};

/* Hands on each whole packet, up to the end or to damage. A file that is no trace is refused. */
struct input_totals input_read_packets(int fd, packet_handler handle, void *context,
				       struct diagnostics *diagnostics);
