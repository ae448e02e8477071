/* What the command line can do to running recordings. Each prints, and returns the exit status. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `wanted` is a name or a pid; NULL means the only recording, or for a trigger all of them. */
int action_list(bool as_json);
/* The list, then programs and data sources; or with `is_raw`, all as a TracingServiceState. */
int action_query(bool is_raw, bool is_long);
int action_flush(const char *wanted);
int action_stop(const char *wanted);
/* With no `path`, the recording names the file. */
int action_snapshot(const char *wanted, const char *path, bool no_clobber, bool for_bugreport);
int action_trigger(const char *wanted, const char *name);

/* For a config's activate_triggers: like perfetto, it neither waits nor minds who listens. */
int action_activate_triggers(char *const *names, size_t count);
/* The recording with the highest bugreport_score, or with `all` each that has one. */
int action_save_for_bugreport(const char *path, bool all);
int action_is_detached(const char *key);
int action_attach(const char *key, bool stop);
