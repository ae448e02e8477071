#include <stdio.h>
#include <stdlib.h>

#include "collector/config/load.h"
#include "tests/support/test.h"

#define BYTES(literal) span_of(literal, sizeof(literal) - 1)
#define IN_SOURCE(text) "data_sources { config { " text " } }"
#define DUMMY(text) IN_SOURCE("for_testing { dummy_fields { " text " } }")

struct loaded {
	const char *hex; /* of the config, packed again; NULL if it was refused */
	const char *error, *warnings;
};

static struct loaded load(struct span input, enum config_syntax syntax)
{
	struct notes notes = NOTES_INIT;
	struct error err = { 0 };
	TraceConfig *config = config_parse(input, syntax, "c", &notes, &err);
	struct loaded loaded = { .error = test_format("%s", err.text), .warnings = "" };

	MAP_FOR_EACH(struct note, note, &notes.kept)
		loaded.warnings = test_format("%s%s\n", loaded.warnings, note_text(note));
	if (config) {
		uint8_t *bytes = test_keep(malloc(trace_config__get_packed_size(config) + 1));
		size_t size = trace_config__pack(config, bytes);
		char *hex = test_keep(calloc(size + 1, 2));

		for (size_t i = 0; i < size; i++)
			snprintf(hex + 2 * i, 3, "%02x", bytes[i]);
		loaded.hex = hex;
	}
	config_free(config);
	notes_clear(&notes);
	return loaded;
}

static const char *hex_of(const char *text)
{
	struct loaded loaded = load(span_of_text(text), CONFIG_TEXT);

	ck_assert_msg(loaded.hex, "%s: %s", text, loaded.error);
	return loaded.hex;
}

static char *repeat(const char *text, size_t count)
{
	char *all = test_keep(calloc(strlen(text) * count + 1, 1));

	for (char *end = all; count; count--)
		end = stpcpy(end, text);
	return all;
}

TEST(every_spelling_gives_the_same_config)
{
	static const char *const spellings[] = {
		"buffers { size_kb: 32 fill_policy: DISCARD } output_path: \"a\"",
		"buffers{size_kb:32,fill_policy:DISCARD}output_path:'a'",
		"buffers: < size_kb: 0x20; fill_policy: 2; >; output_path: '' \"a\";",
		"buffers: [ { size_kb 32 fill_policy: DISCARD }, ] buffers [] output_path '\\141'",
		"\xef\xbb\xbf# \xe9\r\nbuffers {\r\n size_kb: 32 # }\r\n fill_policy: DISCARD\r\n}"
		"\r\noutput_path: '\\x61' # no line end",
		"# old Mac\routput_path: '\\u0061'\rbuffers {\xc2\xa0size_kb: 32 fill_policy: 0X2 "
		"}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		ck_assert_str_eq(hex_of(spellings[i]), "0a0408202002ea010161");
	ck_assert_str_eq(hex_of(" # nothing\n"), "");
}

TEST(escapes_and_line_breaks_in_strings)
{
	ck_assert_str_eq(hex_of("output_path: '\\a\\b\\f\\n\\r\\t\\v\\\\\\'\\\"\\?\"#'"),
			 "ea010d07080c0a0d090b5c27223f2223");
	ck_assert_str_eq(hex_of("output_path: '\\18\\xfg\\u00e9\\ud83d\\ude00\\U0001F600'"),
			 "ea010e01380f67c3a9f09f9880f09f9880");
	ck_assert_str_eq(hex_of("output_path: 'a\r\nb'"), "ea0103610a62");
}

TEST(mistakes_are_placed_and_explained)
{
	static const char *const cases[][2] = {
		{ "buffers {\n\tsize_bk: 1 }",
		  "c:2:2: unknown field 'size_bk' in "
		  "TraceConfig.BufferConfig; did you mean 'size_kb'?" },
		{ "#\r\n#\routput_path: '\xc3\xa9' zzz: 1", "c:3:18: unknown field 'zzz'" },
		{ "durationMs: 1", "did you mean 'duration_ms'?" },
		{ IN_SOURCE("ftrace_events: 'a'"), "it belongs in ftrace_config" },
		{ "buffers { duration_ms: 1", "it belongs at the top level" },
		{ IN_SOURCE("for_testing_2018 {}"), "did you mean 'for_testing'?" },
		{ "buffers { fill_policy: ring_buffer }",
		  "c:1:24: unknown value 'ring_buffer' for "
		  "fill_policy; did you mean 'RING_BUFFER'?" },
		{ "buffers { fill_policy: 7 }",
		  "the values are UNSPECIFIED, RING_BUFFER, DISCARD" },
		{ "buffers { fill_policy: 'DISCARD' }", "not text in quotes" },
		{ "duration_ms: 10s", "c:1:14: expected a whole number from 0 to 4294967295 for "
				      "duration_ms, not '10s'" },
		{ "duration_ms: 4294967296", "not '4294967296'" },
		{ "duration_ms: -1", "not '-1'" },
		{ "duration_ms: 1.5", "not '1.5'" },
		{ "duration_ms: 08", "not '08'" },
		{ "duration_ms: 10,000", "expected a field name, not '000'" },
		{ "duration_ms = 1", "not '='" },
		{ "duration_ms:", "not the end of the file" },
		{ "duration_ms: 1 duration_ms: 1", "c:1:16: duration_ms is given twice" },
		{ "duration_ms: [1]", "takes one value" },
		{ "bugreport_score: 2147483648", "from -2147483648 to 2147483647" },
		{ "max_file_size_bytes: 18446744073709551616", "from 0 to 2^64 - 1" },
		{ "write_into_file: 2", "true or false" },
		{ DUMMY("field_double: 1x"), "expected a number" },
		{ "output_path: trace", "expected text in quotes for output_path" },
		{ "output_path: 'a\\0b'", "cannot hold a NUL" },
		{ "output_path: 'C:\\dir'", "c:1:17: unknown escape" },
		{ "output_path: '\\400'", "octal escapes end" },
		{ "output_path: '\\ud83d'", "not a Unicode character" },
		{ "output_path: '\\u12'", "4 hex digits" },
		{ "output_path: 'a", "c:1:14: this string is never closed" },
		{ "output_path: 'a\nunique_session_name: 'b'", "string at line 1, column 14" },
		{ "output_path: \xe2\x80\x9cx\xe2\x80\x9d", "typographic quote" },
		{ "activate_triggers: ['a' ; 'b']", "expected ',' or ']'" },
		{ "\nbuffers { size_kb: 1", "c:2:9: the block of buffers lacks its closing '}'" },
		{ "buffers { >", "expected a field name, not '>'" },
		{ "buffers: 1", "expected '{' for buffers" },
		{ "// why", "comments start with #" },
		{ "\xff\xfe#", "save the config as UTF-8" },
		{ "[a.b] {}", "unknown extension" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_contains(load(span_of_text(cases[i][0]), CONFIG_TEXT).error, cases[i][1]);
}

TEST(a_leading_zero_is_octal_with_a_warning)
{
	struct loaded loaded = load(BYTES("duration_ms: 010 flush_period_ms: 07"), CONFIG_TEXT);

	ck_assert_str_eq(loaded.hex, "18086807");
	ck_assert_str_eq(loaded.warnings, "c:1:14: the leading zero makes 010 octal, which is 8\n");
}

TEST(retired_names_get_one_warning_each)
{
	struct loaded loaded = load(BYTES("buffers { optimize_for: ONE_SHOT_READ } buffers { "
					  "optimize_for: 1 experimental_mode: 2 }"),
				    CONFIG_TEXT);

	ck_assert_str_eq(loaded.hex, "0a000a00");
	ck_assert_str_eq(
		loaded.warnings,
		"c: optimize_for is retired and has no effect; remove it\n"
		"c: TRACE_BUFFER_V2_SHADOW_MODE is retired and has no effect; remove it\n");
	ck_assert_str_eq(hex_of("notes { key: 'a' value: 'b' }"), "");
	ck_assert_str_eq(hex_of(IN_SOURCE("ftrace_config { event_names: 'a' }")),
			 hex_of(IN_SOURCE("ftrace_config { ftrace_events: 'a' }")));

	loaded = load(BYTES("\x0a\x02\x18\x01"), CONFIG_BINARY);
	ck_assert_str_eq(loaded.hex, "0a00");
	assert_contains(loaded.warnings, "optimize_for is retired");
}

TEST(lossy_drops_only_what_is_unknown)
{
	struct loaded loaded = load(BYTES("a { b: [1, -inf] c < d: '}' > } [e.f/g] {} h: [{}, {}]\n"
					  "buffers { fill_policy: NEW size_kb: 1 }"),
				    CONFIG_TEXT_LOSSY);

	ck_assert_str_eq(loaded.hex, "0a020801");
	assert_contains(loaded.warnings, "c:1:1: dropped the unknown field 'a'");
	assert_contains(loaded.warnings, "c:2:24: dropped the unknown value 'NEW'");
	assert_lacks(loaded.warnings, "'b'");
	assert_contains(load(BYTES("duration_ms: x"), CONFIG_TEXT_LOSSY).error, "whole number");
	assert_contains(load(BYTES("a { b: }"), CONFIG_TEXT_LOSSY).error, "expected a value");
}

TEST(every_number_of_for_testing_is_read)
{
	const char *expected = hex_of(IN_SOURCE("for_testing { seed: 7 }"));

	ck_assert_str_eq(expected, "12070a05ca3e021807");
	ck_assert_str_eq(
		load(BYTES("\x12\x0a\x0a\x08\xfa\xff\xff\xff\x0f\x02\x18\x07"), CONFIG_BINARY).hex,
		expected);
	ck_assert_str_eq(
		load(BYTES("\x12\x0a\x0a\x08\xfa\xff\xff\xff\x07\x02\x18\x07"), CONFIG_BINARY).hex,
		expected);
}

TEST(binary_configs_merge_and_unpack_lists)
{
	/* duration_ms twice, and statsd_metadata in two halves */
	ck_assert_str_eq(
		load(BYTES("\x18\x01\x3a\x02\x08\x05\x18\x02\x3a\x02\x10\x06"), CONFIG_BINARY).hex,
		"18023a0408051006");
	ck_assert_str_eq(
		load(BYTES("\x12\x09\x0a\x07\xba\x06\x04\x0a\x02\x01\x02"), CONFIG_BINARY).hex,
		hex_of(IN_SOURCE("process_stats_config { quirks: [1, 2] }")));
}

TEST(binary_configs_keep_what_is_newer_than_this_version)
{
	struct loaded loaded = load(BYTES("\x0a\x02\x20\x09\xa2\x06\x01x"), CONFIG_BINARY);

	ck_assert_str_eq(loaded.hex, "0a022009a2060178");
	assert_contains(loaded.warnings, "value 9 of fill_policy is unknown");
	assert_contains(loaded.warnings, "field 100 of TraceConfig is unknown");
}

TEST(damaged_binary_configs_are_refused)
{
	assert_contains(load(BYTES("\x18\x01\x0a\x05\x08"), CONFIG_BINARY).error,
			"at byte 2, TraceConfig is damaged or cut short");
	assert_contains(load(BYTES("\x1a\x00"), CONFIG_BINARY).error,
			"duration_ms has the wrong wire type");
	assert_contains(load(BYTES("\xea\x01\x02x\0"), CONFIG_BINARY).error, "holds a NUL");
}

TEST(the_wrong_syntax_is_named)
{
	assert_contains(load(BYTES("duration_ms: 1\n"), CONFIG_BINARY).error, "add --txt");
	assert_contains(load(BYTES("\x0a\x02\x08\x01"), CONFIG_TEXT).error, "binary, not text");
	ck_assert_int_eq(config_syntax_of_path("a.pb/b.textproto"), CONFIG_TEXT);
	ck_assert_int_eq(config_syntax_of_path("A.CFG"), CONFIG_TEXT);
	ck_assert_int_eq(config_syntax_of_path("a.cfg/b"), CONFIG_BINARY);
}

TEST(limits_are_exact)
{
	const char *deepest = test_format("%s%s", repeat("a{", 64), repeat("}", 64));
	const char *blanks = repeat(" ", CONFIG_MAX_SIZE + 1);
	const char *empty_blocks = repeat("buffers{}", CONFIG_MAX_BLOCKS + 1);

	ck_assert_str_eq(load(span_of_text(deepest), CONFIG_TEXT_LOSSY).hex, "");
	assert_contains(load(span_of_text(repeat("a{", 65)), CONFIG_TEXT_LOSSY).error,
			"deeper than 64 levels");
	ck_assert_str_eq(hex_of(blanks + 1), "");
	assert_contains(load(span_of_text(blanks), CONFIG_TEXT).error, "at most 4 MiB");
	ck_assert_uint_eq(strlen(hex_of(empty_blocks + strlen("buffers{}"))),
			  4 * CONFIG_MAX_BLOCKS);
	assert_contains(load(span_of_text(empty_blocks), CONFIG_TEXT).error, "65536 blocks");
	assert_contains(
		load(span_of_text(repeat("\x0a\x02\x08\x01", CONFIG_MAX_BLOCKS + 1)), CONFIG_BINARY)
			.error,
		"65536 blocks");
}
