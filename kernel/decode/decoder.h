/*
 * Turns ring buffer pages into FtraceEventBundle packets. It works on plain bytes and never touches
 * tracefs. Each event's format is compiled once into copy steps.
 */
#pragma once

#include "kernel/kallsyms.h"
#include "protos/source_config.pb-c.h"
#include "trace/seen.h"
#include "trace/writer.h"

struct decoder;

struct decoder_options {
	struct span header_page; /* the text of the instance's events/header_page */
	bool compact_sched;
	bool dense_generic_events;
	bool symbolize; /* else symbol fields hold an index that names nothing */
	const FtraceConfig__PrintFilter *print_filter; /* may be NULL; must outlive the decoder */
	bool report_task_changes;
	bool report_inodes;
	bool blocked_stacks; /* see sched_stacks.h */
	/* Optional. Called once for each id that a record has and no event; it may add the event.
	 */
	void (*find_format)(void *context, struct decoder *decoder, unsigned id);
	/* Optional. Called now and then for a string that is unknown; it may set them anew. */
	void (*renew_strings)(void *context, struct decoder *decoder);
	/* Optional. The process that a marker's `pid` means, where that is not its writer's `tid`.
	 */
	int32_t (*host_pid_of)(void *context, struct decoder *decoder, int32_t tid, int32_t pid);
	void *context;
};

enum record_role {
	EVENT_RECORDED,
	EVENT_OBSERVED,	    /* feeds `seen` and is not written */
	EVENT_KPROBE_BEGIN, /* these three become a kprobe_event called `probe` */
	EVENT_KPROBE_END,
	EVENT_KPROBE_INSTANT,
};

struct event_spec {
	/* These pick the typed form, and need not be those of the tracefs directory. */
	const char *group, *name;
	struct span format; /* the text of its format file */
	enum record_role role;
	const char *probe;
};

enum awaited_stack {
	AWAITS_NO_STACK,
	AWAITS_BLOCKED_STACK,
	AWAITS_WAKING_STACK,
};

/* What the decoder knows of one CPU's stream. All zero but for `cpu` at first. */
struct decoder_cpu {
	uint32_t cpu;
	bool follows_loss;	/* the next bundle gets lost_events; the caller may set it too */
	uint64_t last_event_ns; /* of the last event that a buffer accepted */
	uint64_t records;	/* met in pages, whatever became of them */
	uint64_t events_written;
	uint64_t events_refused; /* decoded, but the buffer was full */
	uint64_t pages_after_loss;
	uint64_t pages_damaged;

	/* A switch from another thread than the last one switched to shows that some are missing.
	 */
	int32_t running_tid;
	enum awaited_stack awaited_stack; /* that of the last scheduling event, until it has come */
	int32_t awaited_tid;
	bool has_switched, switch_follows_loss;
};

struct decoder_stats {
	uint64_t records_unknown; /* of an id that was not added */
	uint64_t records_short;
	uint64_t fields_damaged;   /* left out of their event, at run time */
	uint64_t fields_odd;	   /* left out when a format was compiled */
	uint64_t mentions_dropped; /* left out of `seen`: a batch was full, or memory was */
	uint64_t switch_gaps;	   /* other than after lost events */
	uint64_t sched_stacks;
	bool threads_blocked;
	uint32_t symbols_parsed;
	bool symbols_hidden; /* an event needed a name, and kallsyms showed no addresses */
};

struct decoder *decoder_new(const struct decoder_options *options, struct sequence *sequence,
			    struct error *err);
void decoder_free(struct decoder *decoder); /* NULL is fine */
size_t decoder_page_size(const struct decoder *decoder);

/* Nothing of `spec` is kept. EINVAL: the format is unusable, and the other events still work. */
int decoder_add_event(struct decoder *decoder, const struct event_spec *spec, struct error *err);
/* Whether the events added so far use these. Both are dear to get, and optional. */
bool decoder_needs_symbols(const struct decoder *decoder);
bool decoder_needs_strings(const struct decoder *decoder);
void decoder_set_symbols(struct decoder *decoder, struct kallsyms *symbols); /* takes them over */
/* The text of tracefs's printk_formats, which is copied. */
int decoder_set_strings(struct decoder *decoder, struct span printk_formats, struct error *err);
/* Before the first page. Only find_format may add events after it. */
int decoder_ready(struct decoder *decoder, struct error *err);
/* For a trace clock other than boot: which it is, and a reading of both at one moment. */
void decoder_set_clock(struct decoder *decoder, FtraceClock clock, int64_t ftrace_ns,
		       int64_t boot_ns);

/* Added to the time of every later event. */
void decoder_set_time_offset(struct decoder *decoder, int64_t offset_ns);

/* What a page turned out to hold. */
struct page_summary {
	size_t used;		/* bytes of records */
	uint64_t last_event_ns; /* in the trace clock; 0 if it had none */
};

/*
 * One CPU's pages go between begin and end, and nothing else may use the writer meanwhile. A page
 * is decoder_page_size bytes, followed by DECODER_PAGE_SLACK readable ones.
 */
#define DECODER_PAGE_SLACK 64
void decoder_begin(struct decoder *decoder, struct decoder_cpu *cpu);
struct page_summary decoder_page(struct decoder *decoder, const uint8_t *page);
void decoder_end(struct decoder *decoder);

/*
 * What was mentioned since the last decoder_forget_seen, and valid until it or the next page.
 * The second is not called between begin and end.
 */
struct seen decoder_seen(struct decoder *decoder);
void decoder_forget_seen(struct decoder *decoder);

const struct decoder_stats *decoder_stats(const struct decoder *decoder);
