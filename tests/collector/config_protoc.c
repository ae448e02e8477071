/* `tracetap encode` beside `protoc --encode`, on real configs and on random ones. */
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/config/load.h"
#include "protos/numbers.h"
#include "tests/support/shell.h"
#include "tests/support/test.h"

struct author {
	FILE *out;
	uint64_t state;
};

#define PICK(author, ...)                                          \
	({                                                         \
		static const char *const all_[] = { __VA_ARGS__ }; \
		all_[below(author, ARRAY_SIZE(all_))];             \
	})

static size_t below(struct author *author, size_t limit)
{
	return test_random(&author->state) % limit;
}

static void write_gap(struct author *author)
{
	fputs(PICK(author, "", "", " ", "\t", "\n", "\r\n", " # a: '{\n"), author->out);
}

static void write_integer(struct author *author, int bits, bool is_signed)
{
	uint64_t value = below(author, 4) ? test_random(&author->state) : UINT64_MAX;

	value >>= 64 - bits + is_signed;
	value >>= below(author, 2) ? below(author, bits) : 0;
	if (is_signed && below(author, 2)) {
		fputc('-', author->out);
		value++;
	}
	switch (below(author, 4)) {
	case 0:
		fprintf(author->out, "0x%" PRIx64, value);
		break;
	case 1:
		fprintf(author->out, "0%" PRIo64, value);
		break;
	default:
		fprintf(author->out, "%" PRIu64, value);
	}
}

static void write_string(struct author *author, bool may_hold_nul)
{
	do {
		const char *quote = PICK(author, "'", "\"");

		fputs(quote, author->out);
		for (size_t n = below(author, 6); n; n--)
			fputs(PICK(author, "a", "7", " ", "#", "}", "\\n", "\\\\", "\\'", "\\\"",
				   "\\1", "\\177", "\\x41", "\\u20ac", "\\U0001f600", "\xc3\xa9"),
			      author->out);
		fprintf(author->out, "%s%s", may_hold_nul ? "\\0\\xff" : "", quote);
		write_gap(author);
	} while (!below(author, 4));
}

static void write_enum(struct author *author, const ProtobufCEnumDescriptor *type)
{
	const ProtobufCEnumValue *value = &type->values[below(author, type->n_values)];

	if (below(author, 3))
		fputs(value->name, author->out);
	else
		fprintf(author->out, "%d", value->value);
}

static void write_fields(struct author *author, const ProtobufCMessageDescriptor *type);

static void write_block(struct author *author, const ProtobufCMessageDescriptor *type)
{
	const char *brackets = PICK(author, "{}", "<>");

	fputc(brackets[0], author->out);
	write_fields(author, type);
	fputc(brackets[1], author->out);
}

static void write_value(struct author *author, const ProtobufCFieldDescriptor *field)
{
	write_gap(author);
	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		write_block(author, field->descriptor);
		break;
	case PROTOBUF_C_TYPE_ENUM:
		write_enum(author, field->descriptor);
		break;
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_BYTES:
		write_string(author, field->type == PROTOBUF_C_TYPE_BYTES);
		break;
	case PROTOBUF_C_TYPE_BOOL:
		fputs(PICK(author, "true", "True", "t", "1", "false", "False", "f", "0"),
		      author->out);
		break;
	case PROTOBUF_C_TYPE_FLOAT:
	case PROTOBUF_C_TYPE_DOUBLE:
		fputs(PICK(author, "0", "-0.1", ".5", "5.", "1e-7", "2.5E+10f", "17", "1e300",
			   "inf", "-Infinity", "nan"),
		      author->out);
		break;
	case PROTOBUF_C_TYPE_UINT32:
	case PROTOBUF_C_TYPE_FIXED32:
		write_integer(author, 32, false);
		break;
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
		write_integer(author, 64, false);
		break;
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_SINT32:
	case PROTOBUF_C_TYPE_SFIXED32:
		write_integer(author, 32, true);
		break;
	default:
		write_integer(author, 64, true);
	}
}

static void write_field(struct author *author, const ProtobufCFieldDescriptor *field)
{
	bool is_block = field->type == PROTOBUF_C_TYPE_MESSAGE;

	write_gap(author);
	fputs(field->name, author->out);
	write_gap(author);
	fputs(is_block && below(author, 2) ? "" : ":", author->out);
	if (field->label == PROTOBUF_C_LABEL_REPEATED && below(author, 2)) {
		fputc('[', author->out);
		for (size_t n = below(author, 4); n; n--) {
			write_value(author, field);
			fputs(n > 1 ? "," : "", author->out);
		}
		fputc(']', author->out);
	} else {
		write_value(author, field);
	}
	fputs(PICK(author, " ", "\n", ",", ";"), author->out);
}

static void write_fields(struct author *author, const ProtobufCMessageDescriptor *type)
{
	size_t first = below(author, type->n_fields + 1);

	for (size_t i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[(first + i) % type->n_fields];
		size_t count = field->label == PROTOBUF_C_LABEL_REPEATED ? 1 + below(author, 3)
									 : below(author, 8) != 0;

		while (count-- && field->id != FIELD_DataSourceConfig_for_testing_2018)
			write_field(author, field);
	}
}

static void assert_encodes_like_protoc(const char *path)
{
	shell_ok("protoc -I '%s' --encode=TraceConfig protos/config.proto <'%s' >expected.pb && "
		 "tracetap encode '%s' >actual.pb && cmp expected.pb actual.pb >&2",
		 test_source_path("."), path, path);
}

static void assert_packs_as_it_was_read(const char *path)
{
	struct notes notes = NOTES_INIT;
	struct error err;
	TraceConfig *config = config_load(path, CONFIG_BINARY, &notes, &err);
	size_t size;
	const char *expected = test_read_file(path, &size);
	uint8_t *actual = test_keep(malloc(size + 1));

	ck_assert_msg(config, "%s", err.text);
	ck_assert_uint_eq(map_count(&notes.kept), 0);
	ck_assert_uint_eq(trace_config__get_packed_size(config), size);
	trace_config__pack(config, actual);
	ck_assert_int_eq(memcmp(actual, expected, size), 0);
	config_free(config);
}

TEST(random_configs_match)
{
	test_need_program("protoc");
	for (uint64_t seed = 0; seed < 12; seed++) {
		const char *path = test_format("seed-%" PRIu64, seed);
		struct author author = { fopen(path, "we"), seed };

		write_fields(&author, &trace_config__descriptor);
		fclose(author.out);
		assert_encodes_like_protoc(path);
		assert_packs_as_it_was_read("expected.pb");
	}
}

TEST(public_configs_match)
{
	glob_t found;

	test_need_program("protoc");
	ck_assert_int_eq(
		glob(test_format("%s/*.pbtxt", test_shared_path("configs")), 0, NULL, &found), 0);
	ck_assert_uint_ge(found.gl_pathc, 43);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];

		/* protoc knows no retired names, so it gets the file as it is written today. */
		shell_ok("sed '/optimize_for/d; s/event_names/ftrace_events/' '%s' >today", path);
		assert_encodes_like_protoc("today");
		shell_ok("tracetap encode '%s' | cmp expected.pb >&2", path);
	}
	globfree(&found);
}

TEST(encode_reports_failures)
{
	struct outcome outcome = shell("echo 'duration_sm: 1' | tracetap encode -");

	ck_assert_int_eq(outcome.status, 1);
	ck_assert_str_eq(outcome.out, "");
	assert_contains(outcome.err, "stdin:1:1: unknown field 'duration_sm'");
	ck_assert_str_eq(shell_ok("echo 'x: 1 duration_ms: 65' | tracetap encode --txt-lossy -"),
			 "\x18\x41");
	assert_contains(shell("tracetap encode absent").err, "absent: No such file");
	assert_contains(shell("tracetap encode /dev/null").err, "the config is empty");
	assert_contains(shell("tracetap encode /dev/zero").err, "at most 4 MiB");
	assert_contains(shell("echo 'duration_ms: 1' | tracetap encode - >/dev/full").err,
			"No space left");
	ck_assert_int_eq(shell("tracetap encode").status, 1);
}
