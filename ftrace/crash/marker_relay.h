/*
 * Before Linux 6.16 a marker reaches the top level alone, and no trigger can pass its text on. So
 * the recorder wraps each one that it reads, with its time and CPU, in a raw marker of the
 * persistent instance.
 */
#pragma once

#include "kernel/raw_page.h"
#include "kernel/tracefs/page_reader.h"

#define RELAY_RECORD "ftrace/raw_data"

/* Stands before the sink of the top level's pages. */
struct marker_relay {
	struct page_sink pages;
	struct page_sink *next;
	struct page_walker *walker;
	int fd; /* the instance's trace_marker_raw; negative: nothing is relayed */
	unsigned marker_id, cpu;
};

struct page_sink *marker_relay_before(struct marker_relay *relay, struct page_sink *next);

struct relayed_marker {
	uint32_t cpu;
	uint64_t time_ns;
	struct span record;
};

/* False unless the record of RELAY_RECORD holds one. */
bool relayed_marker_unwrap(struct span raw_record, struct relayed_marker *marker);
/* Makes a page of `layout` that holds just that marker. */
void relayed_marker_to_page(const struct relayed_marker *marker, const struct page_layout *layout,
			    uint8_t *page);
