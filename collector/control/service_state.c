#include "collector/control/service_state.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/version.h"
#include "collector/config/source_table.h"
#include "producers/membership.h"
#include "protos/consumer.pb-c.h"
#include "protos/wire.h"

#define OWN_PRODUCER_ID (RELAY_FIRST_PROGRAM_ID - 1)
#define SHORT_CATEGORY_LIST 60

static void put(const TracingServiceState *state, FILE *out)
{
	AUTO_FREE uint8_t *bytes = malloc(tracing_service_state__get_packed_size(state) + 1);

	if (bytes)
		fwrite(bytes, 1, tracing_service_state__pack(state, bytes), out);
}

bool recording_is_visible(const struct recording *recording, uid_t viewer)
{
	return viewer == 0 || viewer == geteuid() ||
	       (recording->status->has_client_uid && recording->status->client_uid == viewer);
}

static bool is_started(const ControlStatus *status)
{
	return strcmp(status->state, "recording") == 0;
}

static void put_recording(const struct recording *recording, FILE *out)
{
	const ControlStatus *status = recording->status;
	TracingServiceState__TracingSession session = TRACING_SERVICE_STATE__TRACING_SESSION__INIT;
	TracingServiceState state = TRACING_SERVICE_STATE__INIT;

	PROTO_SET(&session, id, recording->pid);
	PROTO_SET(&session, consumer_uid, status->has_client_uid ? status->client_uid : geteuid());
	PROTO_SET(&session, duration_ms, status->duration_ms);
	PROTO_SET(&session, num_data_sources, status->data_source_count);
	PROTO_SET(&session, start_realtime_ns, clock_ns(CLOCK_REALTIME) - status->elapsed_ns);
	PROTO_SET(&session, bugreport_score, status->bugreport_score);
	PROTO_SET(&session, is_started, is_started(status));
	session.state = is_started(status)			 ? "STARTED"
			: strcmp(status->state, "waiting") == 0	 ? "CONFIGURED"
			: strcmp(status->state, "stopping") == 0 ? "STOP_WAIT"
								 : status->state;
	session.unique_session_name = status->name;
	session.bugreport_filename = status->bugreport_filename;
	session.buffer_size_kb = status->buffer_size_kb;
	session.n_buffer_size_kb = status->n_buffer_size_kb;
	state.tracing_sessions = &(TracingServiceState__TracingSession *){ &session };
	state.n_tracing_sessions = 1;
	put(&state, out);
}

static void put_built_in_sources(FILE *out)
{
	TracingServiceState__Producer own = TRACING_SERVICE_STATE__PRODUCER__INIT;
	TracingServiceState state = TRACING_SERVICE_STATE__INIT;

	PROTO_SET(&own, id, OWN_PRODUCER_ID);
	PROTO_SET(&own, uid, geteuid());
	PROTO_SET(&own, pid, getpid());
	own.name = "tracetap";
	own.sdk_version = "tracetap " TRACETAP_VERSION;
	state.producers = &(TracingServiceState__Producer *){ &own };
	state.n_producers = 1;
	put(&state, out);
	for (size_t i = 0; i < source_table_size; i++) {
		const char *name = source_table[i].type->name;
		TracingServiceState__DataSource source = TRACING_SERVICE_STATE__DATA_SOURCE__INIT;
		uint8_t descriptor[128];

		if (!name)
			continue;

		uint8_t *end = wire_put_bytes(descriptor, FIELD_DataSourceDescriptor_name, name,
					      strlen(name));
		PROTO_SET(&source, ds_descriptor,
			  ((ProtobufCBinaryData){ end - descriptor, descriptor }));
		PROTO_SET(&source, producer_id, OWN_PRODUCER_ID);
		state = (TracingServiceState)TRACING_SERVICE_STATE__INIT;
		state.data_sources = &(TracingServiceState__DataSource *){ &source };
		state.n_data_sources = 1;
		put(&state, out);
	}
}

static void put_piece(void *out, struct span piece)
{
	fwrite(piece.data, 1, piece.size, out);
}

void service_state_write(const struct recordings *recordings, struct state_query query, FILE *out)
{
	TracingServiceState totals = TRACING_SERVICE_STATE__INIT;

	PROTO_SET(&totals, num_sessions, recordings->list.count);
	PROTO_SET(&totals, num_sessions_started, 0);
	PROTO_SET(&totals, supports_tracing_sessions, true);
	totals.tracing_service_version = "tracetap " TRACETAP_VERSION;
	for (size_t i = 0; i < recordings->list.count; i++)
		totals.num_sessions_started += is_started(recordings->list.items[i].status);
	put(&totals, out);
	for (size_t i = 0; i < recordings->list.count; i++)
		if (recording_is_visible(&recordings->list.items[i], query.viewer))
			put_recording(&recordings->list.items[i], out);
	if (query.sessions_only)
		return;
	put_built_in_sources(out);
	membership_list(producer_socket_path(), put_piece, out);
}

static void print_column(FILE *out, struct span text, int width)
{
	AUTO_FREE char *escaped = text_escape(text);

	fprintf(out, "%-*s ", width, escaped ?: "?");
}

static void print_producer(struct span producer, FILE *out)
{
	fprintf(out, "%5d %7d %6d  ",
		(int)wire_find(producer, FIELD_TracingServiceState_Producer_id).value,
		(int)wire_find(producer, FIELD_TracingServiceState_Producer_pid).value,
		(int)wire_find(producer, FIELD_TracingServiceState_Producer_uid).value);
	print_column(out, wire_find(producer, FIELD_TracingServiceState_Producer_name).bytes, 32);
	text_print_escaped(
		out, wire_find(producer, FIELD_TracingServiceState_Producer_sdk_version).bytes);
	fputc('\n', out);
}

static void print_source(struct span source, bool is_long, FILE *out)
{
	struct span descriptor =
		wire_find(source, FIELD_TracingServiceState_DataSource_ds_descriptor).bytes;
	struct wire_field category;
	size_t width = 0;

	print_column(out, wire_find(descriptor, FIELD_DataSourceDescriptor_name).bytes, 32);
	fprintf(out, "%8d",
		(int)wire_find(source, FIELD_TracingServiceState_DataSource_producer_id).value);
	WIRE_FOR_EACH(
		category,
		wire_find(descriptor, FIELD_DataSourceDescriptor_track_event_descriptor).bytes) {
		struct span name = wire_find(category.bytes, FIELD_TrackEventCategory_name).bytes;

		if (!is_long && width > SHORT_CATEGORY_LIST) {
			fputs(",... (--long shows all)", out);
			break;
		}
		fputs(width ? "," : "  ", out);
		text_print_escaped(out, name);
		width += name.size + 1;
	}
	fputc('\n', out);
}

void service_state_print(struct span state, bool is_long, FILE *out)
{
	struct wire_field field;

	fprintf(out, "%5s %7s %6s  %-32s %s\n", "ID", "PID", "UID", "PRODUCER", "LIBRARY");
	WIRE_FOR_EACH(field, state)
		if (field.number == FIELD_TracingServiceState_producers)
			print_producer(field.bytes, out);
	fprintf(out, "\n%-32s %8s  %s\n", "DATA SOURCE", "PRODUCER", "CATEGORIES");
	WIRE_FOR_EACH(field, state)
		if (field.number == FIELD_TracingServiceState_data_sources)
			print_source(field.bytes, is_long, out);
}
