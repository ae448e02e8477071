/* The call tree behind a flame graph: of one trace, or of a bad one against a good one. */
#pragma once

#include "report/html/page.h"
#include "report/summary/profiles.h"

struct flame_graph {
	struct map names;  /* two traces have a pool each, so names meet here */
	struct map frames; /* by caller and name */
	struct flame_frame *root;
	bool has_failed;
};

void flame_graph_init(struct flame_graph *graph);
void flame_graph_clear(struct flame_graph *graph);
void flame_graph_add(struct flame_graph *graph, const struct profiles *profiles,
		     enum profile_kind kind);
/* The stacks to compare with. `scale` makes up for another length. */
void flame_graph_add_good(struct flame_graph *graph, const struct profiles *profiles,
			  enum profile_kind kind, double scale);
/* The widest frames that there is room for, or JSON's null if there are none. */
json_t *flame_graph_json(struct flame_graph *graph, struct page_draft *draft);
