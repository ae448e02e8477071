/*
 * Catches command lines before short processes end. A real-time thread wakes for each exec and for
 * nothing else; the connector's other events wait in a second socket until they are collected.
 */
#pragma once

#include "base/loop.h"
#include "procstats/fact.h"

struct catcher;

/* `piled_up` runs on the loop when many facts await collection. `parts` are enum proc_part. */
struct catcher *catcher_new(int proc_root, unsigned parts, struct loop *loop,
			    void (*piled_up)(void *context), void *context, struct error *err);
void catcher_free(struct catcher *catcher); /* NULL is fine */
/* Adds all that was learnt since the last call. Never blocks. */
void catcher_collect(struct catcher *catcher, fact_list *facts);

bool catcher_has_missed_execs(struct catcher *catcher);
bool catcher_is_real_time(const struct catcher *catcher);
