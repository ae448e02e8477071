#include "collector/config/text.h"

#include <ctype.h>
#include <stdarg.h>

#include "base/cleanup.h"
#include "collector/config/message.h"
#include "collector/config/retired.h"
#include "collector/config/text_lexer.h"
#include "collector/config/text_names.h"
#include "collector/config/text_number.h"

/* Advice takes a search, which a file of nothing but unknown names must not multiply. */
#define MOST_ADVICE 100

struct parser {
	struct lexer lexer;
	struct notes *notes;
	bool lossy;
	int depth;
	size_t blocks, unknown_names;
};

/* Where a value goes. `field` is NULL while an unknown or retired field is skipped. */
struct destination {
	ProtobufCMessage *message;
	const ProtobufCFieldDescriptor *field;
};

static int parse_field(struct parser *parser, ProtobufCMessage *message);

static const char *name_of(struct destination target)
{
	return target.field ? target.field->name : "this field";
}

static int unexpected(struct lexer *lexer, const char *expected, const char *name)
{
	const char *joint = name ? " for " : "";

	if (lexer->kind == TOKEN_END || lexer->kind == TOKEN_STRING)
		return lexer_fail(lexer, lexer->at, "expected %s%s%s, not %s", expected, joint,
				  name ? name : "",
				  lexer->kind == TOKEN_END ? "the end of the file"
							   : "text in quotes");
	return lexer_fail(lexer, lexer->at, "expected %s%s%s, not '%.64s'", expected, joint,
			  name ? name : "", lexer->text.items);
}

static int skip_symbol(struct lexer *lexer, char symbol)
{
	return lexer_sees(lexer, symbol) ? lexer_advance(lexer) : 0;
}

/* An error, or a warning if the parser is lossy. */
static PRINTF_LIKE(3, 4) int report_unknown(struct parser *parser, struct position at,
					    const char *format, ...)
{
	char problem[400];
	va_list args;

	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	if (!parser->lossy)
		return lexer_fail(&parser->lexer, at, "%s", problem);
	notes_add(parser->notes, NOTE_WARNING, "%s:%u:%u: dropped the %s", parser->lexer.origin,
		  at.line, at.column, problem);
	return 0;
}

static int put_number(struct parser *parser, struct destination target, uint64_t bits)
{
	if (!message_put_number(target.message, target.field, bits))
		return error_no_memory(parser->lexer.err);
	return 0;
}

static int parse_string(struct parser *parser, struct destination target)
{
	struct lexer *lexer = &parser->lexer;
	struct span text = span_of(lexer->text.items, lexer->text.count);

	if (lexer->kind != TOKEN_STRING)
		return unexpected(lexer, "text in quotes", name_of(target));
	if (target.field->type == PROTOBUF_C_TYPE_STRING && memchr(text.data, '\0', text.size))
		return lexer_fail(lexer, lexer->at, "%s cannot hold a NUL", name_of(target));
	if (!message_put_bytes(target.message, target.field, text))
		return error_no_memory(lexer->err);
	return 0;
}

static int parse_enum(struct parser *parser, struct destination target, bool negative)
{
	struct lexer *lexer = &parser->lexer;
	const ProtobufCEnumDescriptor *type = target.field->descriptor;
	const char *word = lexer->text.items;
	const ProtobufCEnumValue *value;
	uint64_t bits;

	if (lexer->kind == TOKEN_NAME && !negative) {
		value = protobuf_c_enum_descriptor_get_value_by_name(type, word);
		if (!value && retired_name(type->name, word, lexer->origin, parser->notes))
			return 0;
	} else if (lexer->kind == TOKEN_NUMBER &&
		   text_number_parse(PROTOBUF_C_TYPE_INT32, negative, word, &bits)) {
		value = protobuf_c_enum_descriptor_get_value(type, (int)bits);
		if (!value &&
		    retired_number(type->name, (uint32_t)bits, lexer->origin, parser->notes))
			return 0;
	} else {
		return unexpected(lexer, "the name of a value", name_of(target));
	}
	if (value)
		return put_number(parser, target, (uint64_t)value->value);

	struct advice advice = { "" };
	if (parser->unknown_names++ < MOST_ADVICE)
		advice = text_advise_value(type, word);
	return report_unknown(parser, lexer->at, "unknown value '%s%.64s' for %s%s",
			      negative ? "-" : "", word, name_of(target), advice.text);
}

static int parse_number(struct parser *parser, struct destination target, bool negative)
{
	struct lexer *lexer = &parser->lexer;
	const char *expected = text_number_expected(target.field->type);
	const char *word = lexer->text.items;
	uint64_t bits;

	if (lexer->kind != TOKEN_NAME && lexer->kind != TOKEN_NUMBER)
		return unexpected(lexer, expected, name_of(target));
	if (!text_number_parse(target.field->type, negative, word, &bits))
		return lexer_fail(lexer, lexer->at, "expected %s for %s, not '%s%.64s'", expected,
				  name_of(target), negative ? "-" : "", word);

	bool whole = target.field->type != PROTOBUF_C_TYPE_FLOAT &&
		     target.field->type != PROTOBUF_C_TYPE_DOUBLE;
	if (whole && word[0] == '0' && isdigit((uint8_t)word[1]) &&
	    strtoull(word, NULL, 8) != strtoull(word, NULL, 10))
		notes_add(parser->notes, NOTE_WARNING,
			  "%s:%u:%u: the leading zero makes %.64s octal, which is %llu",
			  lexer->origin, lexer->at.line, lexer->at.column, word,
			  strtoull(word, NULL, 8));
	return put_number(parser, target, bits);
}

static int parse_scalar(struct parser *parser, struct destination target)
{
	struct lexer *lexer = &parser->lexer;

	if (target.field && field_wire_type(target.field) == WIRE_BYTES)
		return parse_string(parser, target);

	bool negative = lexer_sees(lexer, '-');
	int result = skip_symbol(lexer, '-');
	if (result < 0)
		return result;
	if (!target.field)
		return lexer->kind == TOKEN_END || lexer->kind == TOKEN_SYMBOL
			       ? unexpected(lexer, "a value", NULL)
			       : 0;
	return target.field->type == PROTOBUF_C_TYPE_ENUM ? parse_enum(parser, target, negative)
							  : parse_number(parser, target, negative);
}

static int parse_block(struct parser *parser, struct destination target)
{
	struct lexer *lexer = &parser->lexer;
	struct position start = lexer->at;
	char closer = lexer_sees(lexer, '{') ? '}' : '>';
	ProtobufCMessage *inner = NULL;

	if (++parser->depth > CONFIG_MAX_DEPTH)
		return lexer_fail(lexer, start, "blocks nest deeper than %d levels",
				  CONFIG_MAX_DEPTH);
	if (++parser->blocks > CONFIG_MAX_BLOCKS)
		return lexer_fail(lexer, start, "a config may have at most %d blocks",
				  CONFIG_MAX_BLOCKS);
	if (target.field)
		inner = message_put_message(target.message, target.field);
	if (target.field && !inner)
		return error_no_memory(lexer->err);

	int result = lexer_advance(lexer);
	while (result == 0 && !lexer_sees(lexer, closer)) {
		if (lexer->kind == TOKEN_END)
			return lexer_fail(lexer, start, "the block of %s lacks its closing '%c'",
					  name_of(target), closer);
		result = parse_field(parser, inner);
	}
	parser->depth--;
	return result;
}

static int parse_value(struct parser *parser, struct destination target)
{
	struct lexer *lexer = &parser->lexer;
	bool opens = lexer_sees(lexer, '{') || lexer_sees(lexer, '<');
	bool block = target.field ? target.field->type == PROTOBUF_C_TYPE_MESSAGE : opens;

	if (block && !opens)
		return unexpected(lexer, "'{'", name_of(target));
	int result = block ? parse_block(parser, target) : parse_scalar(parser, target);
	return result < 0 ? result : lexer_advance(lexer);
}

static int parse_list(struct parser *parser, struct destination target)
{
	struct lexer *lexer = &parser->lexer;

	if (target.field && target.field->label != PROTOBUF_C_LABEL_REPEATED)
		return lexer_fail(lexer, lexer->at, "%s takes one value, not a list",
				  name_of(target));
	int result = lexer_advance(lexer);
	while (result == 0 && !lexer_sees(lexer, ']')) {
		result = parse_value(parser, target);
		if (result == 0 && !lexer_sees(lexer, ']'))
			result = lexer_sees(lexer, ',') ? lexer_advance(lexer)
							: unexpected(lexer, "',' or ']'", NULL);
	}
	return result < 0 ? result : lexer_advance(lexer);
}

/* "[some.extension]" in place of a name. TraceConfig has none. Stops at the bracket. */
static int parse_extension(struct parser *parser, const ProtobufCMessage *message)
{
	struct lexer *lexer = &parser->lexer;
	int result = 0;

	if (message)
		result = report_unknown(parser, lexer->at, "unknown extension of %s",
					message->descriptor->name);
	while (result == 0 && !lexer_sees(lexer, ']')) {
		result = lexer_advance(lexer);
		if (result == 0 && lexer->kind != TOKEN_NAME && !lexer_sees(lexer, '.') &&
		    !lexer_sees(lexer, '/') && !lexer_sees(lexer, ']'))
			return unexpected(lexer, "']'", NULL);
	}
	return result;
}

static int parse_name(struct parser *parser, struct destination *target)
{
	struct lexer *lexer = &parser->lexer;
	const char *name = lexer->text.items;

	if (lexer_sees(lexer, '['))
		return parse_extension(parser, target->message);
	if (lexer->kind != TOKEN_NAME)
		return unexpected(lexer, "a field name", NULL);
	if (!target->message)
		return 0;

	const ProtobufCMessageDescriptor *type = target->message->descriptor;
	name = retired_rename(type->name, name, lexer->origin, parser->notes);
	target->field = text_find_field(type, name);
	if (target->field && message_has(target->message, target->field))
		return lexer_fail(lexer, lexer->at, "%s is given twice in %s; keep one", name,
				  type->name);
	if (target->field || retired_name(type->name, name, lexer->origin, parser->notes))
		return 0;

	struct advice advice = { "" };
	if (parser->unknown_names++ < MOST_ADVICE)
		advice = text_advise_field(type, name);
	return report_unknown(parser, lexer->at, "unknown field '%.64s' in %s%s", name, type->name,
			      advice.text);
}

/* `message` is NULL inside a block that is skipped. */
static int parse_field(struct parser *parser, ProtobufCMessage *message)
{
	struct lexer *lexer = &parser->lexer;
	struct destination target = { message };

	/* protoc needs the colon before a scalar; Perfetto does not. */
	if (parse_name(parser, &target) < 0 || lexer_advance(lexer) < 0 ||
	    skip_symbol(lexer, ':') < 0)
		return -lexer->err->code;

	int result =
		lexer_sees(lexer, '[') ? parse_list(parser, target) : parse_value(parser, target);
	if (result == 0 && (lexer_sees(lexer, ',') || lexer_sees(lexer, ';')))
		return lexer_advance(lexer);
	return result;
}

int text_parse(TraceConfig *config, struct span input, bool lossy, const char *origin,
	       struct notes *notes, struct error *err)
{
	struct parser parser = { .notes = notes, .lossy = lossy };
	int result = lexer_start(&parser.lexer, input, origin, err);

	while (result == 0 && parser.lexer.kind != TOKEN_END)
		result = parse_field(&parser, &config->base);
	lexer_release(&parser.lexer);
	return result;
}
