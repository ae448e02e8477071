#include "report/replay/syscall_names.h"

#include <inttypes.h>

#include "trace/syscalls.h"

static const struct name *name_of_number(struct reader *reader, int64_t number)
{
	struct span name = syscall_name(syscall_abi_of(name_text(reader->facts.machine)), number);

	return name.size ? name_of(&reader->names, name)
			 : name_format(&reader->names, "syscall_%" PRId64, number);
}

const struct name *syscall_names_find(struct syscall_names *names, const struct step *step)
{
	if (step->role >= ROLE_NAMED_SYSCALL_ENTER) {
		const char *event = name_text(step->event->type->name);

		return name_of(&names->reader->names,
			       span_of_text(strchr(event + strlen("sys_"), '_') + 1));
	}

	int64_t number =
		(int64_t)wire_find(step->event->payload, FIELD_SysEnterFtraceEvent_id).value;
	if (number < 0)
		return NULL;
	if ((uint64_t)number >= ARRAY_SIZE(names->by_number))
		return name_format(&names->reader->names, "syscall_%" PRId64, number);
	if (!names->by_number[number])
		names->by_number[number] = name_of_number(names->reader, number);
	return names->by_number[number];
}
