#include "producers/account.h"

#include <stdlib.h>
#include <sys/resource.h>

#define LEDGER_MOST_BYTES (4 * ACCOUNT_MOST_BYTES)
#define LEDGER_MOST_CONNECTIONS 2048
#define MAP_ENTRY_OVERHEAD 96

void ledger_init(struct ledger *ledger)
{
	struct rlimit files = { .rlim_cur = 1024 };

	/* Half of the descriptors stay free for the other sources and the output. */
	getrlimit(RLIMIT_NOFILE, &files);
	*ledger = (struct ledger){
		.accounts = MAP_OF(struct account),
		.most_connections = MIN(files.rlim_cur / 2, LEDGER_MOST_CONNECTIONS),
	};
}

unsigned ledger_connections_per_user(const struct ledger *ledger)
{
	return ledger->most_connections / 2;
}

struct account *account_connect(struct ledger *ledger, uid_t uid)
{
	if (ledger->connections >= ledger->most_connections)
		return NULL;

	struct account *account = map_put(&ledger->accounts, &uid, sizeof(uid), NULL);
	if (!account || account->connections >= ledger_connections_per_user(ledger))
		return NULL;
	account->ledger = ledger;
	account->uid = uid;
	account->connections++;
	ledger->connections++;
	return account;
}

static void close_if_unused(struct account *account)
{
	if (!account->connections && !account->bytes)
		map_remove(&account->ledger->accounts, account);
}

void account_disconnect(struct account *account)
{
	account->connections--;
	account->ledger->connections--;
	close_if_unused(account);
}

bool account_charge(struct account *account, size_t bytes)
{
	if (bytes > ACCOUNT_MOST_BYTES - account->bytes ||
	    bytes > LEDGER_MOST_BYTES - account->ledger->bytes)
		return false;
	account->bytes += bytes;
	account->ledger->bytes += bytes;
	return true;
}

void account_refund(struct account *account, size_t bytes)
{
	account->bytes -= bytes;
	account->ledger->bytes -= bytes;
	close_if_unused(account);
}

void *account_put(struct account *account, struct map *map, const void *key, size_t key_size)
{
	if (!account_charge(account, map->value_size + MAP_ENTRY_OVERHEAD))
		return NULL;

	void *value = map_put(map, key, key_size, NULL);
	if (!value)
		account_refund(account, map->value_size + MAP_ENTRY_OVERHEAD);
	return value;
}

void account_remove(struct account *account, struct map *map, void *value)
{
	map_remove(map, value);
	account_refund(account, map->value_size + MAP_ENTRY_OVERHEAD);
}

bool stash_reserve(struct stash *stash, struct account *account, size_t extra)
{
	if (extra <= stash->capacity - stash->size)
		return true;

	size_t growth = MAX(stash->size + extra - stash->capacity, stash->capacity / 2);
	if (!account_charge(account, growth))
		return false;
	uint8_t *data = realloc(stash->data, stash->capacity + growth);
	if (!data) {
		account_refund(account, growth);
		return false;
	}
	stash->data = data;
	stash->capacity += growth;
	return true;
}

bool stash_append(struct stash *stash, struct account *account, struct span bytes)
{
	if (!bytes.size)
		return true;
	if (!stash_reserve(stash, account, bytes.size))
		return false;
	memcpy(stash->data + stash->size, bytes.data, bytes.size);
	stash->size += bytes.size;
	return true;
}

bool stash_set(struct stash *stash, struct account *account, struct span bytes)
{
	stash->size = 0;
	return stash_append(stash, account, bytes);
}

void stash_drop_front(struct stash *stash, size_t size)
{
	if (!size)
		return;
	stash->size -= size;
	memmove(stash->data, stash->data + size, stash->size);
}

void stash_clear(struct stash *stash, struct account *account)
{
	if (!stash->data)
		return;
	free(stash->data);
	account_refund(account, stash->capacity);
	*stash = (struct stash){ 0 };
}
