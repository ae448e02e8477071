#include "collector/control/actions.h"

#include <signal.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "collector/commands/cli.h"
#include "collector/control/client.h"
#include "collector/control/listing.h"
#include "collector/control/service_state.h"
#include "collector/output/target.h"
#include "trace/flush.h"

#define AUTO_RECORDINGS AUTO(recordings_release) struct recordings

static ControlRequest request_for(ControlRequest__Command command)
{
	ControlRequest request = CONTROL_REQUEST__INIT;

	request.has_command = request.has_flush_flags = true;
	request.command = command;
	request.flush_flags =
		flush_flags_encode((struct flush_flags){ .initiator = FLUSH_BY_COMMAND_LINE });
	return request;
}

static int conclude(int result, const struct error *answer)
{
	if (result < 0)
		return cli_fail(answer);
	if (*answer->text)
		cli_say("%s", answer->text);
	return EXIT_OK;
}

static const struct recording *find(struct recordings *recordings, const char *wanted,
				    struct error *err)
{
	return recordings_find(recordings, err) < 0 ? NULL
						    : recordings_pick(recordings, wanted, err);
}

static int ask_one(const char *wanted, ControlRequest__Command command)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	ControlRequest request = request_for(command);
	struct error answer;
	const struct recording *recording = find(&recordings, wanted, &answer);

	return conclude(recording ? recording_ask(&recordings, recording, &request, -1, &answer)
				  : -1,
			&answer);
}

int action_list(bool as_json)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	struct error err;

	if (recordings_find(&recordings, &err) < 0 ||
	    (as_json && listing_print_json(&recordings, stdout, &err) < 0))
		return cli_fail(&err);
	if (!as_json && !recordings.list.count)
		cli_say("no recording is running");
	else if (!as_json)
		listing_print_table(&recordings, stdout);
	return cli_finish_output(EXIT_OK);
}

int action_query(bool is_raw, bool is_long)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	AUTO_FREE char *state = NULL;
	size_t size;
	AUTO_FILE FILE *out = open_memstream(&state, &size);
	struct error err;

	if (recordings_find(&recordings, &err) < 0)
		return cli_fail(&err);
	if (out)
		service_state_write(&recordings, (struct state_query){ geteuid() }, out);
	if (!out || fflush(out) != 0) {
		error_no_memory(&err);
		return cli_fail(&err);
	}
	if (is_raw) {
		fwrite(state, 1, size, stdout);
		return cli_finish_output(EXIT_OK);
	}
	if (recordings.list.count) {
		listing_print_table(&recordings, stdout);
		putchar('\n');
	} else {
		cli_say("no recording is running");
	}
	service_state_print(span_of(state, size), is_long, stdout);
	return cli_finish_output(EXIT_OK);
}

int action_flush(const char *wanted)
{
	return ask_one(wanted, CONTROL_REQUEST__COMMAND__FLUSH);
}

int action_stop(const char *wanted)
{
	return ask_one(wanted, CONTROL_REQUEST__COMMAND__STOP);
}

/* The client opens the file, for the recording may have another view of the file system. */
static int snapshot_into(const struct recordings *recordings, const struct recording *recording,
			 struct target *target, bool for_bugreport, struct error *err)
{
	ControlRequest request = request_for(CONTROL_REQUEST__COMMAND__SNAPSHOT);

	if (for_bugreport)
		request.flush_flags |= flush_flags_encode(
			(struct flush_flags){ .clone_target = FLUSH_FOR_BUGREPORT });
	if (target_open(target, err) < 0 ||
	    recording_ask(recordings, recording, &request, target->fd, err) < 0)
		return -err->code;
	return target_complete(target, err);
}

static void interrupt_only(int signal_number)
{
	(void)signal_number;
}

/* Ends the wait for an answer with EINTR, and leaves the process to tidy up. */
static void let_signals_interrupt(void)
{
	struct sigaction action = { .sa_handler = interrupt_only };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static int snapshot_to_path(const struct recordings *recordings, const struct recording *recording,
			    const char *path, bool no_clobber, bool for_bugreport)
{
	struct target target;
	struct error err;

	let_signals_interrupt();
	int result = target_prepare(&target, path, no_clobber, &err)
			     ?: snapshot_into(recordings, recording, &target, for_bugreport, &err);
	target_close(&target, false);
	if (result < 0)
		return cli_fail(&err);
	if (!target.is_direct)
		cli_say("wrote %s: %s", target.path, err.text);
	return EXIT_OK;
}

int action_snapshot(const char *wanted, const char *path, bool no_clobber, bool for_bugreport)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	struct error err;

	if (!path)
		return ask_one(wanted, CONTROL_REQUEST__COMMAND__SNAPSHOT);
	const struct recording *recording = find(&recordings, wanted, &err);
	return recording ? snapshot_to_path(&recordings, recording, path, no_clobber, for_bugreport)
			 : cli_fail(&err);
}

int action_trigger(const char *wanted, const char *name)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	ControlRequest request = request_for(CONTROL_REQUEST__COMMAND__TRIGGER);
	const struct recording *only = NULL;
	struct error answer;
	bool is_known = false;
	int status = EXIT_OK;

	if (recordings_find(&recordings, &answer) < 0 ||
	    (wanted && !(only = recordings_pick(&recordings, wanted, &answer))))
		return cli_fail(&answer);
	request.trigger_name = (char *)name;

	/* All hear of it before any is waited for, so that they catch the same moment. */
	for (size_t i = 0; i < recordings.list.count; i++) {
		struct recording *recording = &recordings.list.items[i];

		if ((!only || recording == only) && recording->reply)
			recording->call_fd = recording_send(&recordings, recording, &request, -1);
	}
	for (size_t i = 0; i < recordings.list.count; i++) {
		struct recording *recording = &recordings.list.items[i];
		int result =
			recording->call_fd < 0
				? -ENOENT
				: recording_await(recording, fd_take(&recording->call_fd), &answer);

		if (result == -ENOENT)
			continue;
		is_known = true;
		status |= conclude(result, &answer);
	}
	if (is_known)
		return status;
	cli_say("no running recording has a trigger called '%s'", name);
	return EXIT_FAILED;
}

int action_activate_triggers(char *const *names, size_t count)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	ControlRequest request = request_for(CONTROL_REQUEST__COMMAND__TRIGGER);
	struct error answer;

	if (recordings_find(&recordings, &answer) < 0)
		return cli_fail(&answer);
	if (!recordings.list.count)
		cli_say("warning: no recording is running to hear the triggers");
	request.has_skip_waiting = request.skip_waiting = true;
	for (size_t i = 0; i < recordings.list.count; i++) {
		for (size_t j = 0; j < count && recordings.list.items[i].reply; j++) {
			request.trigger_name = names[j];
			if (recording_ask(&recordings, &recordings.list.items[i], &request, -1,
					  &answer) < 0)
				cli_say("warning: %s", answer.text);
		}
	}
	return EXIT_OK;
}

static int highest_score_first(const void *a, const void *b)
{
	int32_t left = ((const struct recording *)a)->status->bugreport_score;
	int32_t right = ((const struct recording *)b)->status->bugreport_score;

	return (left < right) - (left > right);
}

static void name_bugreport_file(const ControlStatus *status, size_t rank, bool all, char *path)
{
	const char *directory = file_temporary_directory();
	const char *own_name = file_name_of(status->bugreport_filename);

	if (all && *own_name)
		snprintf(path, PATH_MAX, "%s/%s", directory, own_name);
	else if (rank > 0)
		snprintf(path, PATH_MAX, "%s/systrace_%zu.pftrace", directory, rank);
	else
		snprintf(path, PATH_MAX, "%s/systrace.pftrace", directory);
}

int action_save_for_bugreport(const char *path, bool all)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	struct error err;
	int status = EXIT_OK;
	size_t rank = 0;

	if (recordings_find(&recordings, &err) < 0)
		return cli_fail(&err);
	if (recordings.list.count)
		qsort(recordings.list.items, recordings.list.count, sizeof(struct recording),
		      highest_score_first);
	for (; rank < recordings.list.count && (all || rank == 0); rank++) {
		const struct recording *recording = &recordings.list.items[rank];
		char standard_path[PATH_MAX];

		if (recording->status->bugreport_score <= 0)
			break;
		name_bugreport_file(recording->status, rank, all, standard_path);
		status |= snapshot_to_path(&recordings, recording,
					   path && rank == 0 ? path : standard_path, false, true);
	}
	if (rank > 0)
		return status;
	cli_say("no running recording has a bugreport_score above 0");
	return all ? EXIT_OK : EXIT_FAILED;
}

static const struct recording *find_detached(const struct recordings *recordings, const char *key)
{
	for (size_t i = 0; *key && i < recordings->list.count; i++)
		if (strcmp(recordings->list.items[i].status->detach_key, key) == 0)
			return &recordings->list.items[i];
	return NULL;
}

int action_is_detached(const char *key)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	struct error err;

	if (recordings_find(&recordings, &err) < 0)
		return cli_fail(&err);
	return find_detached(&recordings, key) ? EXIT_OK : EXIT_NO_OR_LATE;
}

int action_attach(const char *key, bool stop)
{
	AUTO_RECORDINGS recordings = RECORDINGS_INIT;
	ControlRequest wait = request_for(CONTROL_REQUEST__COMMAND__WAIT);
	ControlRequest end = request_for(CONTROL_REQUEST__COMMAND__STOP);
	struct error answer;

	if (recordings_find(&recordings, &answer) < 0)
		return cli_fail(&answer);
	const struct recording *recording = find_detached(&recordings, key);
	if (!recording) {
		cli_say("no recording is detached under the key '%s'", key);
		return EXIT_FAILED;
	}
	let_signals_interrupt();
	int result = stop ? -EINTR : recording_ask(&recordings, recording, &wait, -1, &answer);
	if (result == -EINTR)
		result = recording_ask(&recordings, recording, &end, -1, &answer);
	return conclude(result, &answer);
}
