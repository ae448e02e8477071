/* Code that was written for Percetto or Android, built as its own build files would build it. */
#include "tests/sdk/recorder.h"

#define STRICT "-Wall -Wextra -Wshadow -Wconversion -Wundef -pedantic -Werror"
#define DEBIAN_ANDROID "/usr/include/android"

static const char percetto_program[] =
	"#include <percetto.h>\n"
	"#define LIST(C, G) C(io, \"Reads\") C(deep, \"Details\", \"verbose\", \"slow\") \\\n"
	"  C(rare, \"Rare\", \"debug\") G(either, deep, io) G(neither, deep, rare)\n"
	"PERCETTO_CATEGORY_DECLARE(LIST)\n"
	"PERCETTO_CATEGORY_DEFINE(LIST)\n"
	"#ifndef NPERCETTO\n"
	"PERCETTO_TRACK_DECLARE(disk);\n"
	"PERCETTO_TRACK_DEFINE(disk, PERCETTO_TRACK_EVENTS);\n"
	"PERCETTO_TRACK_DEFINE(depth, PERCETTO_TRACK_COUNTER);\n"
	"#endif\n"
	"int main(int argc, char **argv) {\n"
	"  struct percetto_init_args args = PERCETTO_INIT_ARGS_DEFAULTS();\n"
	"  (void)argc, (void)argv;\n"
	"  TRACE_INSTANT(io, \"too early\");\n"
	"  if (PERCETTO_INIT_WITH_ARGS(PERCETTO_CLOCK_BOOTTIME, &args) ||\n"
	"      PERCETTO_REGISTER_TRACK(disk) || PERCETTO_CATEGORY_IS_ENABLED(deep)) return 1;\n"
	"  TRACE_EVENT(io, \"scope\"); TRACE_EVENT_DATA(io, \"data\", PERCETTO_I(argc));\n"
	"  TRACE_INSTANT(deep, \"off\"); TRACE_INSTANT(neither, \"off\");\n"
	"  TRACE_FLOW(either, \"flow\", 77); TRACE_COUNTER(io, depth, 12);\n"
	"  TRACE_EVENT_BEGIN_ON_TRACK_DATA(io, disk, 5000, \"seek\", PERCETTO_S(argv[0]));\n"
	"  TRACE_EVENT_END_ON_TRACK(io, disk, 7000);\n"
	"  TRACE_DATUM(io, PERCETTO_BOOL(\"yes\", 2));\n"
	"  TRACE_DATA(io, \"kinds\", PERCETTO_UINT(\"u\", -1), PERCETTO_POINTER(\"p\", 255),\n"
	"             PERCETTO_DOUBLE(\"d\", 0.5));\n"
	"  return 0;\n"
	"}\n";

static const char android_program[] =
	"#define ATRACE_TAG ATRACE_TAG_THERMAL\n"
	"#include <cutils/trace.h>\n"
	"#ifdef ATRACE_NAME\n#error that is for utils/Trace.h to define\n#endif\n"
	"int main(int argc, char **argv) {\n"
	"  (void)argv; atrace_init();\n"
	"  argc ? ATRACE_BEGIN(\"chosen\") : ATRACE_END(); atrace_end(ATRACE_TAG);\n"
	"  atrace_begin(ATRACE_TAG_HAL, \"hal\"); atrace_end(ATRACE_TAG_HAL);\n"
	"  ATRACE_ASYNC_FOR_TRACK_BEGIN(\"row\", \"span\", -1);\n"
	"  ATRACE_ASYNC_FOR_TRACK_END(\"row\", -1); ATRACE_INSTANT_FOR_TRACK(\"row\", \"dot\");\n"
	"  ATRACE_ANY(PERCETTO_EVENT_INSTANT, \"any\", 9); atrace_int(ATRACE_TAG, \"heat\", 3);\n"
	"  atrace_set_tracing_enabled(false); ATRACE_INSTANT(\"off\");\n"
	"  atrace_set_tracing_enabled(true);\n"
	"  printf(\"%\" PRIx64, ATRACE_GET_ENABLED_TAGS() | "
	"atrace_is_tag_enabled(ATRACE_TAG_HAL));\n"
	"  return 0;\n"
	"}\n";

static const char *const compilers[] = { "gcc -std=c11 -O2", "g++ -x c++ -std=c++11",
					 "clang++ -x c++ -std=c++20" };

static void install(void)
{
	const char *prefix = shell_ok("printf %%s \"$PWD/usr\"");

	test_need_program("pkg-config");
	sdk_built("tracetap");
	sdk_built("libtracetap.so");
	/* -o all: whatever the plain build has is installed, and nothing is built. */
	shell_ok("MAKEFLAGS= make -s -C %s -o all install DESTDIR=/. PREFIX=%s",
		 test_source_path("."), prefix);
	setenv("PKG_CONFIG_PATH", test_format("%s/lib/pkgconfig", prefix), 1);
	setenv("LD_LIBRARY_PATH", test_format("%s/lib", prefix), 1);
}

static void build(const char *compiler, const char *code, const char *package)
{
	test_need_program(test_format("%.*s", (int)strcspn(compiler, " "), compiler));
	install();
	test_write_file("program.c", code);
	shell_ok("%s " STRICT " -DNPERCETTO program.c $(pkg-config --cflags %s) && ./a.out",
		 compiler, package);
	shell_ok("%s " STRICT " program.c $(pkg-config --cflags --libs %s)", compiler, package);
}

TEST_LOOP(percetto_macros_are_recorded, ARRAY_SIZE(compilers))
{
	build(compilers[_i], percetto_program, "'percetto >= 0.0.8'");
	recorder_run(TRACETAP, TRACK_EVENTS, "./a.out");
	ck_assert_str_eq(events_in(TRACE),
			 "io/scope io/data deep,io/flow io/seek io/yes io/kinds ");

	const char *dump = shell_ok("tracetap dump " TRACE);
	assert_contains(dump, "yes=true");
	assert_contains(dump, "u=0xffffffffffffffff");
	assert_contains(dump, "p=255");
	assert_rows("select t.name, ts, dur from slice s join track t on track_id = t.id "
		    "where s.name = 'seek'",
		    "disk,5000,2000");
	assert_rows("select name, cast(value as int) from counter join track t on track_id = t.id",
		    "depth,12");
}

TEST_LOOP(android_functions_are_recorded, ARRAY_SIZE(compilers))
{
	build(compilers[_i], android_program, "tracetap-compat");
	recorder_run(TRACETAP,
		     "data_sources { config { name: 'track_event' track_event_config { "
		     "disabled_categories: '*' enabled_categories: 'thermal' } } }",
		     "[ $(./a.out) = 8000001 ]");
	ck_assert_str_eq(events_in(TRACE), "sysprop/chosen sysprop/span sysprop/dot sysprop/any ");
	assert_rows("select s.name, dur > 0 from slice s join track t on track_id = t.id "
		    "where t.name = 'row' order by ts",
		    "span,1 dot,0");
}

TEST(androids_scoped_trace_compiles_against_it)
{
	if (access(DEBIAN_ANDROID "/utils/Trace.h", R_OK) < 0)
		test_skip("needs android-libutils-dev");
	build("g++ -x c++ -idirafter " DEBIAN_ANDROID,
	      "#define ATRACE_TAG ATRACE_TAG_HAL\n#include <utils/Trace.h>\n"
	      "int main() { ATRACE_CALL(); }\n",
	      "tracetap-compat");
	recorder_run(TRACETAP, TRACK_EVENTS, "./a.out");
	ck_assert_str_eq(events_in(TRACE), "hal/main ");
}

TEST(cmake_finds_the_package)
{
	test_need_program("cmake");
	install();
	test_write_file("android.c", android_program);
	test_write_file("CMakeLists.txt",
			test_format("cmake_minimum_required(VERSION 3.13)\nproject(app C)\n"
				    "find_package(tracetap 0.1 REQUIRED)\nfind_package(tracetap)\n"
				    "add_executable(android android.c)\n"
				    "target_link_libraries(android tracetap::compat)\n"
				    "add_executable(frames %s)\n"
				    "target_link_libraries(frames tracetap::static)\n",
				    test_source_path("sdk/examples/frames.c")));
	shell_ok("export MAKEFLAGS=; cmake -B out -DCMAKE_PREFIX_PATH=$PWD/usr && cmake --build "
		 "out");
	recorder_run(TRACETAP, TRACK_EVENTS, "out/android && out/frames");
	assert_contains(events_in(TRACE), "hal/hal ");
	assert_contains(events_in(TRACE), "gfx/draw ");
}
