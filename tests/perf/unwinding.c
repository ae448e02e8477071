/* The rules of both instruction sets, on made-up stacks; and the tracking of mappings. */
#include <sys/stat.h>
#include <unistd.h>

#include "perf/sampling/address_spaces.h"
#include "perf/unwind/cursor.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

#define BASE 0x7000

static uint64_t memory[128];
static struct stack_window window = { BASE, { (const uint8_t *)memory, sizeof(memory) } };

static struct unwind_cursor cursor_at(const struct unwind_machine *machine, uint64_t sp,
				      uint64_t fp)
{
	struct unwind_cursor cursor = { machine };

	unwind_cursor_set(&cursor, machine->pc, 0x400100);
	unwind_cursor_set(&cursor, machine->sp, sp);
	unwind_cursor_set(&cursor, machine->fp, fp);
	return cursor;
}

static void assert_steps_to(struct unwind_cursor *cursor, struct unwind_rule rule, uint64_t pc)
{
	ck_assert_int_eq(unwind_cursor_step(cursor, &rule, &window), UNWIND_STEPPED);
	ck_assert_uint_eq(cursor->registers[cursor->machine->pc], pc);
}

TEST(an_arm64_leaf_returns_by_its_link_register_without_the_signature)
{
	struct unwind_cursor cursor = cursor_at(&unwind_arm64, BASE, 0);
	struct unwind_rule leaf = { RULE_STEP, 31, .return_address = { SAVED_IN_REGISTER, 30 } };

	unwind_cursor_set(&cursor, 30, UINT64_C(0x003a000000400200));
	assert_steps_to(&cursor, leaf, 0x400200);
	ck_assert_uint_eq(unwind_cursor_address(&cursor), 0x4001ff);
	ck_assert_int_eq(unwind_cursor_step(&cursor, &leaf, &window), UNWIND_STUCK);
}

TEST(arm64_finds_its_stack_pointer_again_after_generated_code)
{
	struct unwind_cursor cursor = cursor_at(&unwind_arm64, BASE, BASE);
	struct unwind_rule framed = { RULE_STEP, 31, .cfa_offset = 48,
				      .return_address = { SAVED_NEAR_CFA, 0, -40 },
				      .fp = { SAVED_NEAR_CFA, 0, -48 } };

	memory[0] = BASE + 80;
	memory[1] = 0x400200;
	memory[11] = 0x400300;
	assert_steps_to(&cursor, (struct unwind_rule){ RULE_UNKNOWN }, 0x400200);
	assert_steps_to(&cursor, framed, 0x400300);
	ck_assert_uint_eq(cursor.registers[31], BASE + 128);
}

TEST_LOOP(arm64_finds_the_caller_of_a_leaf_without_a_rule, 2)
{
	bool has_frame = _i;
	struct unwind_cursor cursor = cursor_at(&unwind_arm64, BASE, has_frame ? BASE : BASE + 80);

	unwind_cursor_set(&cursor, 30, 0x400200);
	memory[0] = BASE + 80;
	memory[1] = 0x400200;
	memory[11] = 0x400300;
	ck_assert_int_eq(unwind_cursor_leave_leaf(&cursor, &window), UNWIND_STEPPED);
	ck_assert_uint_eq(cursor.registers[32], 0x400200);
	assert_steps_to(&cursor, (struct unwind_rule){ RULE_UNKNOWN }, 0x400300);
}

TEST(a_popped_frame_pointer_is_not_read_from_below_the_stack)
{
	struct unwind_cursor cursor = cursor_at(&unwind_x86_64, BASE, 0x1234);
	struct unwind_rule at_ret = { RULE_STEP, 7, .cfa_offset = 8,
				      .return_address = { SAVED_NEAR_CFA, 0, -8 },
				      .fp = { SAVED_NEAR_CFA, 0, -16 } };

	memory[0] = 0x400200;
	assert_steps_to(&cursor, at_ret, 0x400200);
	ck_assert_uint_eq(cursor.registers[6], 0x1234);
}

TEST(a_realigned_frame_stores_its_cfa)
{
	struct unwind_cursor cursor = cursor_at(&unwind_x86_64, BASE, BASE + 64);
	struct unwind_rule realigned = { RULE_STEP,
					 6,
					 true,
					 .cfa_offset = -8,
					 .return_address = { SAVED_NEAR_CFA, 0, -8 },
					 .fp = { SAVED_NEAR_REGISTER, 6, 0 } };

	memory[7] = BASE + 160;
	memory[8] = 0x5678;
	memory[19] = 0x400200;
	assert_steps_to(&cursor, realigned, 0x400200);
	ck_assert_uint_eq(cursor.registers[6], 0x5678);
	ck_assert_uint_eq(cursor.registers[7], BASE + 160);
}

TEST(a_frame_pointer_of_zero_ends_only_a_chain)
{
	struct unwind_cursor cursor = cursor_at(&unwind_x86_64, BASE, 0);
	struct unwind_rule none = { RULE_UNKNOWN };

	ck_assert_int_eq(unwind_cursor_step(&cursor, &none, &window), UNWIND_STUCK);
	cursor = cursor_at(&unwind_x86_64, BASE, BASE + 16);
	memory[2] = 0;
	memory[3] = 0x400200;
	assert_steps_to(&cursor, none, 0x400200);
	ck_assert_int_eq(unwind_cursor_step(&cursor, &none, &window), UNWIND_FINISHED);
}

TEST(new_mappings_replace_what_they_overlap_and_children_keep_their_own)
{
	struct address_spaces spaces = ADDRESS_SPACES_INIT;
	struct address_space *space = address_spaces_get(&spaces, 1);
	uint64_t offsets[64] = { 0 };
	uint64_t seed = 15;

	address_space_exec(space, span_of_text("parent"));
	for (int round = 0; round < 500; round++) {
		uint64_t start = test_random(&seed) % 60;
		uint64_t size = 1 + test_random(&seed) % 12;
		uint64_t end = MIN(start + size, 64);
		struct mapping_report report = { start, end, 1000 * (round + 1),
						 .inode = 1 + round % 3,
						 .path = span_of_text("/absent") };

		address_spaces_map(&spaces, space, 1, &report, false);
		for (uint64_t at = start; at < end; at++)
			offsets[at] = report.offset + at - start;
	}
	address_spaces_fork(&spaces, 1, 1, 2);
	address_space_exec(space, span_of_text("other"));
	ck_assert_ptr_null(address_space_find(space, 30));
	for (uint64_t at = 0; at < 64; at++) {
		const struct code_mapping *found =
			address_space_find(address_spaces_find(&spaces, 2), at);

		ck_assert_uint_eq(found ? found->offset + at - found->start : 0, offsets[at]);
	}
	address_spaces_clear(&spaces);
}

TEST(a_file_that_one_process_did_not_lead_to_is_sought_through_the_next)
{
	struct address_spaces spaces = ADDRESS_SPACES_INIT;
	struct address_space *space = address_spaces_get(&spaces, 1);
	const char *path = test_format("%s/lib", (char *)test_keep(getcwd(NULL, 0)));
	struct stat status;

	shell_ok("cp \"$(command -v sh)\" away");
	ck_assert_int_eq(stat("away", &status), 0);
	address_space_exec(space, span_of_text("parent"));
	address_spaces_map(&spaces, space, 1,
			   &(struct mapping_report){ 0x1000, 0x2000, .inode = status.st_ino,
						     .path = span_of_text(path) },
			   false);
	address_spaces_fork(&spaces, 1, 1, 2);

	struct code_mapping *childs = address_space_find(address_spaces_find(&spaces, 2), 0x1000);
	code_mapping_seek(childs, getpid());
	ck_assert_ptr_null(childs->binary->file);
	shell_ok("mv away lib");
	code_mapping_seek(address_space_find(space, 0x1000), getpid());
	ck_assert_ptr_nonnull(address_space_find(space, 0x1000)->binary->file);
	address_spaces_clear(&spaces);
}
