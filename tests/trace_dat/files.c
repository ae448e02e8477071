#include <libdeflate.h>
#include <sys/mman.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif
#include <zstd.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "kernel/trace_dat/convert.h"
#include "kernel/trace_dat/file.h"
#include "tests/decode/fixture.h"
#include "tests/support/shell.h"

#define ID_PRINTK ID_FIRST_FREE

typedef ARRAY(uint8_t) file_bytes;

static const struct sample {
	unsigned version, word_size;
	const char *compression;
} samples[] = { { 6, 8 }, { 6, 4 }, { 7, 8, "none" }, { 7, 4, "zstd" }, { 7, 8, "zlib" } };

static void put(file_bytes *out, const void *data, size_t size)
{
	if (!ARRAY_RESERVE(out, size + 1))
		abort();
	memcpy(out->items + out->count, data, size);
	out->count += size;
}

static void put_number(file_bytes *out, uint64_t number, size_t size)
{
	put(out, &number, size);
}

static void put_string(file_bytes *out, const char *text)
{
	put(out, text, strlen(text) + 1);
}

static void put_sized(file_bytes *out, const char *text, size_t size_size)
{
	put_number(out, strlen(text), size_size);
	put(out, text, strlen(text));
}

static void put_format(file_bytes *out, const char *name, unsigned id, const char *fields)
{
	put_sized(out,
		  test_format("name: %s%s", name, strchr(format_text(id, fields, NULL).text, '\n')),
		  8);
}

/* In the order of version 6, which is that of version 7's options 16 to 21. */
static void put_part(file_bytes *out, struct kernel kernel, unsigned part)
{
	unsigned word = kernel.word_size;

	if (part == 0) {
		put_string(out, "header_page");
		put_sized(out, kernel_header_page(kernel).text, 8);
		put_string(out, "header_event");
		put_sized(out, "", 8);
	} else if (part == 1) {
		put_number(out, 2, 4);
		put_format(out, "print", ID_PRINT,
			   test_format("unsigned long ip:%u;char buf[]:0;", word));
		put_format(out, "bprint", ID_PRINTK,
			   test_format("unsigned long ip:%u;const char * fmt:%u;u32 buf[]:0;", word,
				       word));
	} else if (part == 2) {
		put_number(out, 1, 4);
		put_string(out, "sched");
		put_number(out, 1, 4);
		put_format(out, "sched_waking", ID_WAKING,
			   "char comm[16]:16;pid_t pid:-4;int prio:-4;int target_cpu:-4;");
	} else if (part == 3) {
		put_sized(out, "c0001000 T work\nffffffffc0001000 T work\n", 4);
	} else if (part == 4) {
		put_sized(out, "0x2000 : \"got %d\\n\"\n", 4);
	} else {
		put_sized(out, "7 seven up\n8 eight\n", 8);
	}
}

static void put_packed(file_bytes *out, const char *compression, const void *data, size_t size)
{
	uint8_t packed[8192];
	struct libdeflate_compressor *zlib = libdeflate_alloc_compressor(1);
	size_t packed_size =
		strcmp(compression, "zstd") == 0
			? ZSTD_compress(packed, sizeof(packed), data, size, 1)
			: libdeflate_zlib_compress(zlib, data, size, packed, sizeof(packed));

	libdeflate_free_compressor(zlib);
	put_number(out, packed_size, 4);
	put_number(out, size, 4);
	put(out, packed, packed_size);
}

/* Each has one page: the top level for CPU 1, and an instance, after 5 lost events, for CPU 0. */
static struct span page_of(struct kernel kernel, bool is_instance)
{
	struct pages pages = { kernel };
	struct record record;

	if (is_instance) {
		pages_add_waking(&pages, 3000, 8, &(struct task){ "other", 9, 120 }, 1);
		pages_mark_loss(&pages);
		pages.bytes[11] |= 0x40;
		pages.bytes[kernel_data_offset(kernel) + pages.used] = 5;
	} else {
		pages_add_marker(&pages, 2000, 7, "B|7|draw\n");
		record_begin(&record, ID_PRINTK, 7);
		record_add_number(&record, 0xffffffffc0001004, kernel.word_size);
		record_add_number(&record, 0x2000, kernel.word_size);
		record_add_number(&record, 42, 4);
		pages_add(&pages, 4000, &record);
		pages_add_marker(&pages, 2000002000, 7, "E|7\n");
	}
	return span_of(test_keep(pages.bytes), kernel.page_size);
}

/* An offset of a second, and a clock that ticks twice in a nanosecond. */
static void put_time_options(file_bytes *out)
{
	put_number(out, 7, 2);
	put_sized(out, "1000000000", 4);
	put_number(out, 14, 2);
	put_number(out, 16, 4);
	put(out, (uint32_t[]){ 1 << 20, 21, 0, 0 }, 16);
}

static void patch(file_bytes *out, size_t at)
{
	uint64_t here = out->count;

	memcpy(out->items + at, &here, sizeof(here));
}

static void put_version_6(file_bytes *out, struct kernel kernel)
{
	for (unsigned part = 0; part < 6; part++)
		put_part(out, kernel, part);
	put_number(out, 2, 4);
	put_string(out, "options  ");
	put_time_options(out);
	put_number(out, 3, 2);
	put_number(out, 10, 4);

	size_t instance_at = out->count;
	put_number(out, 0, 8);
	put_string(out, "b");
	put_number(out, 0, 2);
	for (int is_instance = 0; is_instance < 2; is_instance++) {
		uint64_t table[4] = { 0 };

		if (is_instance)
			patch(out, instance_at);
		put_string(out, "flyrecord");
		table[is_instance ? 0 : 2] = out->count + sizeof(table);
		table[is_instance ? 1 : 3] = kernel.page_size;
		put(out, table, sizeof(table));
		put(out, page_of(kernel, is_instance).data, kernel.page_size);
	}
}

/* Takes the contents. */
static void put_section(file_bytes *out, unsigned id, const char *compression, file_bytes *contents)
{
	bool is_packed = strcmp(compression, "none") != 0;

	put_number(out, id | (unsigned)is_packed << 16, 8);
	put_number(out, contents->count, 8);
	if (is_packed && id != 3)
		put_packed(out, compression, contents->items, contents->count);
	else
		put(out, contents->items, contents->count);
	free(contents->items);
	*contents = (file_bytes){ 0 };
}

static void put_version_7(file_bytes *out, struct kernel kernel, const char *compression)
{
	file_bytes options = { 0 };
	file_bytes contents = { 0 };

	put_string(out, compression);
	put_string(out, "1");

	size_t options_at = out->count;
	put_number(out, 0, 8);
	for (unsigned part = 0; part < 6; part++) {
		put_number(&options, (16 + part) | 8 << 16, 6);
		put_number(&options, out->count, 8);
		put_part(&contents, kernel, part);
		put_section(out, 16 + part, compression, &contents);
	}
	put_time_options(&options);
	for (int is_instance = 0; is_instance < 2; is_instance++) {
		struct span page = page_of(kernel, is_instance);

		if (strcmp(compression, "none") != 0) {
			put_number(&contents, 1, 4);
			put_packed(&contents, compression, page.data, page.size);
		} else {
			put(&contents, page.data, page.size);
		}
		put_number(&options, 3 | (43 + is_instance) << 16, 6);
		put_number(&options, out->count, 8);
		put_string(&options, is_instance ? "b" : "");
		put_string(&options, "local");
		put(&options, (uint32_t[]){ kernel.page_size, 1, !is_instance }, 12);
		put(&options, (uint64_t[]){ out->count + 16, contents.count }, 16);
		put_section(out, 3, compression, &contents);
	}
	put_number(&options, 8 << 16, 6);
	put_number(&options, 0, 8);
	patch(out, options_at);
	put_section(out, 0, "none", &options);
}

static struct span make_file(const struct sample *sample)
{
	struct kernel kernel = { sample->word_size, 512 };
	file_bytes out = { 0 };

	put_string(&out, test_format(DAT_MAGIC "%u", sample->version));
	put_number(&out, sample->word_size << 8, 2);
	put_number(&out, kernel.page_size, 4);
	if (sample->version == 6)
		put_version_6(&out, kernel);
	else
		put_version_7(&out, kernel, sample->compression);
	test_write_bytes("t.dat", out.items, out.count);
	return span_of(test_keep(out.items), out.count);
}

TEST_LOOP(every_kind_of_file_gives_the_same_trace, ARRAY_SIZE(samples))
{
	make_file(&samples[_i]);

	struct outcome outcome = shell("tracetap convert -o t.pftrace t.dat");
	const char *dump = shell_ok("tracetap dump t.pftrace");

	ck_assert_msg(outcome.status == 0, "%s", outcome.err);
	assert_contains(outcome.err, "4 events, 5 lost");
	assert_contains(dump, "bprint ip=work buf=\"got 42\"");
	assert_contains(dump, "sched_waking comm=other pid=9 prio=120 target_cpu=1");
	assert_contains(dump, "seven up");
	assert_contains(dump, "eight");
	ck_assert_str_eq(
		trace_report(
			"t.dat",
			"[.trace.start_ts, .trace.events, .slices[0].total_ns, .trust.complete]"),
		"[1000001000,4,1000000000,false]");
	ck_assert_str_eq(shell_ok("tracetap dump t.dat"), dump);
	ck_assert_str_eq(shell_ok("gzip <t.dat | tracetap dump"), dump);
	ck_assert_str_eq(trace_query("t.pftrace",
				     "select s.ts, dur, t.name from slice s join thread_track "
				     "k on track_id = k.id join thread t using (utid)"),
			 "1000001000,1000000000,\"seven up\"\n");
}

static int check_packets(struct dat_conversion *conversion, struct span packets, struct error *err)
{
	Trace *trace = trace__unpack(NULL, packets.size, packets.data);

	(void)conversion;
	(void)err;
	if (!trace)
		ck_abort_msg("invalid packets");
	trace__free_unpacked(trace, NULL);
	return 0;
}

/* True if it claims to be whole. */
static bool converts_whole(const uint8_t *bytes, size_t size)
{
	AUTO(notes_clear) struct notes notes = NOTES_INIT;
	AUTO_FD int fd = memfd_create("t.dat", MFD_CLOEXEC);
	struct dat_conversion conversion = { check_packets, &notes };
	struct error err;

	return file_write_all(fd, bytes, size) == 0 && dat_convert(&conversion, fd, &err) == 0 &&
	       !conversion.may_have_lost_more;
}

TEST_LOOP(a_cut_file_is_never_called_whole_and_damage_is_survived, ARRAY_SIZE(samples))
{
	struct span file = make_file(&samples[_i]);
	uint8_t *copy = test_keep(malloc(file.size));
	uint64_t state = (uint64_t)_i;

	ck_assert(converts_whole(file.data, file.size));
	for (size_t size = 0; size < file.size; size += 1 + test_random(&state) % 200)
		if (converts_whole(file.data, size))
			ck_abort_msg("%zu of %zu bytes", size, file.size);
			/* libtraceevent loses a token at a damaged line. The fuzzer watches for our
			 * own leaks. */
#ifdef __SANITIZE_ADDRESS__
	__lsan_disable();
#endif
	for (int round = 0; round < 40; round++) {
		memcpy(copy, file.data, file.size);
		for (int i = 0; i < 3; i++)
			copy[test_random(&state) % file.size] = (uint8_t)test_random(&state);
		converts_whole(copy, file.size);
	}
#ifdef __SANITIZE_ADDRESS__
	__lsan_enable();
#endif
}

TEST(other_formats_are_refused_by_name)
{
	static const char *const cases[][2] = {
		{ "PERFILE2h", "perf.data" },
		{ "# tracer: nop\n#\n", "systrace" },
		{ "\n  {\"traceEvents\": []}", "Chrome's" },
		{ DAT_MAGIC "8\\0", "version 8" },
		{ DAT_MAGIC "6\\0\\1\\10", "big-endian" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		test_write_file("text", cases[i][0]);
		shell_ok("printf \"$(cat text)\" >in");
		assert_contains(shell("tracetap report in").err, cases[i][1]);
		assert_contains(shell("tracetap convert -o out in").err, cases[i][1]);
		ck_assert_int_ne(access("out", F_OK), 0);
	}
}

TEST(a_misleading_suffix_gets_a_warning)
{
	make_file(&samples[0]);
	assert_contains(shell("tracetap convert -o x.html t.dat").err, "not HTML");
	assert_contains(shell("tracetap convert -o x.dat t.dat").err, "not a trace.dat");
	assert_contains(shell("tracetap convert -o t.dat t.dat").err, "it is the output too");
}
