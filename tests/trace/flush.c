#include "trace/flush.h"

#include "tests/support/test.h"

TEST(flags_have_the_bits_of_the_protocol)
{
	ck_assert_uint_eq(
		flush_flags_encode((struct flush_flags){ FLUSH_BY_SERVICE, FLUSH_PERIODIC }), 0x11);
	ck_assert_uint_eq(
		flush_flags_encode((struct flush_flags){ FLUSH_BY_CONSUMER_SDK, FLUSH_EXPLICIT }),
		0x34);
	ck_assert_uint_eq(flush_flags_encode((struct flush_flags){
				  FLUSH_BY_COMMAND_LINE, FLUSH_TRACE_CLONE, FLUSH_FOR_BUGREPORT }),
			  0x123);
}

TEST(each_part_from_the_future_reads_as_unknown)
{
	for (uint64_t bits = 0; bits < 0x1000; bits++) {
		struct flush_flags flags = flush_flags_decode(bits | UINT64_C(0xabc) << 40);
		unsigned reason = bits % 16, initiator = bits / 16 % 16, target = bits / 256;

		ck_assert(flags.reason == (reason < 5 ? reason : 0) &&
			  flags.initiator == (initiator < 4 ? initiator : 0) &&
			  flags.clone_target == (target < 2 ? target : 0));
	}
}
