#include "report/html/diff_page.h"

#include "report/html/flame.h"

#define MOST_FINDINGS 500
#define MOST_NOTES 50

static const char script[] =
#include "report/html/diff.js.inc"
	;

struct diff_page {
	const json_t *diff;
	struct flame_graph cpu_stacks, blocked_stacks;
};

static json_t *make_data(void *context, struct page_draft *draft)
{
	struct diff_page *page = context;

	return json_joined(page_trimmed(draft, page->diff, MOST_NOTES),
			   json_pack("{so so so}", "findings",
				     page_rows(draft, json_object_get(page->diff, "findings"),
					       MOST_FINDINGS, "changes"),
				     "cpu_stacks", flame_graph_json(&page->cpu_stacks, draft),
				     "blocked_stacks",
				     flame_graph_json(&page->blocked_stacks, draft)));
}

static bool has_profile(const struct profiles *profiles, enum profile_kind kind)
{
	MAP_FOR_EACH(struct profile_entry, entry, &profiles->entries)
		if (entry->timebase->kind == kind)
			return true;
	return false;
}

static void grow(struct flame_graph *graph, enum profile_kind kind, const struct profiles *good,
		 const struct profiles *bad, double scale)
{
	flame_graph_init(graph);
	if (!has_profile(good, kind))
		return;
	flame_graph_add(graph, bad, kind);
	flame_graph_add_good(graph, good, kind, scale);
}

bool diff_page_print(const json_t *diff, const struct profiles *good, const struct profiles *bad,
		     FILE *out)
{
	double scale = json_number_value(json_object_get(diff, "scale"));
	struct diff_page page = { diff };

	grow(&page.cpu_stacks, PROFILE_CPU, good, bad, scale);
	grow(&page.blocked_stacks, PROFILE_BLOCKED, good, bad, scale);

	bool is_made =
		page_print(&(struct page_recipe){ "What changed", script, make_data, &page }, out);
	flame_graph_clear(&page.cpu_stacks);
	flame_graph_clear(&page.blocked_stacks);
	return is_made;
}
