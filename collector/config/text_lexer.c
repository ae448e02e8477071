#include "collector/config/text_lexer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistr.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

int lexer_fail(struct lexer *lexer, struct position at, const char *format, ...)
{
	struct position string = lexer->broken_string;
	char problem[sizeof(lexer->err->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(problem, sizeof(problem), format, args);
	va_end(args);
	if (string.line)
		error_say(lexer->err, EINVAL,
			  "%s; does the string at line %u, column %u lack its closing quote?",
			  problem, string.line, string.column);
	else
		error_say(lexer->err, EINVAL, "%s", problem);
	return error_wrap(lexer->err, "%s:%u:%u", lexer->origin, at.line, at.column);
}

/* EOF at the end. */
static int peek(const struct lexer *lexer)
{
	return lexer->rest.size ? lexer->rest.data[0] : EOF;
}

static bool is_one_of(int byte, const char *set)
{
	return byte > 0 && strchr(set, byte);
}

static void drop(struct lexer *lexer, size_t size)
{
	lexer->rest = span_of(lexer->rest.data + size, lexer->rest.size - size);
}

/* Consumes a byte, or a line ending of any convention, which comes back as '\n'. */
static int take(struct lexer *lexer)
{
	int byte = peek(lexer);

	if (byte == EOF)
		return EOF;
	drop(lexer, span_starts_with(lexer->rest, "\r\n") ? 2 : 1);
	if (byte == '\r' || byte == '\n') {
		lexer->next = (struct position){ lexer->next.line + 1, 1 };
		return '\n';
	}
	lexer->next.column += (byte & 0xc0) != 0x80;
	return byte;
}

static int append(struct lexer *lexer, int byte)
{
	return ARRAY_PUSH(&lexer->text, (char)byte) ? 0 : error_no_memory(lexer->err);
}

static void skip_blanks(struct lexer *lexer)
{
	for (;;) {
		if (isspace(peek(lexer))) {
			take(lexer);
		} else if (peek(lexer) == '#') {
			while (lexer->rest.size && take(lexer) != '\n')
				;
		} else if (span_starts_with(lexer->rest, BYTE_ORDER_MARK)) {
			/* Not only at the start: files get concatenated. */
			drop(lexer, strlen(BYTE_ORDER_MARK));
		} else if (span_starts_with(lexer->rest, NO_BREAK_SPACE)) {
			/* Text copied from a web page is indented with these. */
			drop(lexer, strlen(NO_BREAK_SPACE));
			lexer->next.column++;
		} else {
			return;
		}
	}
}

static int read_word(struct lexer *lexer)
{
	bool number = lexer->kind == TOKEN_NUMBER;
	int result = 0;

	for (int last = 0; result == 0; result = append(lexer, last = take(lexer))) {
		int byte = peek(lexer);
		bool exponent_sign = is_one_of(last, "eE") && is_one_of(byte, "+-");

		if (!isalnum(byte) && byte != '_' && !(number && (byte == '.' || exponent_sign)))
			break;
	}
	return result;
}

/* Takes up to `most` digits of base 8 or 16. False if there were fewer than `least`. */
static bool take_digits(struct lexer *lexer, int base, int least, int most, uint32_t *value)
{
	const char *digits = base == 8 ? "01234567" : "0123456789abcdefABCDEF";
	char text[9] = "";
	int count = 0;

	while (count < most && is_one_of(peek(lexer), digits))
		text[count++] = (char)take(lexer);
	*value = (uint32_t)strtoul(text, NULL, base);
	return count >= least;
}

static int read_unicode_escape(struct lexer *lexer, struct position at)
{
	int digits = take(lexer) == 'u' ? 4 : 8;
	uint32_t code;
	uint32_t low;

	if (!take_digits(lexer, 16, digits, digits, &code))
		return lexer_fail(lexer, at, "this escape needs %d hex digits", digits);
	if (code >> 10 == 0xd800 >> 10 && span_starts_with(lexer->rest, "\\u")) {
		take(lexer);
		take(lexer);
		if (take_digits(lexer, 16, 4, 4, &low) && low >> 10 == 0xdc00 >> 10)
			code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
	}
	if (!ARRAY_RESERVE(&lexer->text, 4))
		return error_no_memory(lexer->err);
	int size = u8_uctomb((uint8_t *)lexer->text.items + lexer->text.count, code, 4);
	if (size < 0)
		return lexer_fail(lexer, at, "this escape is not a Unicode character");
	lexer->text.count += size;
	return 0;
}

/* After the backslash, which is at `at`. */
static int read_escape(struct lexer *lexer, struct position at)
{
	static const char letters[] = "abfnrtv\\'\"?";
	static const char meanings[] = "\a\b\f\n\r\t\v\\'\"?";
	uint32_t value;

	if (is_one_of(peek(lexer), "uU"))
		return read_unicode_escape(lexer, at);
	if (take_digits(lexer, 8, 1, 3, &value))
		return value <= UINT8_MAX ? append(lexer, (int)value)
					  : lexer_fail(lexer, at, "octal escapes end at \\377");

	int letter = take(lexer);
	if (is_one_of(letter, letters))
		return append(lexer, meanings[strchr(letters, letter) - letters]);
	if (is_one_of(letter, "xX") && take_digits(lexer, 16, 1, 2, &value))
		return append(lexer, (int)value);
	return lexer_fail(lexer, at, "unknown escape; a backslash itself is written \\\\");
}

static int read_string(struct lexer *lexer)
{
	struct position start = lexer->next;
	int quote = take(lexer);

	for (int result = 0; result == 0;) {
		struct position at = lexer->next;
		int byte = take(lexer);

		if (byte == EOF)
			return lexer_fail(lexer, start, "this string is never closed");
		if (byte == quote && at.line != start.line)
			lexer->broken_string = start;
		if (byte == quote)
			return 0;
		result = byte == '\\' ? read_escape(lexer, at) : append(lexer, byte);
	}
	return -lexer->err->code;
}

static int read_strings(struct lexer *lexer)
{
	int result = 0;

	for (; result == 0 && is_one_of(peek(lexer), "\"'"); skip_blanks(lexer))
		result = read_string(lexer);
	return result;
}

static int refuse_character(struct lexer *lexer)
{
	ucs4_t character;
	int size = u8_mbtoucr(&character, lexer->rest.data, lexer->rest.size);

	if (size < 0 || character == 0)
		return lexer_fail(lexer, lexer->at,
				  "unexpected byte 0x%02x; save the config as UTF-8 text",
				  peek(lexer));
	if (character >= 0x2018 && character <= 0x201f)
		return lexer_fail(lexer, lexer->at, "this is a typographic quote; use \" or '");
	return lexer_fail(lexer, lexer->at, "unexpected character '%.*s' (U+%04X)", size,
			  lexer->rest.data, character);
}

static int read_token(struct lexer *lexer)
{
	int byte = peek(lexer);
	bool fraction = byte == '.' && lexer->rest.size > 1 && isdigit(lexer->rest.data[1]);

	if (byte == EOF) {
		lexer->kind = TOKEN_END;
		return 0;
	}
	if (isalnum(byte) || byte == '_' || fraction) {
		lexer->kind = isdigit(byte) || fraction ? TOKEN_NUMBER : TOKEN_NAME;
		return read_word(lexer);
	}
	if (is_one_of(byte, "\"'")) {
		lexer->kind = TOKEN_STRING;
		return read_strings(lexer);
	}
	if (span_starts_with(lexer->rest, "//") || span_starts_with(lexer->rest, "/*"))
		return lexer_fail(lexer, lexer->at, "comments start with #");
	if (!ispunct(byte))
		return refuse_character(lexer);
	lexer->kind = TOKEN_SYMBOL;
	return append(lexer, take(lexer));
}

int lexer_advance(struct lexer *lexer)
{
	skip_blanks(lexer);
	lexer->at = lexer->next;
	lexer->text.count = 0;
	if (read_token(lexer) < 0 || append(lexer, '\0') < 0)
		return -lexer->err->code;
	lexer->text.count--;
	return 0;
}

int lexer_start(struct lexer *lexer, struct span input, const char *origin, struct error *err)
{
	*lexer = (struct lexer){ .origin = origin, .err = err, .rest = input, .next = { 1, 1 } };
	return lexer_advance(lexer);
}

void lexer_release(struct lexer *lexer)
{
	free(lexer->text.items);
}
