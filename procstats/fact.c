#include "procstats/fact.h"

#include "base/macros.h"

/* An empty list keeps no more room than this, so that one large scan leaves nothing behind. */
#define IDLE_CAPACITY 1024

struct command *command_new(struct span arguments, bool is_comm)
{
	struct command *command = malloc(sizeof(*command) + arguments.size + 1);

	if (!command)
		return NULL;
	command->holders = 0;
	command->size = (uint32_t)arguments.size;
	command->is_comm = is_comm;
	memcpy(command->text, arguments.data, arguments.size);
	command->text[arguments.size] = '\0';
	return command;
}

void fact_set_comm(struct fact *fact, const char *name)
{
	memset(fact->comm, 0, sizeof(fact->comm));
	memcpy(fact->comm, name, strnlen(name, sizeof(fact->comm) - 1));
	fact->has_comm = true;
}

void fact_release(struct fact *fact)
{
	free(fact->command);
	free(fact->nested_ids);
}

void fact_list_add(fact_list *list, struct fact *fact)
{
	if (!ARRAY_PUSH(list, *fact))
		fact_release(fact);
}

void fact_list_take(fact_list *list, fact_list *from)
{
	if (!list->count && from->count) {
		free(list->items);
		*list = *from;
		*from = (fact_list){ 0 };
	}
	for (size_t i = 0; i < from->count; i++)
		fact_list_add(list, &from->items[i]);
	from->count = 0;
}

static int by_time(const void *left, const void *right)
{
	const struct fact *a = left;
	const struct fact *b = right;

	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return a->kind - b->kind;
}

void fact_list_sort(fact_list *list)
{
	for (size_t i = 1; i < list->count; i++) {
		if (by_time(&list->items[i - 1], &list->items[i]) > 0) {
			qsort(list->items, list->count, sizeof(list->items[0]), by_time);
			return;
		}
	}
}

void fact_list_drop(fact_list *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fact_release(&list->items[i]);
	list->count -= count;
	if (list->count) {
		memmove(list->items, list->items + count, list->count * sizeof(list->items[0]));
	} else if (list->capacity > IDLE_CAPACITY) {
		free(list->items);
		*list = (fact_list){ 0 };
	}
}

void fact_list_clear(fact_list *list)
{
	fact_list_drop(list, list->count);
	free(list->items);
	*list = (fact_list){ 0 };
}
