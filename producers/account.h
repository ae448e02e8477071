/* What each user's producers may hold of the recorder's connections and memory. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "base/map.h"

#define ACCOUNT_MOST_BYTES (256 * MIB)

struct ledger {
	struct map accounts;
	unsigned connections, most_connections;
	size_t bytes;
};

/* Lives while it has a connection or a byte charged to it. */
struct account {
	struct ledger *ledger;
	uid_t uid;
	unsigned connections;
	size_t bytes;
};

void ledger_init(struct ledger *ledger);
unsigned ledger_connections_per_user(const struct ledger *ledger);

/* Counts in a connection. NULL: the user, or all users together, have too many. */
struct account *account_connect(struct ledger *ledger, uid_t uid);
void account_disconnect(struct account *account);
bool account_charge(struct account *account, size_t bytes);
void account_refund(struct account *account, size_t bytes);

/* map_put and map_remove, with the entry charged. The key must be new. */
void *account_put(struct account *account, struct map *map, const void *key, size_t key_size);
void account_remove(struct account *account, struct map *map, void *value);

/* Growing bytes that are charged to an account. All zero is an empty one. */
struct stash {
	uint8_t *data;
	size_t size, capacity;
};

/* False: out of memory, or over the account's limit. */
bool stash_reserve(struct stash *stash, struct account *account, size_t extra);
bool stash_append(struct stash *stash, struct account *account, struct span bytes);
bool stash_set(struct stash *stash, struct account *account, struct span bytes);
void stash_drop_front(struct stash *stash, size_t size);
void stash_clear(struct stash *stash, struct account *account);

static inline struct span stash_span(const struct stash *stash)
{
	return span_of(stash->data, stash->size);
}
