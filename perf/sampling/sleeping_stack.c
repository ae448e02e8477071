#include "perf/sampling/sleeping_stack.h"

#include <sys/uio.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "perf/sampling/task_status.h"

#define WINDOW_SIZE 4096 /* no more than a page */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define MOST_KERNEL_FRAMES 64

struct live_window {
	struct stack_window window;
	int32_t tid;
	int pagemap_fd;
	uint8_t bytes[WINDOW_SIZE];
};

/* Only pages that are in memory: the program could make a fault last for ever. */
static bool move_window(struct stack_window *window, uint64_t address)
{
	struct live_window *live = CONTAINER_OF(window, struct live_window, window);
	uint64_t start = address - address % WINDOW_SIZE;
	struct iovec local = { live->bytes, WINDOW_SIZE };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec remote = { (void *)(uintptr_t)start, WINDOW_SIZE };
	uint64_t page;

	window->bytes.size = 0;
	if (pread(live->pagemap_fd, &page, sizeof(page),
		  (off_t)(start / sysconf(_SC_PAGESIZE) * sizeof(page))) != sizeof(page) ||
	    !(page & PAGE_IS_PRESENT) ||
	    process_vm_readv(live->tid, &local, 1, &remote, 1, 0) != WINDOW_SIZE)
		return false;
	window->address = start;
	window->bytes = span_of(live->bytes, WINDOW_SIZE);
	return true;
}

static struct call_stack *walk_live(struct stack_walker *walker, const struct call_stack *inner,
				    size_t kept, const struct sample_record *thread,
				    struct unwind_cursor *cursor)
{
	AUTO_FD int pagemap_fd = open(task_path(thread->tid, "pagemap").text, O_RDONLY | O_CLOEXEC);
	struct live_window live = { { .move = move_window }, thread->tid, pagemap_fd };

	return stack_walker_extend(walker, inner, kept, thread, cursor, &live.window);
}

struct call_stack *sleeping_stack_extend(struct stack_walker *walker, const struct call_stack *cut,
					 const struct sample_record *thread,
					 struct unwind_cursor *cursor)
{
	return walk_live(walker, cut, cut->count - 1, thread, cursor);
}

/* Lines of "[<0>] name+0x12/0x40". */
static size_t read_kernel_frames(struct stack_walker *walker, int32_t tid,
				 struct stack_frame *frames[MOST_KERNEL_FRAMES])
{
	char text[8 * KIB];
	size_t count = 0;

	if (file_read_into(AT_FDCWD, task_path(tid, "stack").text, text, sizeof(text)) < 0)
		return 0;
	for (const char *name = text; count < MOST_KERNEL_FRAMES && (name = strstr(name, ">] "));) {
		name += strlen(">] ");
		frames[count] = stack_frame_new(binary_module(walker->kernel));
		if (!frames[count])
			break;
		frames[count++]->name =
			*name == '0' ? strdup("[kernel]") : strndup(name, strcspn(name, "+\n"));
	}
	return count;
}

/* The file holds "running", or a system call and its arguments, and then the sp and the pc. */
static bool read_position(int32_t tid, uint64_t *sp, uint64_t *pc)
{
	char text[256];
	char *last =
		file_read_into(AT_FDCWD, task_path(tid, "syscall").text, text, sizeof(text)) > 0
			? strrchr(text, ' ')
			: NULL;

	if (!last)
		return false;
	*pc = strtoull(last, NULL, 16);
	*last = '\0';
	last = strrchr(text, ' ');
	*sp = last ? strtoull(last, NULL, 16) : 0;
	return *pc;
}

struct call_stack *sleeping_stack_read(struct stack_walker *walker,
				       const struct sample_record *thread, bool has_kernel_frames,
				       bool has_user_frames)
{
	struct stack_frame *frames[MOST_KERNEL_FRAMES];
	struct unwind_cursor cursor = { walker->machine };
	uint64_t sp;
	uint64_t pc;

	if (!read_position(thread->tid, &sp, &pc))
		return NULL;

	size_t count = has_kernel_frames ? read_kernel_frames(walker, thread->tid, frames) : 0;
	struct call_stack *inner =
		call_stack_new(frames, count, has_user_frames ? STACK_FOREIGN : STACK_WHOLE);
	for (size_t i = 0; i < count; i++)
		stack_frame_release(frames[i]);
	if (!inner || !has_user_frames || !walker->machine)
		return inner;
	unwind_cursor_set(&cursor, walker->machine->sp, sp);
	unwind_cursor_set(&cursor, walker->machine->pc, pc);

	struct call_stack *whole = walk_live(walker, inner, count, thread, &cursor);
	call_stack_release(inner);
	return whole;
}
