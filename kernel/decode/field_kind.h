/* Tells what a field holds from its declaration, its name and the way the kernel prints it. */
#pragma once

#include "kernel/decode/format.h"

/* Sets kind and element_size, and may set is_array. */
void field_classify(struct field *field, unsigned word_size);

bool field_is_thread_id(const struct field *field);
bool field_is_inode(const struct field *field);
/* The field that names the filesystem of an event's inodes, or NULL. */
const struct field *format_find_device(const struct format *format);
