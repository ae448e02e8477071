#include "collector/control/client.h"

#include <poll.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/private_dir.h"

#define STATUS_TIMEOUT_MS 5000

int recording_send(const struct recordings *recordings, const struct recording *recording,
		   const ControlRequest *request, int fd)
{
	AUTO_FD int connection = control_connect(recordings->dir_fd, recording->socket_name);

	if (connection < 0)
		return connection;
	return control_send(connection, &request->base, fd) ?: fd_take(&connection);
}

static int receive_reply(int taken_connection, int timeout_ms, ControlReply **reply)
{
	AUTO_FD int connection = taken_connection;

	if (connection < 0)
		return connection;
	int ready = poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, timeout_ms);
	if (ready <= 0)
		return ready ? -errno : -ETIMEDOUT;
	return control_receive(connection, &control_reply__descriptor, reply, NULL);
}

static bool is_complete(const ControlStatus *status)
{
	return status && status->name && status->detach_key && status->state && status->output &&
	       status->bugreport_filename;
}

static void add_recording(void *context, const char *socket_name)
{
	static const ControlStatus silent = { .name = "",
					      .detach_key = "",
					      .state = "unresponsive",
					      .output = "",
					      .bugreport_filename = "" };
	struct recordings *recordings = context;
	struct recording recording = { .pid = atoi(socket_name +
						   strcspn(socket_name, "0123456789")),
				       .call_fd = -1,
				       .status = &silent };
	ControlRequest request = CONTROL_REQUEST__INIT;

	request.has_command = true;
	request.command = CONTROL_REQUEST__COMMAND__STATUS;
	snprintf(recording.socket_name, sizeof(recording.socket_name), "%s", socket_name);
	int result = receive_reply(recording_send(recordings, &recording, &request, -1),
				   STATUS_TIMEOUT_MS, &recording.reply);
	if (result == 0 && is_complete(recording.reply->status))
		recording.status = recording.reply->status;
	bool has_ended = result < 0 && result != -ETIMEDOUT && result != -EAGAIN;
	if (has_ended || !ARRAY_PUSH(&recordings->list, recording))
		control_reply__free_unpacked(recording.reply, NULL);
}

int recordings_find(struct recordings *recordings, struct error *err)
{
	recordings->dir_fd = private_dir_open(PRIVATE_DIR_RUNTIME, err);
	if (recordings->dir_fd < 0 && geteuid() != 0)
		return error_say(err, err->code, "%s; recordings answer only to root", err->text);
	if (recordings->dir_fd < 0 && private_dir_is_named(PRIVATE_DIR_RUNTIME))
		return -err->code;
	control_survey(recordings->dir_fd, add_recording, recordings);
	control_survey_abstract(CONTROL_ABSTRACT "[0-9]*" CONTROL_SUFFIX, add_recording,
				recordings);
	return 0;
}

void recordings_release(struct recordings *recordings)
{
	for (size_t i = 0; i < recordings->list.count; i++)
		control_reply__free_unpacked(recordings->list.items[i].reply, NULL);
	free(recordings->list.items);
	fd_cleanup(&recordings->dir_fd);
}

const struct recording *recordings_pick(const struct recordings *recordings, const char *wanted,
					struct error *err)
{
	const struct recording *by_pid = NULL;

	if (!wanted && recordings->list.count == 1)
		return recordings->list.items;
	for (size_t i = 0; wanted && *wanted && i < recordings->list.count; i++) {
		const struct recording *recording = &recordings->list.items[i];
		char pid[16];

		snprintf(pid, sizeof(pid), "%d", recording->pid);
		if (strcmp(wanted, recording->status->name) == 0)
			return recording;
		if (strcmp(wanted, pid) == 0)
			by_pid = recording;
	}
	if (by_pid)
		return by_pid;
	if (wanted)
		error_say(err, ESRCH, "no recording has the name or pid '%s'; see 'tracetap list'",
			  wanted);
	else if (recordings->list.count)
		error_say(err, ESRCH,
			  "%zu recordings are running: give a name or pid from 'tracetap list'",
			  recordings->list.count);
	else
		error_say(err, ESRCH, "no recording is running");
	return NULL;
}

int recording_ask(const struct recordings *recordings, const struct recording *recording,
		  const ControlRequest *request, int fd, struct error *err)
{
	return recording_await(recording, recording_send(recordings, recording, request, fd), err);
}

int recording_await(const struct recording *recording, int connection, struct error *err)
{
	ControlReply *reply = NULL;
	int result = receive_reply(connection, -1, &reply);

	if (result == -ECONNRESET)
		return error_say(err, ECONNRESET, "recording %d ended without an answer",
				 recording->pid);
	if (!reply)
		return error_set(err, -result, "ask recording %d", recording->pid);
	snprintf(err->text, sizeof(err->text), "%s", reply->text ?: "");
	err->code = reply->error_code;
	control_reply__free_unpacked(reply, NULL);
	return err->code ? error_wrap(err, "recording %d", recording->pid) : 0;
}
