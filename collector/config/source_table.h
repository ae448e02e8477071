/* The data sources that this program has. A new one costs a folder and a row here. */
#pragma once

#include "trace/source.h"

#define SOURCE_TABLE_MOST_ROWS 32

struct source_row {
	const struct source_type *type;
	const char *settings; /* the field of DataSourceConfig that configures it, or NULL */
	bool mentions_while_flushing; /* so the sources that name things flush after it has finished
				       */
	/* Whether its blocks give a trace worth having without any other source. NULL: always. */
	bool (*stands_alone)(const DataSourceConfig *config);
};

/* In the order of flushing: ftrace's read mentions the pids and inodes that the others name. */
extern const struct source_row source_table[];
extern const size_t source_table_size;

/* Whether the block has the row's settings field. */
bool source_row_is_configured(const struct source_row *row, const DataSourceConfig *config);
