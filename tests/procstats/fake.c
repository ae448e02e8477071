#include "tests/procstats/fake.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "protos/wire.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

static struct source *create(const struct source_env *env, struct error *err)
{
	return procstats_create_at(env, "proc", err);
}

void fake_init(struct fake *fake, size_t buffer_size)
{
	static struct source_type type;

	type = procstats_source_type;
	type.create = create;
	*fake = (struct fake){
		.config = PROCESS_STATS_CONFIG__INIT,
		.source = DATA_SOURCE_CONFIG__INIT,
		.ftrace = DATA_SOURCE_CONFIG__INIT,
		.ftrace_block = TRACE_CONFIG__DATA_SOURCE__INIT,
		.blocks = { &fake->ftrace_block },
	};
	fake->source.process_stats_config = &fake->config;
	fake->ftrace.name = "linux.ftrace";
	fake->ftrace_block.config = &fake->ftrace;
	rig_init(&fake->rig, &type, &fake->source, buffer_size);
	fake->rig.trace_config.data_sources = fake->blocks;
	fake->rig.trace_config.n_data_sources = 1;
	mkdir("proc", 0700);
	mkdir("proc/self", 0700);
}

void fake_start(struct fake *fake)
{
	assert_ok(rig_start(&fake->rig), fake->rig.err);
}

/* Replaces the file in one step, since a poll may be reading it. */
static void replace_file(const char *path, const char *text, size_t size)
{
	test_write_bytes("new", text, size);
	ck_assert_int_eq(rename("new", path), 0);
}

void fake_file(int32_t pid, const char *name, const char *text)
{
	mkdir(test_format("proc/%d", pid), 0700);
	replace_file(test_format("proc/%d/%s", pid, name), text, strlen(text));
}

static void write_status(int32_t tid, int32_t pid, int32_t ppid, const char *name, const char *more)
{
	fake_file(tid, "status",
		  test_format("Name:\t%s\nState:\tS (sleeping)\nTgid:\t%d\nPid:\t%d\nPPid:\t%d\n"
			      "Uid:\t1000\t0\t0\t0\n%s",
			      name, pid, tid, ppid, more));
}

void fake_process(int32_t pid, int32_t ppid, const char *name, const char *arguments,
		  const char *more)
{
	char *bytes = test_format("%s", arguments);

	write_status(pid, pid, ppid, name, more);
	for (char *bar = bytes; (bar = strchr(bar, '|'));)
		*bar++ = '\0';
	replace_file(test_format("proc/%d/cmdline", pid), bytes, strlen(arguments) + !!*arguments);
	mkdir(test_format("proc/%d/task", pid), 0700);
}

/* As in the real one, a thread can be opened by its tid, but only its process is scanned. */
void fake_thread(int32_t tid, int32_t pid, const char *name, const char *more)
{
	write_status(tid, pid, 1, name, more);
	fake_file(tid, "comm", test_format("%s\n", name));
	ck_assert(!symlink(test_format("../../%d", tid), test_format("proc/%d/task/%d", pid, tid)));
}

void fake_remove(int32_t pid)
{
	shell_ok("mv proc/%d gone && rm -r gone", pid);
}

void fake_mention(struct fake *fake, int32_t tid)
{
	struct seen seen = { .tids = &tid, .tid_count = 1, .complete_until_ns = clock_boot_ns() };

	fake->rig.type->on_seen(fake->rig.source, &seen);
}

uint64_t fake_change(struct fake *fake, enum task_change_kind kind, int32_t tid, int32_t actor,
		     const char *text)
{
	struct task_change change = { clock_boot_ns(), kind, tid, actor, .path = text };
	struct seen seen = { &change, 1, &tid, 1, .complete_until_ns = change.time_ns };

	snprintf(change.comm, sizeof(change.comm), "%.15s", text);
	fake->rig.type->on_seen(fake->rig.source, &seen);
	/* The kernel's own steps are never closer than this. */
	while (clock_boot_ns() < change.time_ns + 20 * NS_PER_US)
		continue;
	return change.time_ns;
}

void fake_wrap_ring(struct fake *fake)
{
	struct sequence sequence;

	sequence_init(&sequence, fake->rig.env.writer, 0);
	for (size_t i = 0; i < 2 * MIB / KIB; i++) {
		uint8_t *out = sequence_reserve(&sequence, KIB);

		for (size_t at = 0; at < KIB; at += 2)
			wire_put_number(out + at, FIELD_TracePacket_timestamp, 1);
		sequence_commit(&sequence, out + KIB, 1);
	}
}

static void print_process(FILE *out, const ProcessTree__Process *process)
{
	fprintf(out, "P %d<%d ", process->pid, process->ppid);
	for (size_t i = 0; i < process->n_cmdline; i++)
		fprintf(out, "%s%s", i ? "|" : "", process->cmdline[i]);
	for (size_t i = 0; i < process->n_nspid; i++)
		fprintf(out, " ns%d", process->nspid[i]);
	fprintf(out, "%s%s\n", process->cmdline_is_comm ? " (comm)" : "",
		process->is_kthread ? " (kernel)" : "");
}

static void print_thread(FILE *out, const ProcessTree__Thread *thread)
{
	fprintf(out, "T %d in %d%s%s", thread->tid, thread->tgid, thread->name ? " " : "",
		thread->name ?: "");
	for (size_t i = 0; i < thread->n_nstid; i++)
		fprintf(out, " ns%d", thread->nstid[i]);
	fputc('\n', out);
}

const char *fake_entries(struct fake *fake)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	rig_flush(&fake->rig, FLUSH_EXPLICIT);
	struct trace_file *trace = rig_trace(&fake->rig, "trace.pftrace");
	TRACE_FOR_EACH(packet, trace) {
		const ProcessTree *tree = packet->process_tree;

		for (size_t i = 0; tree && i < tree->n_processes; i++)
			print_process(out, tree->processes[i]);
		for (size_t i = 0; tree && i < tree->n_threads; i++)
			print_thread(out, tree->threads[i]);
	}
	fclose(out);
	return test_keep(text);
}
