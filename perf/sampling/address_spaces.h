/*
 * Which code each process has where. The kernel's records keep this up to date, in the order of
 * time; /proc is read only for what was there before them.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "perf/binary.h"

#define PROGRAM_NAME_SIZE 512

struct code_mapping {
	uint64_t start, end, offset;
	struct binary *binary; /* NULL: anonymous memory */
	bool was_sought;
};

struct address_space {
	int32_t pid;
	ARRAY(struct code_mapping) mappings; /* in order, without overlaps */
	bool has_mappings;		     /* else /proc is still to be read */
	bool is_followed; /* it was asked for by pid, or descends from one that was */
	bool is_program_sure;
	char *program; /* its first argument, or else its thread's name; NULL until asked for */
	struct binary *generated;
	uint64_t exited_ns; /* of its first thread, or 0 */
};

struct address_spaces {
	struct map by_pid;   /* of struct address_space */
	struct map binaries; /* of struct binary *, by device, inode and path */
	struct address_space *last;
};

#define ADDRESS_SPACES_INIT \
	((struct address_spaces){ MAP_OF(struct address_space), MAP_OF(struct binary *) })

/* An executable mapping, as a record or a line of /proc/PID/maps gives it. */
struct mapping_report {
	uint64_t start, end, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	struct span path;
};

void address_spaces_clear(struct address_spaces *spaces);
/* A pointer lasts until the next sweep or fork. NULL: unknown, or for get, out of memory. */
struct address_space *address_spaces_find(struct address_spaces *spaces, int32_t pid);
struct address_space *address_spaces_get(struct address_spaces *spaces, int32_t pid);
void address_spaces_forget(struct address_spaces *spaces, int32_t pid);

void address_spaces_fork(struct address_spaces *spaces, int32_t parent, int32_t parent_tid,
			 int32_t child);
void address_space_exec(struct address_space *space, struct span comm);
/* With `open_now`, the file is opened while its process is most likely still there. */
void address_spaces_map(struct address_spaces *spaces, struct address_space *space, int32_t tid,
			const struct mapping_report *report, bool open_now);
/* Records were lost. */
void address_spaces_distrust(struct address_spaces *spaces, uint64_t now_ns);
/* Forgets processes that are gone, and closes files that nobody has used for a while. */
void address_spaces_sweep(struct address_spaces *spaces, uint64_t now_ns);

/* Reads /proc, if it has to, through any thread of the process. */
void address_spaces_load(struct address_spaces *spaces, struct address_space *space, int32_t tid);
struct code_mapping *address_space_find(const struct address_space *space, uint64_t address);
/* Opens its file through this thread, if no other process has led to it. */
void code_mapping_seek(struct code_mapping *mapping, int32_t tid);
/* The binary for its anonymous mappings. NULL: out of memory. */
struct binary *address_space_generated(struct address_space *space, int32_t tid, uint64_t now_ns);
/* Never NULL. Right after an exec the arguments are not in place; `is_final` stops the retries. */
const char *address_space_program(struct address_space *space, bool is_final);
