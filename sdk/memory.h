/*
 * The library's memory. It is never malloc()'s, which would reserve an arena of 64 MiB for the
 * library's thread, and which a program that has called mlockall() would have locked.
 */
#pragma once

#include <stddef.h>

/*
 * Maps `fd` shared, or zeroed memory if it is -1. NULL on failure. Where the program locks its
 * memory, only the first `hot_size` bytes are locked.
 */
void *tracetap_memory_map(int fd, size_t size, size_t hot_size);
void tracetap_memory_unmap(void *memory, size_t size); /* NULL is fine */
