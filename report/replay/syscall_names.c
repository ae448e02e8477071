#include "report/replay/syscall_names.h"

#include <inttypes.h>

#include "trace/syscalls.h"

/* A 32-bit program's stack and libraries are here; above are small negative numbers. */
#define LOW_ADDRESS_32 0xe0000000
#define HIGH_ADDRESS_32 0xffff0000
#define MOST_UNCLEAR_CALLS 8
#define X86_64_EXECVE 59
#define I386_EXECVE 11

static enum syscall_abi native_abi(const struct syscall_names *names)
{
	return syscall_abi_of(name_text(names->reader->facts.machine));
}

static enum syscall_abi compat_abi(const struct syscall_names *names)
{
	if (native_abi(names) == SYSCALL_ABI_X86_64)
		return SYSCALL_ABI_I386;
	return native_abi(names) == SYSCALL_ABI_ARM64 ? SYSCALL_ABI_ARM : SYSCALL_ABI_UNKNOWN;
}

static const struct name *name_of_number(struct syscall_names *names, bool is_compat,
					 int64_t number)
{
	struct name_pool *pool = &names->reader->names;

	if ((uint64_t)number >= ARRAY_SIZE(names->by_number[0]))
		return name_format(pool, "syscall_%" PRId64, number);

	const struct name **known = &names->by_number[is_compat][number];
	if (!*known)
		*known = name_of(pool,
				 syscall_name(is_compat ? compat_abi(names) : native_abi(names),
					      number))
				 ?: name_format(pool, "syscall_%" PRId64, number);
	return *known;
}

static void warn(struct syscall_names *names, const struct thread *thread, bool is_sure)
{
	if (names->has_warned[is_sure])
		return;
	names->has_warned[is_sure] = true;
	notes_add(&names->reader->diagnostics.warnings, NOTE_WARNING,
		  is_sure ? "thread %d is taken for a 32-bit program, and its system calls are "
			    "named so; "
			    "syscall_events and Perfetto's UI go by the 64-bit numbers, and are "
			    "wrong for such programs"
			  : "thread %d may be a 32-bit program; if so, its system calls have the "
			    "wrong names",
		  thread->tid);
}

static void set_word_bits(struct syscall_names *names, struct thread *thread, uint8_t bits)
{
	if (bits == 32 && compat_abi(names) == SYSCALL_ABI_UNKNOWN)
		bits = 64;
	if (bits == 32)
		warn(names, thread, true);
	thread->syscall_history.word_bits = bits;
	thread->syscall_history.unclear_calls = 0;
}

/* All six registers are recorded, used or not, and a 64-bit program's mostly hold an address. */
static void learn_from_arguments(struct syscall_names *names, struct thread *thread,
				 struct span payload)
{
	struct syscall_history *history = &thread->syscall_history;
	bool has_address_32 = false;
	uint64_t arguments[6];

	if (history->word_bits == 64 && history->program == thread->name)
		return;
	if (history->word_bits == 64)
		history->word_bits = 0;
	history->program = thread->name;

	size_t count = repeated_numbers(payload, FIELD_SysEnterFtraceEvent_args, WIRE_VARINT,
					arguments, ARRAY_SIZE(arguments));
	for (size_t i = 0; i < count; i++) {
		if (arguments[i] > UINT32_MAX) {
			set_word_bits(names, thread, 64);
			return;
		}
		has_address_32 |= arguments[i] >= LOW_ADDRESS_32 && arguments[i] < HIGH_ADDRESS_32;
	}
	if (history->word_bits || !count)
		return;
	if (has_address_32)
		set_word_bits(names, thread, 32);
	else if (history->unclear_calls < MOST_UNCLEAR_CALLS)
		history->unclear_calls++;
	else if (compat_abi(names) != SYSCALL_ABI_UNKNOWN)
		warn(names, thread, false);
}

static const struct name *name_of_exec_exit(struct syscall_names *names, const struct step *step,
					    int64_t number)
{
	const struct name *name =
		name_of_number(names, step->thread->syscall_history.word_bits == 32, number);

	if (wire_find(step->event->payload, FIELD_SysExitFtraceEvent_ret).value)
		return name;
	/* x86 leaves an exec under the number that the new program has for execve. */
	if (native_abi(names) != SYSCALL_ABI_X86_64 ||
	    (number != I386_EXECVE && number != X86_64_EXECVE)) {
		set_word_bits(names, step->thread, 0);
		return name;
	}
	set_word_bits(names, step->thread, number == I386_EXECVE ? 32 : 64);
	return name_of_number(names, number == I386_EXECVE, number);
}

const struct name *syscall_names_find(struct syscall_names *names, const struct step *step)
{
	struct syscall_history *history = &step->thread->syscall_history;

	if (step->role >= ROLE_NAMED_SYSCALL_ENTER) {
		const char *event = name_text(step->event->type->name);

		return name_of(&names->reader->names,
			       span_of_text(strchr(event + strlen("sys_"), '_') + 1));
	}

	int64_t number =
		(int64_t)wire_find(step->event->payload, FIELD_SysEnterFtraceEvent_id).value;
	bool ends_exec = history->is_in_exec && step->role == ROLE_SYSCALL_EXIT;
	history->is_in_exec = false;
	if (number < 0)
		return NULL;
	if (ends_exec)
		return name_of_exec_exit(names, step, number);
	if (step->role == ROLE_SYSCALL_EXIT)
		return name_of_number(names, history->word_bits == 32, number);
	learn_from_arguments(names, step->thread, step->event->payload);

	const struct name *name = name_of_number(names, history->word_bits == 32, number);
	history->is_in_exec = span_starts_with(name_span(name), "execve");
	return name;
}
