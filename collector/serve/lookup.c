#include "collector/serve/lookup.h"

#include "base/cleanup.h"
#include "base/units.h"
#include "collector/control/service_state.h"
#include "collector/serve/hosted.h"
#include "collector/serve/permissions.h"
#include "producers/ipc.h"

#define BEST_BUGREPORT_SCORE UINT64_MAX /* as a session id */
#define MOST_COPIED (1024 * MIB)	/* of a streamed file, into memory */
#define LARGEST_REPLY (IPC_FRAME_LIMIT - KIB)
#define HEAD_SIZE (64 * KIB)

struct lookup *lookup_new(uint64_t request, uid_t uid, bool is_clone, struct span args, int fd)
{
	struct lookup *lookup = malloc(sizeof(*lookup) + args.size);

	if (!lookup) {
		fd_cleanup(&fd);
		return NULL;
	}
	*lookup = (struct lookup){ request, uid, is_clone, { lookup->room, args.size }, fd };
	if (args.size)
		memcpy(lookup->room, args.data, args.size);
	return lookup;
}

void lookup_free(void *job)
{
	struct lookup *lookup = job;

	fd_cleanup(&lookup->fd);
	free(lookup->state);
	free(lookup);
}

static const struct recording *choose(const struct lookup *lookup,
				      const struct recordings *recordings)
{
	uint64_t id = wire_find(lookup->args, FIELD_CloneSessionRequest_session_id).value;
	struct span name =
		wire_find(lookup->args, FIELD_CloneSessionRequest_unique_session_name).bytes;
	const struct recording *best = NULL;

	for (size_t i = 0; i < recordings->list.count; i++) {
		const struct recording *recording = &recordings->list.items[i];

		if (!recording_is_visible(recording, lookup->uid))
			continue;
		if (name.size ? span_is(name, recording->status->name)
			      : id == (uint64_t)recording->pid)
			return recording;
		if (id == BEST_BUGREPORT_SCORE &&
		    recording->status->bugreport_score > (best ? best->status->bugreport_score : 0))
			best = recording;
	}
	return best;
}

/* The copy of a streamed recording is as large as its file, so it goes straight to the client's. */
static int choose_output(struct lookup *lookup, const ControlStatus *status, struct error *err)
{
	lookup->was_streamed = status->is_streamed && lookup->fd >= 0;
	if (lookup->was_streamed)
		return permissions_check_output(lookup->uid, lookup->fd, err);
	if (status->bytes > MOST_COPIED)
		return error_say(err, EFBIG,
				 "its file is over %s, so the request must bring a file",
				 units_size(MOST_COPIED).text);
	fd_cleanup(&lookup->fd);
	lookup->fd = hosted_new_file(err);
	return MIN(lookup->fd, 0);
}

static int take_clone(struct lookup *lookup, const struct recordings *recordings, struct error *err)
{
	const struct recording *recording = choose(lookup, recordings);
	ControlRequest request = CONTROL_REQUEST__INIT;
	struct flush_flags flags = { .initiator = FLUSH_BY_SERVICE };

	if (!recording)
		return error_say(err, ESRCH,
				 "no such recording is running, or it is another user's");
	if (wire_find(lookup->args, FIELD_CloneSessionRequest_for_bugreport).value)
		flags.clone_target = FLUSH_FOR_BUGREPORT;
	PROTO_SET(&request, command, CONTROL_REQUEST__COMMAND__SNAPSHOT);
	PROTO_SET(&request, flush_flags, flush_flags_encode(flags));
	return choose_output(lookup, recording->status, err)
		       ?: recording_ask(recordings, recording, &request, lookup->fd, err);
}

static int describe(struct lookup *lookup, const struct recordings *recordings, struct error *err)
{
	AUTO_FILE FILE *out = open_memstream(&lookup->state, &lookup->state_size);
	struct state_query query = {
		lookup->uid,
		wire_find(lookup->args, FIELD_QueryServiceStateRequest_sessions_only).value
	};

	if (out)
		service_state_write(recordings, query, out);
	return out && fflush(out) == 0 ? 0 : error_no_memory(err);
}

void lookup_run(void *job)
{
	AUTO(recordings_release) struct recordings recordings = RECORDINGS_INIT;
	struct lookup *lookup = job;
	struct error err;

	/* Without a runtime directory there are none to be found, but there are still sources. */
	recordings_find(&recordings, &err);
	if ((lookup->is_clone ? take_clone : describe)(lookup, &recordings, &err) < 0)
		lookup->failure = err;
	if (lookup->failure.code || lookup->was_streamed)
		fd_cleanup(&lookup->fd);
}

/* A compressed trace has none in view, and clients only log it. */
static uint8_t *put_uuid(uint8_t *out, int fd)
{
	AUTO_FREE uint8_t *head = malloc(HEAD_SIZE);
	ssize_t size = head && fd >= 0 ? pread(fd, head, HEAD_SIZE, 0) : 0;
	struct wire_field packet;

	WIRE_FOR_EACH(packet, span_of(head, MAX(size, 0))) {
		struct span uuid = wire_find(packet.bytes, FIELD_TracePacket_trace_uuid).bytes;

		if (!uuid.size)
			continue;
		out = wire_put_number(out, FIELD_CloneSessionResponse_uuid_msb,
				      wire_find(uuid, FIELD_TraceUuid_msb).value);
		return wire_put_number(out, FIELD_CloneSessionResponse_uuid_lsb,
				       wire_find(uuid, FIELD_TraceUuid_lsb).value);
	}
	return out;
}

static void answer_clone(const struct lookup *lookup, struct ipc_link *link)
{
	uint8_t reply[sizeof(lookup->failure.text) + 8 * IPC_NUMBER_ROOM];
	uint8_t *out =
		wire_put_number(reply, FIELD_CloneSessionResponse_success, !lookup->failure.code);

	if (lookup->failure.code)
		out = wire_put_bytes(out, FIELD_CloneSessionResponse_error, lookup->failure.text,
				     strlen(lookup->failure.text));
	out = wire_put_number(out, FIELD_CloneSessionResponse_was_write_into_file,
			      lookup->was_streamed);
	out = put_uuid(out, lookup->fd);
	ipc_reply(link, lookup->request, false, span_of(reply, out - reply), (struct span){ 0 });
}

static void send_state(struct ipc_link *link, uint64_t request, bool has_more, struct span part)
{
	uint8_t head[IPC_NUMBER_ROOM];
	uint8_t *out =
		ipc_put_length(head, FIELD_QueryServiceStateResponse_service_state, part.size);

	ipc_reply(link, request, has_more, span_of(head, out - head), part);
}

/* The client merges the parts. A descriptor that no frame holds is left out. */
static void answer_query(const struct lookup *lookup, struct ipc_link *link)
{
	struct span rest = span_of(lookup->state, lookup->state_size);
	struct span part = span_of(rest.data, 0);
	struct wire_field field;

	for (const uint8_t *start = rest.data; wire_take_field(&rest, &field); start = rest.data) {
		size_t size = rest.data - start;

		if (part.size + size > LARGEST_REPLY) {
			send_state(link, lookup->request, true, part);
			part = span_of(size > LARGEST_REPLY ? rest.data : start, 0);
		}
		part.size = rest.data - part.data;
	}
	send_state(link, lookup->request, false, part);
}

void lookup_answer(const struct lookup *lookup, struct ipc_link *link)
{
	if (lookup->is_clone)
		answer_clone(lookup, link);
	else if (lookup->failure.code)
		ipc_refuse(link, lookup->request);
	else
		answer_query(lookup, link);
}
