/* The forms of --trigger-on that set a limit to how long something may take. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/span.h"

/* These are the values of SlowSubject.kind. */
enum duration_kind {
	DURATION_SLICE = 1,
	DURATION_SYSCALL,
	DURATION_WAIT,
};

#define DURATION_NAME_SIZE 256

struct duration_rule {
	const char *text; /* borrowed; it is the trigger's name */
	enum duration_kind kind;
	uint64_t limit_ns;
	char pattern[DURATION_NAME_SIZE]; /* a shell pattern for the slice, call or thread */
	size_t plain_size;		  /* of its start, up to the first special character */
};

/* What broke a rule. */
struct slow_subject {
	enum duration_kind kind; /* 0: nothing */
	int32_t pid, tid;	 /* 0 where unknown */
	uint64_t start_ns, duration_ns;
	bool is_unfinished;
	char name[DURATION_NAME_SIZE];
};

/* 0 if `text` is of another form. */
enum duration_kind duration_rule_kind(const char *text);
int duration_rule_parse(const char *text, struct duration_rule *rule, struct error *err);
bool duration_rule_matches(const struct duration_rule *rule, struct span name);
