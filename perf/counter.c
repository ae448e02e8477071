#include "perf/counter.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/span.h"
#include "kernel/tracefs/tracefs.h"

#define SOFTWARE(ours, kernels) \
	[PERF_EVENTS__COUNTER__SW_##ours] = { PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##kernels }
#define HARDWARE(name) \
	[PERF_EVENTS__COUNTER__HW_##name] = { PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name }

static const struct {
	uint8_t type, config;
} generic_counters[] = {
	SOFTWARE(CPU_CLOCK, CPU_CLOCK),
	SOFTWARE(PAGE_FAULTS, PAGE_FAULTS),
	SOFTWARE(TASK_CLOCK, TASK_CLOCK),
	SOFTWARE(CONTEXT_SWITCHES, CONTEXT_SWITCHES),
	SOFTWARE(CPU_MIGRATIONS, CPU_MIGRATIONS),
	SOFTWARE(PAGE_FAULTS_MIN, PAGE_FAULTS_MIN),
	SOFTWARE(PAGE_FAULTS_MAJ, PAGE_FAULTS_MAJ),
	SOFTWARE(ALIGNMENT_FAULTS, ALIGNMENT_FAULTS),
	SOFTWARE(EMULATION_FAULTS, EMULATION_FAULTS),
	SOFTWARE(DUMMY, DUMMY),
	HARDWARE(CPU_CYCLES),
	HARDWARE(INSTRUCTIONS),
	HARDWARE(CACHE_REFERENCES),
	HARDWARE(CACHE_MISSES),
	HARDWARE(BRANCH_INSTRUCTIONS),
	HARDWARE(BRANCH_MISSES),
	HARDWARE(BUS_CYCLES),
	HARDWARE(STALLED_CYCLES_FRONTEND),
	HARDWARE(STALLED_CYCLES_BACKEND),
	HARDWARE(REF_CPU_CYCLES),
};

static struct perf_counter counter_of(uint32_t type, uint64_t config, const char *name)
{
	struct perf_counter counter = {
		{ .type = type, .size = sizeof(struct perf_event_attr), .config = config }
	};

	snprintf(counter.name, sizeof(counter.name), "%s", name);
	return counter;
}

struct perf_counter perf_counter_software(unsigned config, const char *name)
{
	return counter_of(PERF_TYPE_SOFTWARE, config, name);
}

static int resolve_generic(struct perf_counter *counter, PerfEvents__Counter number,
			   struct error *err)
{
	const ProtobufCEnumValue *value =
		protobuf_c_enum_descriptor_get_value(&perf_events__counter__descriptor, number);

	if (!value || !number)
		return error_say(err, EINVAL, "counter %d is unknown", number);
	*counter = counter_of(generic_counters[number].type, generic_counters[number].config,
			      value->name);
	return 0;
}

static int resolve_tracepoint(struct perf_counter *counter,
			      const PerfEvents__Tracepoint *tracepoint, struct error *err)
{
	const char *name = tracepoint->name ?: "";
	struct tracefs_path group = tracefs_path("%s", name);
	char *event = strpbrk(group.text, ":/");

	if (event)
		*event++ = '\0';
	if (!event || !tracefs_is_name(group.text, "_-") || !tracefs_is_name(event, "_-"))
		return error_say(err, EINVAL, "tracepoint '%s' is not written as GROUP/NAME", name);

	struct tracefs_instance *top = tracefs_open_top(err);
	if (!top)
		return error_wrap(err, "tracepoint %s", name);

	uint64_t id = tracefs_number(top, tracefs_path("events/%s/%s/id", group.text, event).text);
	if (!id)
		return error_say(err, ENODEV, "tracepoint %s is absent from this kernel", name);
	*counter = counter_of(PERF_TYPE_TRACEPOINT, id, name);
	counter->filter = tracepoint->filter && *tracepoint->filter ? tracepoint->filter : NULL;
	return 0;
}

static int resolve_raw(struct perf_counter *counter, const PerfEvents__RawEvent *raw,
		       struct error *err)
{
	uint32_t type = raw->type;
	char text[sizeof(counter->name)];

	if (raw->pmu_name && raw->has_type)
		return error_say(err, EINVAL, "raw_event takes type or pmu_name, not both");
	if (raw->pmu_name) {
		struct tracefs_path path =
			tracefs_path("/sys/bus/event_source/devices/%s/type", raw->pmu_name);

		if (!tracefs_is_name(raw->pmu_name, "_-.,:") ||
		    file_read_into(AT_FDCWD, path.text, text, sizeof(text)) <= 0)
			return error_say(err, ENODEV, "the PMU '%s' is absent from this machine",
					 raw->pmu_name);
		type = strtoul(text, NULL, 10);
	}
	snprintf(text, sizeof(text), "raw event %#llx of type %u", (unsigned long long)raw->config,
		 type);
	*counter = counter_of(type, raw->config, text);
	counter->attributes.config1 = raw->config1;
	counter->attributes.config2 = raw->config2;
	return 0;
}

static bool counts_in(const FollowerEvent *event, PerfEvents__EventModifier mode)
{
	for (size_t i = 0; i < event->n_modifiers; i++)
		if (event->modifiers[i] == mode)
			return true;
	return !event->n_modifiers;
}

#define COUNTS_IN(event, mode) \
	counts_in(event, PERF_EVENTS__EVENT_MODIFIER__EVENT_MODIFIER_COUNT_##mode)

int perf_counter_resolve(struct perf_counter *counter, const FollowerEvent *event,
			 struct error *err)
{
	int result;

	if (!!event->has_counter + !!event->tracepoint + !!event->raw_event > 1)
		return error_say(err, EINVAL, "give only one of counter, tracepoint and raw_event");
	if (event->tracepoint)
		result = resolve_tracepoint(counter, event->tracepoint, err);
	else if (event->raw_event)
		result = resolve_raw(counter, event->raw_event, err);
	else
		result = resolve_generic(counter,
					 event->counter ?: PERF_EVENTS__COUNTER__SW_CPU_CLOCK, err);
	counter->attributes.exclude_user = !COUNTS_IN(event, USERSPACE);
	counter->attributes.exclude_kernel = !COUNTS_IN(event, KERNEL);
	counter->attributes.exclude_hv = !COUNTS_IN(event, HYPERVISOR);
	return result;
}

static int explain_refusal(const struct perf_counter *counter, int code, struct error *err)
{
	uint32_t type = counter->attributes.type;
	bool is_hardware = type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT;

	if (code == EACCES || code == EPERM)
		return error_say(err, EPERM,
				 "not permitted to open %s; run as root, and in a container allow "
				 "perf_event_open and give it CAP_PERFMON",
				 counter->name);
	if (code == ENOSYS)
		return error_say(err, ENODEV,
				 "this kernel has no perf events (CONFIG_PERF_EVENTS)");
	if (code == ENOENT || code == ENODEV || code == ENXIO)
		return error_say(err, ENODEV, "%s is absent from this machine%s", counter->name,
				 is_hardware ? "; SW_CPU_CLOCK works everywhere" : "");
	if (code == EOPNOTSUPP || (code == EINVAL && is_hardware))
		return error_say(err, ENODEV, "this machine cannot count %s in the way asked for",
				 counter->name);
	return error_set(err, code, "open %s", counter->name);
}

int perf_counter_open(const struct perf_counter *counter, int32_t tid, int cpu, int leader_fd,
		      struct error *err)
{
	struct perf_event_attr attributes = counter->attributes;

	/* Tracepoints and hardware refuse CLOCK_BOOTTIME, and all of a group or ring must agree. */
	attributes.use_clockid = true;
	attributes.clockid = CLOCK_MONOTONIC;

	AUTO_FD int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, cpu, leader_fd,
				      PERF_FLAG_FD_CLOEXEC);
	if (fd < 0)
		return explain_refusal(counter, errno, err);
	if (counter->filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, counter->filter) < 0)
		return error_say(err, EINVAL, "the kernel refuses the filter '%s' on %s",
				 counter->filter, counter->name);
	return fd_take(&fd);
}
