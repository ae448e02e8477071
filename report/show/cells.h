/* How the values of a summary read in a table. Null, and a time or count of 0, give no text. */
#pragma once

#include "report/json_values.h"
#include "report/show/terminal.h"

void cell_text_value(struct cell *cell, const json_t *value);
void cell_integer(struct cell *cell, const json_t *value);
void cell_count(struct cell *cell, const json_t *value);
void cell_real(struct cell *cell, const json_t *value);
void cell_bytes(struct cell *cell, const json_t *value);
void cell_duration(struct cell *cell, const json_t *value);
/* Seconds from the trace's start, in a form that --from and --to take. */
void cell_moment(struct cell *cell, const json_t *value);
/* "name 123", for a thread or a process. */
void cell_task(struct cell *cell, const json_t *task);
/* Quoted if a shell needs that. */
void cell_shell_word(struct cell *cell, const json_t *value);
/* These take a whole row of the list that they are named for. */
void cell_process_command(struct cell *cell, const json_t *process);
/* A compiler's options would hide which file it works on, so this leaves them out. */
void shorten_command(char *line, size_t width);
void cell_wakeup_holder(struct cell *cell, const json_t *wakeup);
void cell_group(struct cell *cell, const json_t *group);
void cell_file_use(struct cell *cell, const json_t *file);
void cell_file_syncs(struct cell *cell, const json_t *file);
void cell_file_users(struct cell *cell, const json_t *file);
void cell_file_path(struct cell *cell, const json_t *file);
void cell_counter_name(struct cell *cell, const json_t *counter);
void cell_event_name(struct cell *cell, const json_t *event);
