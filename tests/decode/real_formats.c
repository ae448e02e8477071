/* Every event of real kernels, filled with made-up values. */
#include <glob.h>

#include "base/cleanup.h"
#include "kernel/decode/format.h"
#include "tests/decode/fixture.h"
#include "tests/support/shell.h"

/* Cut to the kernel's word size, this is inside the function in the test's kallsyms. */
#define FUNCTION UINT64_C(0xffffffffc1234567)

static void fill_record(struct record *record, const struct event_format *format,
			unsigned word_size, uint64_t *state)
{
	size_t tail = 8;

	for (size_t i = 0; i < format->fields.count; i++)
		tail = MAX(tail, format->fields.items[i].offset + format->fields.items[i].size);
	record_begin(record, format->id, 7);
	for (record->size = 8; record->size < MIN(tail + 24, sizeof(record->data));)
		record_add_number(record, 'a' + test_random(state) % 26, 1);
	for (size_t i = 0; i < format->fields.count; i++) {
		const struct format_field *field = &format->fields.items[i];
		uint8_t *at = record->data + field->offset;
		bool is_address = field->shown == SHOWN_AS_SYMBOL ||
				  (strchr(field->type, '*') && !field->is_array);

		if (field->place == PLACE_DATA_LOC)
			memcpy(at, &(uint32_t){ (uint32_t)tail | 2 << 16 }, 4);
		else if (field->place == PLACE_REL_LOC)
			memset(at, 0, 4);
		else if (is_address && field->size >= word_size)
			memcpy(at, &(uint64_t){ FUNCTION }, word_size);
	}
}

/* Returns the number of events. */
static size_t add_every_event(struct fixture *f, const char *directory, size_t stride)
{
	struct page_layout layout;
	uint64_t state = 1;
	size_t count = 0;
	glob_t files;

	f->options.header_page =
		span_of_text(test_read_file(test_format("%s/header_page", directory), NULL));
	assert_ok(page_layout_parse(&layout, f->options.header_page, &f->err), f->err);
	f->pages.kernel = (struct kernel){ layout.word_size, layout.size };
	ck_assert_int_eq(glob(test_format("%s/*/*/format", directory), 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc; i += stride) {
		AUTO(format_clear) struct event_format format = { 0 };
		struct event_spec spec = { .format = span_of_text(
						   test_read_file(files.gl_pathv[i], NULL)) };
		char *rest = files.gl_pathv[i] + strlen(directory) + 1;
		struct record record;

		spec.group = strsep(&rest, "/");
		spec.name = strsep(&rest, "/");
		/* Their pointers are user addresses, which are kept. */
		if (strcmp(spec.group, "syscalls") == 0)
			continue;
		assert_ok(decoder_add_event(fixture_decoder(f), &spec, &f->err), f->err);
		assert_ok(format_parse(&format, spec.format, &layout, &f->err), f->err);
		fill_record(&record, &format, layout.word_size, &state);
		pages_add(&f->pages, ++count, &record);
	}
	globfree(&files);
	return count;
}

static void check_kernel(const char *directory, bool symbolize, size_t stride)
{
	struct fixture f;

	test_write_file("kallsyms", "c1234500 t the_function\nffffffffc1234500 t the_function\n");
	fixture_init(&f, KERNEL_64);
	f.options.symbolize = symbolize;
	f.options.dense_generic_events = symbolize;
	f.options.report_inodes = true;
	f.options.report_task_changes = true;
	size_t count = add_every_event(&f, directory, stride);
	const char *events = fixture_events(&f);
	const struct decoder_stats *stats = decoder_stats(f.decoder);

	ck_assert_uint_gt(count * stride, 300);
	ck_assert_uint_eq(f.cpu.events_written, count);
	ck_assert_uint_eq(stats->fields_odd + stats->fields_damaged + stats->records_short, 0);
	ck_assert_int_eq(strstr(events, "the_function") != NULL, symbolize);
	/* The address, unsigned on 64 and 32 bits, signed, and as bytes. */
	const char *const leaks[] = { "18446744072654898535", "3240314215", "-1054653081",
				      "674523c1" };
	for (size_t i = 0; i < ARRAY_SIZE(leaks); i++) {
		const char *leak = strstr(events, leaks[i]);

		ck_assert_msg(!leak, "%.200s",
			      leak ? (char *)memrchr(events, '\n', (size_t)(leak - events)) : "");
	}
	fixture_finish(&f);
	fixture_assert_decodes_strictly();
}

TEST_LOOP(every_event_of_android_kernels_decodes_and_leaks_no_address, 6)
{
	static const char *const names[] = { "hammerhead-3.4.0", "walleye-4.4.88",
					     "raven-5.10.43" };
	const char *archive =
		test_shared_path(test_format("kernel-formats/%s.tar.xz", names[_i / 2]));

	test_need_program("xz");
	shell_ok("tar xf '%s'", archive);
	check_kernel("events", _i % 2, 1);
}

TEST_LOOP(every_event_of_this_kernel_decodes_and_leaks_no_address, 2)
{
	test_need_kernel();
	/* The legacy form differs only in its framing, so a sample will do. */
	check_kernel(TEST_TRACEFS "/events", _i, _i ? 1 : 7);
}
