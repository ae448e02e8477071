/* The state of writers that have ended, which is bounded. */
#include "producers/origins.h"

#include "tests/support/test.h"

static void ignore_request(void *context)
{
	(void)context;
}

/* Returns its sequence's id. */
static uint32_t write_and_end(struct origin *origin)
{
	struct producer_thread *thread = thread_begin(origin, 0);

	if (!thread ||
	    !thread_write(thread, &(struct producer_packet){ 0 }, span_of_text("\x40\x01"), 1))
		ck_abort_msg("a thread could not write");

	uint32_t id = thread->sequence.id;
	thread_end(thread);
	return id;
}

TEST(a_producer_with_too_many_loses_its_own_and_the_user_is_told)
{
	struct notes notes = NOTES_INIT;
	struct origins origins;
	struct user_limits user_limits;
	struct error err;
	struct writer *writer = writer_new(1, &err);
	slice_list head = { 0 };

	buffer_init(writer_buffer(writer, 0), writer_pool(writer), BUFFER_RING, 4 * MIB);
	user_limits_init(&user_limits);
	origins_init(&origins, writer, &notes);

	struct account *account = account_connect(&user_limits, 0);
	struct origin *quiet = origin_begin(&origins, account, 1);
	quiet->ask_for_clear = ignore_request;

	uint32_t id = write_and_end(quiet);
	origin_end(quiet);

	struct origin *busy = origin_begin(&origins, account, 2);
	busy->ask_for_clear = ignore_request;
	for (int i = 0; i < 40000; i++)
		write_and_end(busy);
	origin_end(busy);
	writer_capture_begin(writer);
	origins_introduce(&origins);
	ck_assert(writer_capture_end(writer, &head));
	ck_assert_ptr_nonnull(map_find(&origins.threads, &id, sizeof(id)));
	ck_assert_uint_eq(map_count(&origins.threads), 32768);
	ck_assert(notes.has_shortfall);

	slice_list_release(&head);
	origins_clear(&origins);
	account_disconnect(account);
	ck_assert_uint_eq(user_limits.bytes, 0);
	notes_clear(&notes);
	writer_free(writer);
}
