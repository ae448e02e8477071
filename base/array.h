/* Growable arrays. All zero is an empty one; free(array.items) releases it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ARRAY(type)                                                   \
	struct {                                                      \
		type *items; /* NOLINT(bugprone-macro-parentheses) */ \
		size_t count, capacity;                               \
	}

/* Makes room for `extra` more items. False: out of memory, and the array is unchanged. */
#define ARRAY_RESERVE(array, extra)                                                \
	((array)->capacity - (array)->count >= (extra) ||                          \
	 array_grow(&(array)->items, &(array)->capacity, (array)->count + (extra), \
		    sizeof(__typeof__(*(array)->items))))

/* Appends one item. False: out of memory. */
#define ARRAY_PUSH(array, ...) \
	(ARRAY_RESERVE(array, 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

/* How many of `count` items come before the first for which `is_before`, of item `i`, is false. */
#define PARTITION_POINT(count, i, is_before)                             \
	({                                                               \
		size_t low_ = 0;                                         \
		for (size_t high_ = (count); low_ < high_;) {            \
			/* NOLINTNEXTLINE(bugprone-macro-parentheses) */ \
			size_t i = low_ + (high_ - low_) / 2;            \
			if (is_before)                                   \
				low_ = (i) + 1;                          \
			else                                             \
				high_ = (i);                             \
		}                                                        \
		low_;                                                    \
	})

bool array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
