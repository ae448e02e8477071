#include "report/read/polled_counters.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "protos/system.pb-c.h"

/* In each message of a poll, the first field says what the others are about. */
#define SUBJECT_FIELD 1
#define LONGEST_PREFIX 128

struct counter_poll {
	struct batches *batches;
	struct clock_time time;
	int32_t pid;
};

static void add_counter(const struct counter_poll *poll, const struct name *name, uint64_t value)
{
	struct mark mark = {
		.kind = MARK_COUNTER, .name = name, .id = (uint32_t)poll->pid, .is_polled = true
	};

	mark_set_whole(&mark, (int64_t)value);
	batches_add_mark(poll->batches, poll->time, &mark, NULL, 0, span_of(NULL, 0));
}

static void add_members(const struct counter_poll *poll, const char *prefix,
			const ProtobufCMessageDescriptor *type, struct span message)
{
	struct name_pool *names = poll->batches->types->names;
	struct wire_field field;

	WIRE_FOR_EACH(field, message) {
		const ProtobufCFieldDescriptor *member =
			protobuf_c_message_descriptor_get_field(type, field.number);

		if (!member || field.number == SUBJECT_FIELD || field.type != WIRE_VARINT ||
		    member->label == PROTOBUF_C_LABEL_REPEATED)
			continue;
		add_counter(poll,
			    strcmp(member->name, "value") == 0
				    ? name_format(names, "%s", prefix)
				    : name_format(names, "%s.%s", prefix, member->name),
			    field.value);
	}
}

/* "MEMINFO_MEM_FREE" gives "meminfo.mem_free". */
static void name_by_enum(char *prefix, const char *constant)
{
	snprintf(prefix, LONGEST_PREFIX, "%s", constant);
	for (char *at = prefix; *at; at++)
		*at = (char)tolower(*at);
	prefix = strchr(prefix, '_');
	if (prefix)
		*prefix = '.';
}

static void add_entry(const struct counter_poll *poll, const ProtobufCFieldDescriptor *list,
		      struct span entry)
{
	const ProtobufCFieldDescriptor *subject_type =
		protobuf_c_message_descriptor_get_field(list->descriptor, SUBJECT_FIELD);
	struct wire_field subject = wire_find(entry, SUBJECT_FIELD);
	const ProtobufCEnumValue *constant =
		subject_type->type == PROTOBUF_C_TYPE_ENUM
			? protobuf_c_enum_descriptor_get_value(subject_type->descriptor,
							       (int)subject.value)
			: NULL;
	char prefix[LONGEST_PREFIX];

	if (constant)
		name_by_enum(prefix, constant->name);
	else if (subject.bytes.size)
		snprintf(prefix, sizeof(prefix), "%s.%.*s", list->name, (int)subject.bytes.size,
			 subject.bytes.data);
	else
		snprintf(prefix, sizeof(prefix), "%s.%" PRIu64, list->name, subject.value);
	add_members(poll, prefix, list->descriptor, entry);
}

void polled_read_system(struct batches *batches, struct span sys_stats, struct clock_time time)
{
	struct counter_poll poll = { batches, time };
	struct wire_field field;
	uint32_t last_number = 0;
	unsigned index = 0;

	WIRE_FOR_EACH(field, sys_stats) {
		const ProtobufCFieldDescriptor *member = protobuf_c_message_descriptor_get_field(
			&sys_stats__descriptor, field.number);

		index = field.number == last_number ? index + 1 : 0;
		last_number = field.number;
		if (!member || field.number == FIELD_SysStats_collection_end_timestamp)
			continue;
		if (member->type == PROTOBUF_C_TYPE_MESSAGE)
			add_entry(&poll, member, field.bytes);
		else if (field.type == WIRE_VARINT)
			add_counter(
				&poll,
				member->label == PROTOBUF_C_LABEL_REPEATED
					? name_format(batches->types->names, "%s.%u", member->name,
						      index)
					: name_format(batches->types->names, "%s", member->name),
				field.value);
	}
}

void polled_read_battery(struct batches *batches, struct span battery, struct clock_time time)
{
	struct span name = wire_find(battery, FIELD_BatteryCounters_name).bytes;
	struct counter_poll poll = { batches, time };
	struct wire_field field;

	WIRE_FOR_EACH(field, battery) {
		const ProtobufCFieldDescriptor *member = protobuf_c_message_descriptor_get_field(
			&battery_counters__descriptor, field.number);
		float percent;

		if (!member || field.type == WIRE_BYTES)
			continue;
		memcpy(&percent, &field.value, sizeof(percent));
		/* Drivers give whole percents. */
		if (field.type == WIRE_FIXED32)
			field.value =
				percent >= 0 && percent <= 1000 ? (uint64_t)(percent + 0.5F) : 0;
		add_counter(&poll,
			    name_format(batches->types->names, "battery.%.*s%s%s",
					(int)MIN(name.size, LONGEST_PREFIX),
					name.size ? (const char *)name.data : "",
					name.size ? "." : "", member->name),
			    field.value);
	}
}

void polled_read_processes(struct batches *batches, struct span process_stats,
			   struct clock_time time)
{
	struct wire_field field;

	WIRE_FOR_EACH(field, process_stats) {
		struct counter_poll poll = {
			batches, time,
			(int32_t)wire_find(field.bytes, FIELD_ProcessStats_Process_pid).value
		};

		if (field.number == FIELD_ProcessStats_processes)
			add_members(&poll, "process", &process_stats__process__descriptor,
				    field.bytes);
	}
}

const char *polled_unit_of(const struct name *name)
{
	return span_starts_with(name_span(name), "meminfo.") ? "kB" : "";
}
