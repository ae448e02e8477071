/* A tree of plain files laid out like tracefs, in the test's directory. */
#pragma once

/* Makes the tree "tracing", with a few events and two CPUs, and returns its top level. */
struct tracefs_instance *fake_tracefs(void);
/* Writes a file of the tree, and makes the directories above it. */
void fake_tracefs_put(const char *path, const char *text);
const char *fake_tracefs_get(const char *path);
