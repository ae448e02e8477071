/* What each user's producers may hold of the recorder's connections and memory. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "base/map.h"

#define ACCOUNT_MOST_BYTES (256 * MIB)

struct user_limits {
	struct map accounts;
	unsigned connections, most_connections;
	size_t bytes;
};

/* Lives while it has a connection or a byte charged to it. */
struct account {
	struct user_limits *user_limits;
	uid_t uid;
	unsigned connections;
	size_t bytes;
};

void user_limits_init(struct user_limits *user_limits);
unsigned user_limits_connections_per_user(const struct user_limits *user_limits);

/* Counts in a connection. NULL: the user, or all users together, have too many. */
struct account *account_connect(struct user_limits *user_limits, uid_t uid);
void account_disconnect(struct account *account);
bool account_charge(struct account *account, size_t bytes);
void account_refund(struct account *account, size_t bytes);

/* map_put and map_remove, with the entry charged. The key must be new. */
void *account_put(struct account *account, struct map *map, const void *key, size_t key_size);
void account_remove(struct account *account, struct map *map, void *value);

/* Growing bytes that are charged to an account. All zero is an empty one. */
struct user_bytes {
	uint8_t *data;
	size_t size, capacity;
};

/* False: out of memory, or over the account's limit. */
bool user_bytes_reserve(struct user_bytes *store, struct account *account, size_t extra);
bool user_bytes_append(struct user_bytes *store, struct account *account, struct span bytes);
bool user_bytes_set(struct user_bytes *store, struct account *account, struct span bytes);
void user_bytes_drop_front(struct user_bytes *store, size_t size);
void user_bytes_clear(struct user_bytes *store, struct account *account);

static inline struct span user_bytes_span(const struct user_bytes *store)
{
	return span_of(store->data, store->size);
}
