/* The part of the recording that one file holds, and the names that it therefore needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Its times are those of writing packets. */
struct extent {
	uint64_t file;	/* its serial, for extent_takes_name; 0: it takes every name */
	bool has_names; /* all that came through sequence_init_names, so none needs describing */
	bool is_unfinished; /* more will come, so only names are wanted */
	uint64_t from_ns;   /* it has no events from before this time */
	uint64_t until_ns;  /* nor, unless this is 0, from after it */
};

/* Whether the file may mention a name first mentioned after one time, and last at another. */
static inline bool extent_overlaps(const struct extent *extent, uint64_t after_ns, uint64_t last_ns)
{
	return last_ns >= extent->from_ns && (!extent->until_ns || after_ns <= extent->until_ns);
}

#define FILE_SET_SPAN 32

/* The files that have a name. Several pieces of a rotation are open at once, and take turns. */
struct file_set {
	uint32_t newest; /* a serial */
	uint32_t recent; /* a bit for that file, and for each one before it */
};

/* Adds the extent's file to those that have a name. False if it has it already. */
static inline bool extent_takes_name(const struct extent *extent, struct file_set *files)
{
	uint32_t file = (uint32_t)extent->file;

	if (!file)
		return true;
	if (file > files->newest) {
		uint32_t step = file - files->newest;

		*files =
			(struct file_set){ file, step < FILE_SET_SPAN ? files->recent << step : 0 };
	}

	uint32_t age = files->newest - file;
	uint32_t bit = age < FILE_SET_SPAN ? UINT32_C(1) << age : 0;
	bool is_new = !(files->recent & bit);

	files->recent |= bit;
	return is_new;
}
