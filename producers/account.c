#include "producers/account.h"

#include <stdlib.h>
#include <sys/resource.h>

#define LEDGER_MOST_BYTES (4 * ACCOUNT_MOST_BYTES)
#define LEDGER_MOST_CONNECTIONS 2048
#define MAP_ENTRY_OVERHEAD 96

void user_limits_init(struct user_limits *user_limits)
{
	struct rlimit files = { .rlim_cur = 1024 };

	/* Half of the descriptors stay free for the other sources and the output. */
	getrlimit(RLIMIT_NOFILE, &files);
	*user_limits = (struct user_limits){
		.accounts = MAP_OF(struct account),
		.most_connections = MIN(files.rlim_cur / 2, LEDGER_MOST_CONNECTIONS),
	};
}

unsigned user_limits_connections_per_user(const struct user_limits *user_limits)
{
	return user_limits->most_connections / 2;
}

struct account *account_connect(struct user_limits *user_limits, uid_t uid)
{
	if (user_limits->connections >= user_limits->most_connections)
		return NULL;

	struct account *account = map_put(&user_limits->accounts, &uid, sizeof(uid), NULL);
	if (!account || account->connections >= user_limits_connections_per_user(user_limits))
		return NULL;
	account->user_limits = user_limits;
	account->uid = uid;
	account->connections++;
	user_limits->connections++;
	return account;
}

static void close_if_unused(struct account *account)
{
	if (!account->connections && !account->bytes)
		map_remove(&account->user_limits->accounts, account);
}

void account_disconnect(struct account *account)
{
	account->connections--;
	account->user_limits->connections--;
	close_if_unused(account);
}

bool account_charge(struct account *account, size_t bytes)
{
	if (bytes > ACCOUNT_MOST_BYTES - account->bytes ||
	    bytes > LEDGER_MOST_BYTES - account->user_limits->bytes)
		return false;
	account->bytes += bytes;
	account->user_limits->bytes += bytes;
	return true;
}

void account_refund(struct account *account, size_t bytes)
{
	account->bytes -= bytes;
	account->user_limits->bytes -= bytes;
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

bool user_bytes_reserve(struct user_bytes *store, struct account *account, size_t extra)
{
	if (extra <= store->capacity - store->size)
		return true;

	size_t growth = MAX(store->size + extra - store->capacity, store->capacity / 2);
	if (!account_charge(account, growth))
		return false;
	uint8_t *data = realloc(store->data, store->capacity + growth);
	if (!data) {
		account_refund(account, growth);
		return false;
	}
	store->data = data;
	store->capacity += growth;
	return true;
}

bool user_bytes_append(struct user_bytes *store, struct account *account, struct span bytes)
{
	if (!bytes.size)
		return true;
	if (!user_bytes_reserve(store, account, bytes.size))
		return false;
	memcpy(store->data + store->size, bytes.data, bytes.size);
	store->size += bytes.size;
	return true;
}

bool user_bytes_set(struct user_bytes *store, struct account *account, struct span bytes)
{
	store->size = 0;
	return user_bytes_append(store, account, bytes);
}

void user_bytes_drop_front(struct user_bytes *store, size_t size)
{
	if (!size)
		return;
	store->size -= size;
	memmove(store->data, store->data + size, store->size);
}

void user_bytes_clear(struct user_bytes *store, struct account *account)
{
	if (!store->data)
		return;
	free(store->data);
	account_refund(account, store->capacity);
	*store = (struct user_bytes){ 0 };
}
