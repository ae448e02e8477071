#include "ftrace/function_graph.h"

#include "ftrace/pid_filter.h"

/* False if no pattern matches: an empty list would trace every function. */
static bool set_list(struct held_instance *top, const char *path, const struct name_set *patterns,
		     const char *field, struct notes *notes)
{
	size_t matched = 0;

	instance_set(top, path, "");
	NAME_SET_FOR_EACH(pattern, patterns) {
		int result = instance_add(top, path, tracefs_path("%s\n", pattern).text);

		if (result == 0)
			matched++;
		else
			notes_add(notes, NOTE_SHORTFALL, "%s: %s: %s", field, pattern,
				  result == -EINVAL ? "no function that can be traced matches"
						    : strerror(-result));
	}
	return matched || !name_set_count(patterns);
}

int function_graph_enable(struct held_instance *top, const struct ftrace_plan *plan,
			  const struct source_env *env, struct error *err)
{
	if (!set_list(top, "set_ftrace_filter", &plan->function_filters, "function_filters",
		      env->notes) ||
	    !set_list(top, "set_graph_function", &plan->function_roots, "function_graph_roots",
		      env->notes))
		return 0;
	if (pid_filter_apply(top, FILTER_FUNCTIONS, plan, env, err) < 0)
		return -err->code;

	int result =
		instance_set(top, "max_graph_depth", tracefs_path("%u", plan->function_depth).text);
	result = result ?: instance_set(top, "current_tracer", "function_graph");
	if (result < 0)
		notes_add(env->notes, NOTE_SHORTFALL, "the kernel refused the function graph: %s",
			  strerror(-result));
	return result == 0;
}
