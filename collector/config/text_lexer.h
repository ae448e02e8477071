/* Splits the protobuf text format into tokens. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/span.h"

/* Counted from 1, in characters. */
struct position {
	unsigned line, column;
};

enum token_kind {
	TOKEN_END,
	TOKEN_NAME,
	TOKEN_NUMBER, /* starts like one, without a sign; the field decides what it may be */
	TOKEN_STRING, /* adjacent ones are joined, and escapes are resolved */
	TOKEN_SYMBOL,
};

struct lexer {
	const char *origin;
	struct error *err;
	struct span rest;
	struct position next; /* of `rest` */
	/* The last string with a line break in it. Perfetto allows that, but it is mostly a slip.
	 */
	struct position broken_string;

	/* The current token. A NUL, which is not counted, follows its text. */
	enum token_kind kind;
	struct position at;
	ARRAY(char) text;
};

/* Reads the first token. Call lexer_release whatever the result. */
int lexer_start(struct lexer *lexer, struct span input, const char *origin, struct error *err);
void lexer_release(struct lexer *lexer);
int lexer_advance(struct lexer *lexer);

/* Sets the error to "origin:line:column: ...". */
int lexer_fail(struct lexer *lexer, struct position at, const char *format, ...) PRINTF_LIKE(3, 4);

static inline bool lexer_sees(const struct lexer *lexer, char symbol)
{
	return lexer->kind == TOKEN_SYMBOL && lexer->text.items[0] == symbol;
}
