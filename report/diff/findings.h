/* Tells a change from noise. docs/sharing.md gives the thresholds. */
#pragma once

#include "report/diff/measures.h"

struct comparison {
	const struct measures *measures;
	bool is_job;	  /* two commands, rather than two stretches of time */
	double scale;	  /* makes the good run's totals comparable with the bad one's */
	double length_ns; /* the shorter of the two, after scaling */
	double good_length_ns;
	double wanted_ratio; /* a smaller change than usual that the user cares about, or 0 */
	bool is_comparable[MEASURE_KINDS];
};

/* Largest effect first. */
json_t *findings_json(const struct comparison *comparison);
