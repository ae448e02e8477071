#include "report/read/machines.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "protos/wire.h"
#include "report/read/input.h"

#define PACKET(field) FIELD_TracePacket_##field
#define HOST 0

static void note_machine(struct machine_choice *choice, uint32_t machine, struct span system_info)
{
	const struct name **name = diagnostics_put(choice->names->diagnostics, &choice->by_id,
						   KEY_OF(machine), LIMIT_SEQUENCES, "machines");

	if (name && !*name)
		*name = name_of(choice->names,
				wire_find(system_info, FIELD_SystemInfo_machine_name).bytes);
}

static bool look_for_name(void *context, struct span packet, uint64_t offset)
{
	struct machine_choice *choice = context;
	struct span system_info = wire_find(packet, PACKET(system_info)).bytes;

	(void)offset;
	if (span_is(wire_find(system_info, FIELD_SystemInfo_machine_name).bytes, choice->wanted))
		choice->chosen = (uint32_t)wire_find(packet, PACKET(machine_id)).value;
	return true;
}

void machine_choice_init(struct machine_choice *choice, const char *wanted, int fd,
			 struct name_pool *names)
{
	*choice = (struct machine_choice){ names, wanted, MAP_OF(const struct name *), UINT32_MAX,
					   wanted };
	if (!wanted)
		return;

	off_t origin = lseek(fd, 0, SEEK_CUR);
	if (!wanted[strspn(wanted, "0123456789")]) {
		choice->chosen = (uint32_t)MIN(strtoull(wanted, NULL, 10), UINT32_MAX);
	} else if (origin < 0) {
		diagnostics_refuse(names->diagnostics, ESPIPE,
				   "--machine with a name needs a file, not a pipe");
	} else {
		input_read_packets(fd, look_for_name, choice, names->diagnostics);
		lseek(fd, origin, SEEK_SET);
	}
}

void machine_choice_clear(struct machine_choice *choice)
{
	map_clear(&choice->by_id, NULL);
}

bool machine_choice_admits(struct machine_choice *choice, uint32_t machine, uint32_t number,
			   struct span payload)
{
	if (number == PACKET(synchronization_marker))
		return true;
	if (!choice->has_chosen)
		choice->chosen = machine;
	if (!choice->has_chosen || choice->wanted || machine != choice->chosen ||
	    number == PACKET(system_info))
		note_machine(choice, machine,
			     number == PACKET(system_info) ? payload : span_of(NULL, 0));
	choice->has_chosen = true;
	/* The host's buffers hold every machine's data, so its account of losses is theirs too. */
	if (machine == choice->chosen || (machine == HOST && number == PACKET(trace_stats)))
		return true;
	choice->foreign_packets += !choice->wanted;
	return false;
}

void machine_choice_finish(const struct machine_choice *choice)
{
	struct diagnostics *diagnostics = choice->names->diagnostics;
	char list[300] = "";

	for (const struct name **name = map_first(&choice->by_id); name; name = map_next(name)) {
		uint32_t id;

		memcpy(&id, map_key(name).data, sizeof(id));
		snprintf(list + strlen(list), sizeof(list) - strlen(list),
			 *name ? "%s%u (%s)" : "%s%u%s", *list ? ", " : "", id, name_text(*name));
	}
	if (choice->wanted && !map_find(&choice->by_id, &choice->chosen, sizeof(choice->chosen)))
		diagnostics_refuse(diagnostics, ENOENT, "it has no machine '%.100s', only %s",
				   choice->wanted, list);
	else if (choice->foreign_packets)
		notes_add(&diagnostics->warnings, NOTE_WARNING,
			  "this is the machine %u; --machine chooses among %s", choice->chosen,
			  list);
}
