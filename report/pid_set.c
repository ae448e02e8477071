#include "report/pid_set.h"

#include <ctype.h>

bool pid_set_add(struct pid_set *list, int32_t pid)
{
	if (list->count == MOST_LISTED_PIDS)
		return false;
	list->items[list->count++] = pid;
	return true;
}

bool pid_set_parse(struct pid_set *list, struct span text)
{
	int64_t pid = 0;

	for (size_t i = 0; i <= text.size; i++) {
		if (i == text.size || text.data[i] == ',') {
			if (!pid || !pid_set_add(list, (int32_t)pid))
				return false;
			pid = 0;
		} else {
			pid = pid * 10 + (text.data[i] - '0');
			if (!isdigit(text.data[i]) || pid > INT32_MAX)
				return false;
		}
	}
	return true;
}

bool pid_set_has(const struct pid_set *list, int32_t pid)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i] == pid)
			return true;
	return false;
}
