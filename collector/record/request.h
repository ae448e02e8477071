/* What the user asked to record: a config file or the light form, with the flags applied. */
#pragma once

#include "collector/config/plan.h"
#include "collector/record/options.h"
#include "collector/session/session.h"
#include "perf/probe_targets.h"

struct record_request {
	TraceConfig *config;
	char *cgroup; /* the directory of --cgroup, or NULL */
	bool track_event_is_optional;
	struct plan plan;
	function_probe_list probes;
	struct session_options session;
};

/* Sets `config`. */
int request_load(struct record_request *request, const struct record_options *options,
		 struct notes *notes, struct error *err);
/* Sets the rest. `options` must outlive the request. */
int request_check(struct record_request *request, const struct record_options *options,
		  struct notes *notes, struct error *err);
void request_release(struct record_request *request);
