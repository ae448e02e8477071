#include "kernel/decode/print_filter.h"

#include <ctype.h>

static bool take_prefix(struct span *text, const char *prefix)
{
	if (!prefix)
		return true;
	if (!span_starts_with(*text, prefix))
		return false;
	*text = span_of(text->data + strlen(prefix), text->size - strlen(prefix));
	return true;
}

static bool rule_matches(const FtraceConfig__PrintFilter__Rule *rule, struct span text)
{
	if (!rule->atrace_msg)
		return take_prefix(&text, rule->prefix);
	if (!take_prefix(&text, rule->atrace_msg->type) || !take_prefix(&text, "|"))
		return false;
	while (text.size && isdigit(text.data[0]))
		text = span_of(text.data + 1, text.size - 1);
	return take_prefix(&text, "|") && take_prefix(&text, rule->atrace_msg->prefix);
}

bool print_filter_allows(const FtraceConfig__PrintFilter *filter, struct span marker)
{
	for (size_t i = 0; i < filter->n_rules; i++)
		if (rule_matches(filter->rules[i], marker))
			return filter->rules[i]->allow;
	return true;
}
