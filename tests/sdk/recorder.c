#include "tests/sdk/recorder.h"

#include <signal.h>

#include "base/cleanup.h"

#define MAX_SEQUENCES 1024
#define MAX_IID 1024

pid_t traced_start(void)
{
	static pid_t pid;

	if (pid)
		return pid;
	test_need_program("traced");
	test_need_program("perfetto");
	pid = job_start("traced").pid;
	test_wait_until(shell("perfetto --query").status == 0);
	return pid;
}

static struct job start_perfetto(const char *path)
{
	int ready[2];
	char status = 1;

	ck_assert_int_eq(pipe(ready), 0);

	struct job job =
		job_start("perfetto --notify-fd %d --txt -c config.pbtxt -o %s", ready[1], path);
	close(ready[1]);
	if (read(ready[0], &status, 1) != 1 || status != 0)
		ck_abort_msg("perfetto did not start: %.4000s", job_wait(&job).err);
	close(ready[0]);
	return job;
}

static void write_config(const char *config)
{
	char *text = test_format(
		"%s %s", strstr(config, "buffers") ? "" : "buffers { size_kb: 32768 }", config);

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	test_write_file("config.pbtxt", text);
}

struct recorder recorder_launch(const char *config, const char *options)
{
	write_config(config);

	struct job job = job_start("tracetap %s -c config.pbtxt -o " TRACE, options);
	test_wait_until(
		shell("grep -q \" 00010000 .* $PERFETTO_PRODUCER_SOCK_NAME$\" /proc/net/unix")
			.status == 0);
	return (struct recorder){ TRACETAP, job, job.pid };
}

struct recorder recorder_start_to(int kind, const char *config, const char *path)
{
	struct recorder recorder = { .kind = (enum recorder_kind)kind };

	write_config(config);
	/* A loaded or emulated machine may need longer than a program would wait by itself. */
	setenv("TRACETAP_INIT_WAIT_MS", "20000", 1);
	if (kind == TRACED) {
		recorder.service = traced_start();
		recorder.job = start_perfetto(path);
	} else {
		recorder.job = recording_start("-c config.pbtxt -o %s", path);
		recorder.service = recorder.job.pid;
	}
	return recorder;
}

struct recorder recorder_start(int kind, const char *config)
{
	return recorder_start_to(kind, config, TRACE);
}

const char *recorder_stop(struct recorder *recorder)
{
	/* traced counts a flush as failed if it has yet to notice that the program has ended. */
	if (recorder->kind == TRACED)
		shell_ok("perfetto --query");
	return recording_stop(&recorder->job);
}

void recorder_run(int kind, const char *config, const char *command)
{
	struct recorder recorder = recorder_start(kind, config);

	shell_ok("%s", command);
	recorder_stop(&recorder);
}

const char *sdk_built(const char *name)
{
	const char *path = test_source_path(test_format("build/%s", name));

	if (access(path, R_OK) < 0)
		test_skip("%s is not built", path);
	return path;
}

void touch(const char *path)
{
	test_write_file(path, "");
}

void await_file(const char *path)
{
	test_wait_until(access(path, F_OK) == 0);
}

const char *actor_finish(struct job *actor)
{
	struct outcome outcome = job_wait(actor);

	ck_assert_msg(outcome.status == 0, "exit %d: %.4000s", outcome.status, outcome.err);
	return outcome.err;
}

struct sequence {
	uint32_t id;
	const char *names[MAX_IID];
	const char *categories[MAX_IID];
};

static struct sequence *sequence_of(struct sequence **all, const TracePacket *packet, bool *is_new)
{
	size_t at = 0;

	while (at < MAX_SEQUENCES - 1 && all[at] &&
	       all[at]->id != packet->trusted_packet_sequence_id)
		at++;
	*is_new = !all[at];
	if (*is_new)
		all[at] = test_keep(calloc(1, sizeof(**all)));
	all[at]->id = packet->trusted_packet_sequence_id;
	return all[at];
}

static void learn(struct sequence *sequence, const TracePacket *packet)
{
	const InternedData *data = packet->interned_data;

	if (packet->sequence_flags & 1)
		*sequence = (struct sequence){ .id = sequence->id };
	for (size_t i = 0; data && i < data->n_event_names; i++)
		sequence->names[data->event_names[i]->iid % MAX_IID] = data->event_names[i]->name;
	for (size_t i = 0; data && i < data->n_event_categories; i++)
		sequence->categories[data->event_categories[i]->iid % MAX_IID] =
			data->event_categories[i]->name;
}

const char *events_in(const char *path)
{
	struct trace_file *trace = trace_load(path);
	struct sequence *all[MAX_SEQUENCES] = { 0 };
	char *text;
	size_t size;
	bool is_new;
	FILE *out = open_memstream(&text, &size);

	TRACE_FOR_EACH(packet, trace) {
		struct sequence *sequence = sequence_of(all, packet, &is_new);
		const TrackEvent *event = packet->track_event;

		learn(sequence, packet);
		if (event && event->name_iid && event->n_category_iids)
			fprintf(out, "%s/%s ",
				sequence->categories[event->category_iids[0] % MAX_IID] ?: "?",
				sequence->names[event->name_iid % MAX_IID] ?: "?");
	}
	fclose(out);
	return test_keep(text);
}

long summary_number(const char *summary, const char *words)
{
	const char *at = strstr(summary, words);
	long number = 0;

	ck_assert_msg(at, "no \"%s\" in: %.1500s", words, summary);
	for (long place = 1; at > summary && strchr("0123456789,", *--at);)
		if (*at != ',') {
			number += (*at - '0') * place;
			place *= 10;
		}
	return number;
}

size_t count_in(const char *text, const char *part)
{
	size_t size = strlen(part);
	size_t count = 0;

	/* Not strstr(), which measures the rest of the text each time under a sanitizer. */
	for (; *text; text++)
		count += *text == *part && strncmp(text, part, size) == 0;
	return count;
}

size_t gaps_in(const char *path)
{
	struct trace_file *trace = trace_load(path);
	struct sequence *all[MAX_SEQUENCES] = { 0 };
	size_t gaps = 0;
	bool is_new;

	TRACE_FOR_EACH(packet, trace) {
		sequence_of(all, packet, &is_new);
		gaps += !is_new && packet->previous_packet_dropped;
	}
	return gaps;
}

void assert_rows(const char *sql, const char *expected)
{
	const char *rows = trace_query(TRACE, sql);
	char *plain = test_keep(strdup(rows));
	char *out = plain;

	for (; *rows; rows++)
		if (*rows != '"')
			*out++ = *rows == '\n' ? ' ' : *rows;
	while (out > plain && out[-1] == ' ')
		out--;
	*out = '\0';
	ck_assert_str_eq(plain, expected);
}
