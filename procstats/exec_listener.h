/*
 * Catches command lines before short processes end. A real-time thread wakes for each exec and for
 * nothing else; the connector's other events wait in a second socket until they are collected.
 */
#pragma once

#include "base/loop.h"
#include "procstats/fact.h"

struct exec_listener;

/* `piled_up` runs on the loop when many facts await collection. `parts` are enum proc_part. */
struct exec_listener *exec_listener_new(int proc_root, unsigned parts, struct loop *loop,
					void (*piled_up)(void *context), void *context,
					struct error *err);
void exec_listener_free(struct exec_listener *listener); /* NULL is fine */
/* Adds all that was learnt since the last call. Never blocks. */
void exec_listener_collect(struct exec_listener *listener, fact_list *facts);

bool exec_listener_has_missed_execs(struct exec_listener *listener);
bool exec_listener_is_real_time(const struct exec_listener *listener);
