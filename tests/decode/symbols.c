#include <inttypes.h>
#include <sys/stat.h>

#include "kernel/kallsyms.h"
#include "tests/decode/fixture.h"

#define ID ID_FIRST_FREE
#define CODE UINT64_C(0xffffffff81000000)

static const char kallsyms[] = "0000000000001000 A per_cpu_thing\n"
			       "ffffffff81000000 T start\n"
			       "ffffffff81000000 T alias\n"
			       "ffffffff810000f0 t __pfx_work\n"
			       "ffffffff81000100 t work\n"
			       "ffffffff81000200 W work_weak\n"
			       "ffffffff81000300 T _etext\n"
			       "ffffffff81000400 D data\n"
			       "ffffffffc0000200 t late\t[module]\n"
			       "ffffffffc0000100 t early\t[module]\n";

static void add_words(struct fixture *f, unsigned id, uint64_t time, uint64_t first,
		      uint64_t second)
{
	struct record record;

	record_begin(&record, id, 7);
	record_add(&record, (uint64_t[]){ first, second }, 16);
	pages_add(&f->pages, time, &record);
}

static void init_with_symbols(struct fixture *f, bool symbolize)
{
	test_write_file("kallsyms", kallsyms);
	fixture_init(f, KERNEL_64);
	f->options.symbolize = symbolize;
}

TEST(every_bundle_names_its_own_functions)
{
	struct fixture f;

	init_with_symbols(&f, true);
	fixture_add(&f, "ftrace/funcgraph_entry", ID, "unsigned long func:8;long depth:8;", NULL);
	fixture_add(&f, "ftrace/funcgraph_exit", ID + 1, "unsigned long func:8;long depth:8;",
		    NULL);
	add_words(&f, ID, 1, CODE + 0x104, 0);
	add_words(&f, ID, 2, 0xffffffffc0000100, 1);
	add_words(&f, ID + 1, 3, 0xffffffffc0000100, 1);
	fixture_decode(&f);
	add_words(&f, ID + 1, 9, CODE + 0x104, 0);
	ck_assert_str_eq(fixture_events(&f), "1 7 funcgraph_entry depth=0 func=1\n"
					     "2 7 funcgraph_entry depth=1 func=2\n"
					     "3 7 funcgraph_exit depth=1 func=2\n"
					     "symbol 1 work\nsymbol 2 early\n"
					     "9 7 funcgraph_exit depth=0 func=1\n"
					     "symbol 1 work\n");
	ck_assert_uint_eq(decoder_stats(f.decoder)->symbols_parsed, 7);
	fixture_finish(&f);
	fixture_assert_decodes_strictly();
	ck_assert_str_eq(trace_query(FIXTURE_TRACE, "select name, dur from slice"),
			 "\"work\",8\n\"early\",1\n");
	trace_assert_imports_cleanly(FIXTURE_TRACE);
}

TEST_LOOP(generic_events_hold_names_or_indexes, 2)
{
	static const char *const expected[] = {
		"1 7 fault where=1 count=5\n2 7 fault where=4660 count=5\n3 7 fault where=2 "
		"count=5\n"
		"4 7 kernel_stack caller={3,4}\n",
		"1 7 fault where=work_weak count=5\n2 7 fault where=0x1234 count=5\n"
		"3 7 fault where=? count=5\n4 7 kernel_stack caller={start,late}\n",
	};
	struct fixture f;

	init_with_symbols(&f, _i);
	fixture_add(&f, "new/fault", ID, "unsigned long where:8;unsigned long count:8;",
		    "\"%lu at %pS\", REC->count, (void *)REC->where");
	fixture_add(&f, "ftrace/kernel_stack", ID + 1, "unsigned long caller[8]:64;", NULL);
	add_words(&f, ID, 1, CODE + 0x2ff, 5);
	add_words(&f, ID, 2, 0x1234, 5);
	add_words(&f, ID, 3, CODE + 0x400, 5);
	add_words(&f, ID + 1, 4, CODE + 1, 0xffffffffc0000210);
	ck_assert_str_eq(fixture_events(&f), expected[_i]);
	fixture_finish(&f);
}

TEST(pointers_keep_only_their_identity)
{
	struct fixture f;
	uint64_t seen[4];

	init_with_symbols(&f, true);
	fixture_add(&f, "new/p", ID, "void * a:8;struct page * b:8;", NULL);
	add_words(&f, ID, 1, CODE, CODE + 8);
	add_words(&f, ID, 2, CODE + 8, 0x7ffc0000);
	char *events = (char *)fixture_events(&f);
	for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
		seen[i] = strtoull(strchr(events, '=') + 1, &events, 10);
	ck_assert(seen[0] != seen[1] && seen[1] == seen[2] && seen[0] >> 48 == 0);
	ck_assert_uint_eq(seen[3], 0x7ffc0000);
	fixture_finish(&f);
}

TEST(symbols_are_read_only_for_events_that_need_them)
{
	struct fixture f;

	/* Opening this would block. */
	ck_assert_int_eq(mkfifo("kallsyms", 0600), 0);
	fixture_init(&f, KERNEL_64);
	f.options.symbolize = true;
	fixture_add_busy_events(&f);
	pages_add_marker(&f.pages, 1, 7, "a");
	ck_assert_str_eq(fixture_events(&f), "1 7 print buf=a\n");
	ck_assert(!decoder_stats(f.decoder)->symbols_hidden);
	fixture_finish(&f);
}

TEST(hidden_addresses_are_reported)
{
	struct fixture f;

	init_with_symbols(&f, true);
	test_write_file("kallsyms", "0000000000000000 T start\n");
	fixture_add(&f, "ftrace/funcgraph_entry", ID, "unsigned long func:8;long depth:8;", NULL);
	add_words(&f, ID, 1, CODE, 0);
	ck_assert_str_eq(fixture_events(&f), "1 7 funcgraph_entry depth=0 func=1\n");
	ck_assert(decoder_stats(f.decoder)->symbols_hidden);
	fixture_finish(&f);
}

TEST(symbols_are_found_in_any_order)
{
	enum {
		COUNT = 2003,
		STRIDE = 617
	};
	FILE *file = fopen("kallsyms", "w");
	struct error err;
	char name[KALLSYMS_MAX_NAME];

	/* Half in order like the kernel's own, and half shuffled like a module's. */
	for (unsigned i = 0; i < 2 * COUNT; i++) {
		unsigned at = i < COUNT ? i : COUNT + i * STRIDE % COUNT;

		fprintf(file, "%" PRIx64 " t f%u\n", CODE + UINT64_C(100) * at, at);
	}
	fprintf(file, "%" PRIx64 " t %0600d\n", CODE + UINT64_C(200) * COUNT, 0);
	fclose(file);
	struct kallsyms *table = kallsyms_open("kallsyms", &err);
	for (unsigned at = 0; at < 2 * COUNT; at += 3) {
		size_t size = kallsyms_find(table, CODE + UINT64_C(100) * at + at % 100, name);

		ck_assert(span_is(span_of(name, size), test_format("f%u", at)));
	}
	ck_assert_uint_eq(kallsyms_find(table, CODE + UINT64_C(200) * COUNT, name),
			  KALLSYMS_MAX_NAME);
	ck_assert_uint_eq(kallsyms_find(table, CODE - 1, name), 0);
	ck_assert_uint_eq(kallsyms_find(table, CODE + 100 * MIB, name), 0);
	kallsyms_free(table);
}

TEST(more_functions_than_are_remembered_keep_their_names)
{
	struct fixture f;

	init_with_symbols(&f, true);
	fixture_add(&f, "new/e", ID, "unsigned long ip:8;long n:8;", NULL);
	for (unsigned i = 0; i < 40000; i++)
		add_words(&f, ID, i, i % 2 ? 0xffffffffc0000200 + i : CODE, i);
	const char *events = fixture_events(&f);
	assert_contains(events, "ip=start n=39998\n39999 7 e ip=late n=39999\n");
	assert_lacks(events, "?");
	fixture_finish(&f);
}
