#include "trace/duration_watch.h"

#include <stdlib.h>
#include <unistd.h>

#define MOST_NESTS 32768
#define MOST_OPEN 8 /* in one nest; deeper ones that have a rule are within those */
#define CHECK_PERIOD_NS UINT64_C(50000000)

struct open_duration {
	struct duration_start start; /* its name is in `name` */
	unsigned depth;
	bool has_fired;
	char name[DURATION_NAME_SIZE];
};

struct duration_nest {
	unsigned depth;
	struct open_duration outermost;
	ARRAY(struct open_duration) inner;
};

int duration_watch_init(struct duration_watch *watch, const struct source_env *env,
			struct error *err)
{
	*watch = (struct duration_watch){ env, .nests = MAP_OF(struct duration_nest) };
	for (size_t i = 0; i < env->options->trigger_on_count; i++) {
		struct duration_rule rule;

		if (!duration_rule_kind(env->options->trigger_on[i]))
			continue;
		if (duration_rule_parse(env->options->trigger_on[i], &rule, err) < 0)
			return -err->code;
		if (!ARRAY_PUSH(&watch->rules, rule))
			return error_no_memory(err);
	}
	return 0;
}

static void release_nest(void *value)
{
	free(((struct duration_nest *)value)->inner.items);
}

static void remove_nest(struct duration_watch *watch, struct duration_nest *nest)
{
	release_nest(nest);
	map_remove(&watch->nests, nest);
}

void duration_watch_forget_all(struct duration_watch *watch)
{
	map_clear(&watch->nests, release_nest);
}

void duration_watch_release(struct duration_watch *watch)
{
	duration_watch_forget_all(watch);
	free(watch->rules.items);
}

bool duration_watch_has(const struct duration_watch *watch, enum duration_kind kind)
{
	for (size_t i = 0; i < watch->rules.count; i++)
		if (watch->rules.items[i].kind == kind)
			return true;
	return false;
}

const struct duration_rule *duration_watch_rule(const struct duration_watch *watch,
						enum duration_kind kind, struct span name)
{
	const struct duration_rule *found = NULL;

	for (size_t i = 0; i < watch->rules.count; i++) {
		const struct duration_rule *rule = &watch->rules.items[i];

		if (rule->kind == kind && (!found || rule->limit_ns < found->limit_ns) &&
		    duration_rule_matches(rule, name))
			found = rule;
	}
	return found;
}

static void set_open(struct open_duration *open, const struct duration_start *start, unsigned depth)
{
	size_t size = MIN(start->name.size, sizeof(open->name) - 1);

	open->start = *start;
	open->depth = depth;
	open->has_fired = false;
	if (size)
		memcpy(open->name, start->name.data, size);
	open->name[size] = '\0';
}

void duration_watch_begin(struct duration_watch *watch, struct duration_key key,
			  struct duration_start start)
{
	struct duration_nest *nest = map_find(&watch->nests, &key, sizeof(key));

	if (nest) {
		nest->depth++;
		if (start.rule && nest->inner.count < MOST_OPEN && ARRAY_RESERVE(&nest->inner, 1))
			set_open(&nest->inner.items[nest->inner.count++], &start, nest->depth);
		return;
	}
	if (!start.rule)
		return;
	if (map_count(&watch->nests) >= MOST_NESTS)
		remove_nest(watch, map_first(&watch->nests));
	if ((nest = map_put(&watch->nests, &key, sizeof(key), NULL)))
		set_open(&nest->outermost, &start, 0);
}

static void judge(struct duration_watch *watch, struct open_duration *open, uint64_t time_ns,
		  bool is_unfinished)
{
	const struct duration_start *start = &open->start;

	if (open->has_fired || time_ns <= start->time_ns ||
	    time_ns - start->time_ns <=
		    start->rule->limit_ns + (is_unfinished ? DURATION_GRACE_NS : 0))
		return;
	open->has_fired = true;

	struct slow_subject subject = {
		start->rule->kind,	  start->pid,	start->tid, start->time_ns,
		time_ns - start->time_ns, is_unfinished
	};
	struct trigger_request request = { start->rule->text, "tracetap", geteuid(),
					   .from_kernel = true, .subject = &subject };

	memcpy(subject.name, open->name, strlen(open->name));
	if (!watch->confirm || watch->confirm(watch, &subject))
		watch->env->host->trigger(watch->env->host, &request);
}

void duration_watch_end(struct duration_watch *watch, struct duration_key key, uint64_t time_ns)
{
	struct duration_nest *nest = map_find(&watch->nests, &key, sizeof(key));

	if (!nest)
		return;
	if (!nest->depth) {
		judge(watch, &nest->outermost, time_ns, false);
		remove_nest(watch, nest);
		return;
	}
	if (nest->inner.count && nest->inner.items[nest->inner.count - 1].depth == nest->depth)
		judge(watch, &nest->inner.items[--nest->inner.count], time_ns, false);
	nest->depth--;
}

void duration_watch_forget(struct duration_watch *watch, struct duration_key key)
{
	struct duration_nest *nest = map_find(&watch->nests, &key, sizeof(key));

	if (nest)
		remove_nest(watch, nest);
}

void duration_watch_forget_scope(struct duration_watch *watch, uint32_t scope)
{
	MAP_FOR_EACH(struct duration_nest, nest, &watch->nests) {
		struct duration_key key;

		memcpy(&key, map_key(nest).data, sizeof(key));
		if (key.scope == scope)
			remove_nest(watch, nest);
	}
}

void duration_watch_check(struct duration_watch *watch, uint64_t complete_ns)
{
	if (complete_ns < watch->checked_ns + CHECK_PERIOD_NS)
		return;
	watch->checked_ns = complete_ns;
	MAP_FOR_EACH(struct duration_nest, nest, &watch->nests) {
		judge(watch, &nest->outermost, complete_ns, true);
		for (size_t i = 0; i < nest->inner.count; i++)
			judge(watch, &nest->inner.items[i], complete_ns, true);
	}
}
