#include "kernel/trace_dat/metadata.h"

#include <stdlib.h>

#include "base/version.h"
#include "trace/attribute.h"
#include "trace/task_name.h"

#define MOST_NAME 64

static void note_clocks(const struct dat_file *file, struct notes *notes)
{
	const char *first = NULL;

	for (const struct dat_buffer *buffer = file->buffers.items;
	     buffer && buffer < file->buffers.items + file->buffers.count; buffer++) {
		const char *clock = buffer->clock;
		bool has_pages = false;

		for (size_t i = 0; i < buffer->cpus.count; i++)
			has_pages |= buffer->cpus.items[i].size != 0;
		if (!clock[0] || !has_pages)
			continue;
		if (!file->tsc_multiplier && (strstr(clock, "counter") || strstr(clock, "uptime") ||
					      strstr(clock, "tsc") || strstr(clock, "-tb")))
			notes_add(notes, NOTE_WARNING,
				  "the trace.dat's clock, %s, does not count nanoseconds; each "
				  "tick is shown as one",
				  clock);
		if (first && strcmp(first, clock) != 0)
			notes_add(notes, NOTE_WARNING,
				  "the trace.dat's instances have different clocks, %s and %s, "
				  "which are shown as one",
				  first, clock);
		first = first ?: clock;
	}
}

void dat_write_head(const struct dat_file *file, struct notes *notes, struct sequence *sequence)
{
	char system[65], release[65], machine[65];
	Utsname names = UTSNAME__INIT;
	SystemInfo info = SYSTEM_INFO__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	note_clocks(file, notes);
	attribute_write_number(sequence, "tracetap.begin", 1);
	if (file->uname.count && sscanf((char *)file->uname.items, "%64s %*s %64s %64s", system,
					release, machine) == 3) {
		names.sysname = system;
		names.release = release;
		names.machine = machine;
		info.utsname = &names;
	}
	info.tracing_service_version = (char *)"tracetap " TRACETAP_VERSION ", from a trace.dat";
	packet.system_info = &info;
	sequence_write(sequence, &packet);
}

static void write_name(struct sequence *sequence, uint64_t time_ns, int32_t tid, struct span name)
{
	uint8_t *out = sequence_reserve(sequence, MOST_NAME + 48);

	if (!out)
		return;

	uint8_t *body = wire_begin(wire_put_number(out, FIELD_TracePacket_timestamp, time_ns),
				   PACKET_TASK_NAME, 1);
	out = wire_put_number(body, TASK_NAME_TID, (uint32_t)tid);
	out = wire_put_bytes(out, TASK_NAME_COMM, name.data, MIN(name.size, MOST_NAME));
	wire_end(body, out, 1);
	sequence_commit(sequence, out, 0);
}

static void write_date(struct sequence *sequence, uint64_t time_ns)
{
	ClockSnapshot__Clock clocks[] = { CLOCK_SNAPSHOT__CLOCK__INIT,
					  CLOCK_SNAPSHOT__CLOCK__INIT };
	ClockSnapshot snapshot = CLOCK_SNAPSHOT__INIT;
	TracePacket packet = TRACE_PACKET__INIT;

	PROTO_SET(&clocks[0], clock_id, BUILTIN_CLOCK__BUILTIN_CLOCK_BOOTTIME);
	PROTO_SET(&clocks[1], clock_id, BUILTIN_CLOCK__BUILTIN_CLOCK_REALTIME);
	PROTO_SET(&clocks[0], timestamp, time_ns);
	PROTO_SET(&clocks[1], timestamp, time_ns);
	snapshot.clocks = (ClockSnapshot__Clock *[]){ &clocks[0], &clocks[1] };
	snapshot.n_clocks = ARRAY_SIZE(clocks);
	packet.clock_snapshot = &snapshot;
	sequence_write(sequence, &packet);
}

void dat_write_names_and_date(const struct dat_file *file, const struct map *tids,
			      uint64_t first_ns, struct sequence *sequence)
{
	/* Each line is "TID NAME". */
	for (char *line = (char *)file->task_names.items; file->task_names.count && *line;
	     line += *line == '\n') {
		int32_t tid = (int32_t)strtol(line, &line, 10);
		char *name = line + (*line == ' ');

		line = strchrnul(name, '\n');
		if (map_find(tids, &tid, sizeof(tid)) && line > name)
			write_name(sequence, first_ns, tid, span_of(name, (size_t)(line - name)));
	}
	if (file->has_date)
		write_date(sequence, first_ns);
}

static void write_cpu_losses(const uint64_t lost[DAT_MOST_CPUS], bool is_end,
			     struct sequence *sequence)
{
	for (size_t cpu = 0; cpu < DAT_MOST_CPUS; cpu++) {
		FtraceCpuStats counts = FTRACE_CPU_STATS__INIT;
		FtraceStats stats = FTRACE_STATS__INIT;
		TracePacket packet = TRACE_PACKET__INIT;

		if (!lost[cpu])
			continue;
		PROTO_SET(&counts, cpu, cpu);
		PROTO_SET(&counts, overrun, is_end ? lost[cpu] : 0);
		PROTO_SET(&stats, phase,
			  is_end ? FTRACE_STATS__PHASE__END_OF_TRACE
				 : FTRACE_STATS__PHASE__START_OF_TRACE);
		stats.cpu_stats = (FtraceCpuStats *[]){ &counts };
		stats.n_cpu_stats = 1;
		packet.ftrace_stats = &stats;
		sequence_write(sequence, &packet);
	}
}

void dat_write_tail(const struct dat_conversion *conversion, const uint64_t lost[DAT_MOST_CPUS],
		    struct sequence *sequence)
{
	unsigned counts[2] = { 0 };
	char key[64];

	write_cpu_losses(lost, false, sequence);
	write_cpu_losses(lost, true, sequence);
	attribute_write_number(sequence, "tracetap.events_lost", conversion->events_lost);
	if (conversion->may_have_lost_more)
		attribute_write_number(sequence, "tracetap.events_lost_at_least", 1);
	MAP_FOR_EACH(struct note, note, &conversion->notes->kept) {
		bool is_shortfall = note->kind == NOTE_SHORTFALL;

		snprintf(key, sizeof(key), "tracetap.%s.%u", is_shortfall ? "shortfall" : "warning",
			 counts[is_shortfall]++);
		attribute_write_text(sequence, key, note_text(note));
	}
	attribute_write_number(sequence, "tracetap.end", 1);
}
