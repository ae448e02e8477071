/* The headers and the built library, as a program that uses them sees them. */
#include "tests/sdk/recorder.h"

#define STRICT "-Wall -Wextra -Wshadow -Wconversion -Wundef -pedantic -Werror"

static const char program[] =
	"#define ATRACE_TAG (ATRACE_TAG_GRAPHICS | ATRACE_TAG_HAL)\n"
	"#include <tracetap/atrace.h>\n"
	"#include <tracetap/track_event.h>\n"
	"TRACETAP_CATEGORY(ui, \"ui\");\n"
	"static struct tracetap_track track;\n"
	"int main(int argc, char **argv) {\n"
	"  int calls = 0;\n"
	"  track.name = argv[0];\n"
	"  ATRACE_INIT(); ATRACE_CALL(); ATRACE_NAME(\"a\"); ATRACE_NAME(\"b\");\n"
	"  if (argc) ATRACE_BEGIN(\"c\"); else ATRACE_INSTANT(\"d\");\n"
	"  ATRACE_END(); ATRACE_INT(\"e\", ++calls); ATRACE_INT64(\"f\", 1); \n"
	"  ATRACE_ASYNC_BEGIN(\"g\", 1); ATRACE_ASYNC_END(\"g\", 1);\n"
	"  TRACETAP_SLICE(ui, \"h\"); TRACETAP_SLICE(ui, \"i\", tracetap_int(\"n\", ++calls));\n"
	"  TRACETAP_BEGIN(ui, \"j\", tracetap_on(&track), tracetap_flow(1));\n"
	"  TRACETAP_END(ui, tracetap_on(&track)); TRACETAP_INSTANT(ui, \"k\");\n"
	"  TRACETAP_COUNTER(ui, &track, 1); TRACETAP_COUNTER_DOUBLE(ui, &track, 0.5);\n"
	"  TRACETAP_COUNTER_ADD(ui, &track, ++calls); tracetap_label_process(\"l\");\n"
	"  return calls + ATRACE_ENABLED() + TRACETAP_ENABLED(ui);\n"
	"}\n";

static void compile(const char *compiler, const char *options, const char *rest)
{
	test_need_program(compiler);
	test_write_file("program.c", program);
	shell_ok("%s " STRICT " -I%s %s program.c -x none %s", compiler,
		 test_source_path("sdk/include"), options, rest);
}

static const struct {
	const char *compiler, *options;
} dialects[] = {
	{ "gcc", "-std=c99" },
	{ "gcc", "-std=c11 -O2" },
	{ "clang", "-std=c11" },
	{ "g++", "-x c++ -std=c++11" },
	{ "g++", "-x c++ -std=c++20 -O2" },
	{ "clang++", "-x c++ -std=c++17" },
};

/* Exit 0 also means that no argument was evaluated. */
TEST_LOOP(links_with_libc_alone, ARRAY_SIZE(dialects))
{
	compile(dialects[_i].compiler, dialects[_i].options,
		test_format("%s -pthread && ./a.out", sdk_built("libtracetap.a")));
}

TEST_LOOP(npercetto_needs_no_library, ARRAY_SIZE(dialects))
{
	compile(dialects[_i].compiler, test_format("%s -DNPERCETTO", dialects[_i].options),
		"&& ./a.out");
}

TEST_BOTH(cxx_program_records_through_the_shared_library)
{
	compile("g++", "-x c++ -O2",
		test_format("%s -Wl,-rpath,%s", sdk_built("libtracetap.so"), sdk_built("")));
	recorder_run(_i, TRACK_EVENTS, "./a.out; [ $? = 5 ]");
	ck_assert_str_eq(events_in(TRACE), "gfx/main gfx/a gfx/b gfx/c gfx/g ui/h ui/i ui/j ui/k ");
	assert_rows("select count(*) from slice where dur < 0", "0");
}

TEST(is_small_and_needs_only_libc)
{
	const char *library = sdk_built("libtracetap.so");

	test_need_program("size");
	ck_assert_int_lt(atol(shell_ok("size %s | awk 'NR == 2 { print $1 + $2 }'", library)),
			 64 * KIB);
	ck_assert_str_eq(shell_ok("readelf -d %s | awk '/NEEDED/ && !/libc[.]|ld-linux/'", library),
			 "");
}

TEST(exports_only_its_own_names)
{
	test_need_program("nm");
	ck_assert_str_eq(shell_ok("nm -g --defined-only %s | awk 'NF == 3 && $3 !~ /^tracetap_/ "
				  "{ printf \"%%s%%s \", $2, $3 }'",
				  sdk_built("libtracetap.a")),
			 "Wsetns Wunshare ");
	ck_assert_str_eq(shell_ok("nm -D --defined-only %s | awk '{ printf \"%%s \", $3 }'",
				  sdk_built("libtracetap.so")),
			 "setns tracetap_atrace tracetap_atrace_event tracetap_atrace_switch "
			 "tracetap_atrace_tags tracetap_category_register "
			 "tracetap_category_unregister tracetap_counter tracetap_counter_add "
			 "tracetap_counter_double tracetap_describe_thread tracetap_event "
			 "tracetap_init tracetap_label_process tracetap_trigger unshare ");
}

TEST(has_every_tag_of_percetto)
{
	const char *header = test_shared_path("spec/atrace-macros.txt");

	test_need_program("gcc");
	shell_ok("awk 'BEGIN { print \"#include <tracetap/atrace.h>\" } /^#define ATRACE_TAG_/ { "
		 "name = $2; $1 = $2 = \"\"; sub(/\\/\\/.*/, \"\"); "
		 "print \"_Static_assert(\" name \" == \" $0 \", \\\"\\\");\" }' %s >tags.c && "
		 "[ $(wc -l <tags.c) = 33 ] && gcc -I%s -fsyntax-only tags.c",
		 header, test_source_path("sdk/include"));
}

TEST(docs_show_the_compiled_examples)
{
	const char *page = test_read_file(test_source_path("docs/sdk.md"), NULL);

	assert_contains(page, test_read_file(test_source_path("sdk/examples/pipeline.c"), NULL));
	assert_contains(page, test_read_file(test_source_path("sdk/examples/frames.c"), NULL));
}
