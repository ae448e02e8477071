/* Corrects the times in a page as its trace.dat asks: from ticks, or from a guest's clock. */
#pragma once

#include "kernel/trace_dat/file.h"

/* The file's constant offset is left to the decoder. */
void dat_correct_times(const struct dat_file *file, uint32_t cpu, uint8_t *page, size_t page_size);
