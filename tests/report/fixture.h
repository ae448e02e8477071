/* Writing small traces as text, and checking what report and dump make of them. */
#pragma once

#include <jansson.h>

#include "tests/support/shell.h"
#include "tests/support/test.h"

/* Pieces of a trace in the protobuf text format. Thread N is called "tN". */
#define PACKET(body) "packet { " body " } "
#define ON_CPU(cpu, ...) "packet { ftrace_events { cpu: " #cpu " ", __VA_ARGS__, " } } "
#define EVENT(time, tid, payload) "event { timestamp: " #time " pid: " #tid " " payload " } "
#define SWITCH(time, old, state, next)                                                       \
	EVENT(time, old,                                                                     \
	      "sched_switch { prev_comm: 't" #old "' prev_pid: " #old " prev_state: " #state \
	      " next_comm: 't" #next "' next_pid: " #next " }")
#define WAKE(time, by, tid) EVENT(time, by, "sched_waking { comm: 't" #tid "' pid: " #tid " }")
#define FORK(time, by, pid) EVENT(time, by, "task_newtask { pid: " #pid " comm: 't" #by "' }")
#define CLONE(time, by, tid) EVENT(time, by, "task_newtask { pid: " #tid " clone_flags: 65536 }")
#define RENAME(time, tid, name) \
	EVENT(time, tid, "task_rename { pid: " #tid " newcomm: '" name "' }")
#define MARKER(time, tid, text) EVENT(time, tid, "print { buf: '" text "\\n' }")
#define FILE_EVENT(time, tid, name, inode)                                               \
	EVENT(time, tid,                                                                 \
	      "generic { event_name: '" name "' field { name: 'dev' uint_value: 2049 } " \
	      "field { name: 'ino' uint_value: " #inode " } }")
#define PATH(inode, path)                                                               \
	PACKET("inode_file_map { block_device_id: 2049 entries { inode_number: " #inode \
	       " paths: '" path "' } }")
#define PROCESS(pid, parent, arguments)                                                          \
	PACKET("process_tree { processes { pid: " #pid " ppid: " #parent " cmdline: [" arguments \
	       "] } }")
#define THREAD(tid, pid) PACKET("process_tree { threads { tid: " #tid " tgid: " #pid " } }")
#define ATTRIBUTE(key, value) PACKET("trace_attributes { attribute { key: '" key "' " value " } }")
#define LINUX(release)                                                            \
	PACKET("system_info { utsname { sysname: 'Linux' release: '" release "' " \
	       "machine: 'x86_64' } }")

/* Writes the pieces to t.pftrace, which the functions below read. */
#define write_trace(...) write_trace_pieces(__VA_ARGS__, NULL)
void write_trace_pieces(const char *first, ...) __attribute__((sentinel));
const char *report_text(const char *options);
const char *dump_text(const char *options);
/* Lasts until the next call. */
json_t *report_json(const char *options);

/* `path` is keys and indexes, as in "processes/0/pid". The value must exist. */
json_t *json_at(json_t *root, const char *path);
long long number_at(json_t *root, const char *path);
/* `pattern` is JSON with ' for ". Its objects may leave members out; its lists are whole. */
void assert_json(json_t *root, const char *path, const char *pattern);
/* The one entry of a list whose `key` matches the pattern. */
json_t *json_entry(json_t *list, const char *key, const char *pattern);
