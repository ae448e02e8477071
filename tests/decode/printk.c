#include "tests/decode/fixture.h"

#define ID ID_FIRST_FREE
#define BYTES(text) text, sizeof(text) - 1

static const struct {
	const char *format, *arguments;
	size_t size;
	const char *text;
} cases[] = {
	{ "%d %u %#x 100%%\\n", BYTES("\xfe\xff\xff\xff\7\0\0\0\x2a\0\0\0"), "-2 7 0x2a 100%" },
	{ "%s=%c %hd %lld", BYTES("ab\0x\xff\xff..\0\0\0\0\1\0\0\0"), "ab=x -1 4294967296" },
	{ "[%-4s|%*d|%.2s|%03hhu]", BYTES("a\0..\3\0\0\0\5\0\0\0xyz\0\x09"), "[a   |  5|xy|009]" },
	{ "%pI4 in %pS", BYTES("10.0.0.1\0...\x08\0\0\x81\xff\xff\xff\xff"), "10.0.0.1 in work" },
	{ "%p %pe", BYTES("\0\x10\0\0\0\0\0\0\xf4\xff\xff\xff\xff\xff\xff\xff"), "0x1000 -12" },
	{ "%d and %lu", BYTES("\1\0\0\0"), "1 and ..." },
	{ "a %n b", BYTES("\1\0\0\0"), "a ..." },
	{ "a %", BYTES(""), "a ..." },
};

TEST_LOOP(trace_printk_becomes_text, ARRAY_SIZE(cases))
{
	struct fixture f;
	struct record record;

	test_write_file("kallsyms", "ffffffff81000000 t work\n");
	test_write_file("printk_formats",
			test_format("0xffffffff82000000 : \"%s\"\n", cases[_i].format));
	fixture_init(&f, KERNEL_64);
	f.options.symbolize = true;
	fixture_add(&f, "ftrace/bprint", ID, "unsigned long ip:8;const char * fmt:8;u32 buf[]:0;",
		    "\"%ps: %s\", (void *)REC->ip, REC->fmt");
	record_begin(&record, ID, 7);
	record_add(&record, (uint64_t[]){ 0xffffffff81000004, 0xffffffff82000000 }, 16);
	record_add(&record, cases[_i].arguments, cases[_i].size);
	pages_add(&f.pages, 1, &record);
	ck_assert_str_eq(fixture_events(&f),
			 test_format("1 7 bprint ip=work buf=%s\n", cases[_i].text));
	fixture_finish(&f);
}

TEST(raw_markers_keep_every_byte)
{
	struct fixture f;
	struct record record;

	fixture_init(&f, KERNEL_64);
	fixture_add(&f, "ftrace/raw_data", ID, "unsigned int id:4;char buf[]:0;",
		    "\"id:%04x %08x\", REC->id, (int)REC->buf[0]");
	record_begin(&record, ID, 7);
	record_add(&record, "*\0\0\0a\0\xff\n", 8);
	pages_add(&f.pages, 1, &record);
	ck_assert_str_eq(fixture_events(&f), "1 7 raw_data id=42 buf=6100ff0a\n");
	fixture_finish(&f);
}
