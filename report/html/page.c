#include "report/html/page.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "base/version.h"

#define USUAL_TEXT_BYTES 1024
#define LEAST_TEXT_BYTES 100
#define ITEMS_WITHIN_ROW 16
#define MOST_HEADLINES 20
#define MOST_HALVINGS 16

static const char style[] =
#include "report/html/page.css.inc"
	;
static const char shared_script[] =
#include "report/html/elements.js.inc"
#include "report/html/flame.js.inc"
	;

size_t page_room(const struct page_draft *draft, size_t usual)
{
	return MAX(usual >> draft->halvings, 1);
}

void page_leave_out(struct page_draft *draft, size_t kept, size_t count, const char *what)
{
	if (kept < count)
		json_list_add(&draft->left_out,
			      json_sprintf("%s of %s %s", units_count(count - kept).text,
					   units_count(count).text, what));
}

static size_t text_room(const struct page_draft *draft)
{
	return MAX(page_room(draft, USUAL_TEXT_BYTES), LEAST_TEXT_BYTES);
}

static json_t *copy_text(struct page_draft *draft, const json_t *value)
{
	const char *text = json_string_value(value);
	size_t size = text_room(draft);

	if (json_string_length(value) <= size)
		return json_incref((json_t *)value);
	while ((text[size] & 0xc0) == 0x80)
		size--;
	draft->has_cut_texts = true;
	return json_pack("s%+", text, size, "…");
}

json_t *page_trimmed(struct page_draft *draft, const json_t *value, size_t most_items)
{
	if (json_is_string(value))
		return copy_text(draft, value);
	if (!json_is_array(value) && !json_is_object(value))
		return value ? json_incref((json_t *)value) : json_null();

	json_t *copy = json_is_array(value) ? json_array() : json_object();
	const char *key;
	json_t *member;
	for (size_t i = 0; i < MIN(json_array_size(value), most_items); i++)
		json_list_add(&copy, page_trimmed(draft, json_array_get(value, i), most_items));
	json_object_foreach((json_t *)value, key, member)
		json_member_set(&copy, key, page_trimmed(draft, member, most_items));
	return copy;
}

json_t *page_rows(struct page_draft *draft, const json_t *list, size_t usual, const char *what)
{
	size_t kept = MIN(json_array_size(list), page_room(draft, usual));
	json_t *rows = json_array();

	for (size_t i = 0; i < kept; i++)
		json_list_add(&rows, page_trimmed(draft, json_array_get(list, i),
						  page_room(draft, ITEMS_WITHIN_ROW)));
	page_leave_out(draft, kept, json_array_size(list), what);
	return rows;
}

/* Spells the characters that could start markup, and control characters, so that they stay text. */
static void print_as_text(struct span text, FILE *out)
{
	AUTO_FREE char *printable =
		text_escape(span_of(text.data, MIN(text.size, USUAL_TEXT_BYTES)));

	for (const char *at = printable; at && *at; at++)
		if (strchr("<>&\"'", *at))
			fprintf(out, "&#%d;", *at);
		else
			fputc(*at, out);
}

static void print_head(const struct page_recipe *recipe, FILE *out)
{
	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<link rel=\"icon\" href=\"data:,\">\n<title>",
	      out);
	print_as_text(span_of_text(recipe->title), out);
	fprintf(out, "</title>\n<style>\n%s</style>\n<header></header>\n<noscript>\n", style);
	for (size_t i = 0; i < MIN(json_array_size(recipe->headlines), MOST_HEADLINES); i++) {
		const json_t *text = json_array_get(recipe->headlines, i);

		fputs("<p class=\"lead\">", out);
		print_as_text(span_of(json_string_value(text), json_string_length(text)), out);
		fputs("</p>\n", out);
	}
	fputs("<p>The charts and tables need JavaScript. This page holds command lines and "
	      "paths.</p>\n"
	      "</noscript>\n<nav "
	      "aria-label=\"Sections\"><div></div></nav>\n<main></main>\n<footer></footer>\n",
	      out);
}

/* In JSON a '<' can only be within a string, and without one nothing can end the element early. */
static int write_data(const char *text, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++)
		if (text[i] == '<')
			fputs("\\u003c", out);
		else
			fputc(text[i], out);
	return 0;
}

static bool print_draft(const struct page_recipe *recipe, unsigned halvings, FILE *out)
{
	struct page_draft draft = { halvings, json_array() };
	json_t *data = recipe->make_data(recipe->context, &draft);

	if (draft.has_cut_texts)
		json_list_add(&draft.left_out,
			      json_sprintf("the ends of texts over %zu bytes", text_room(&draft)));
	data = json_joined(data, json_pack("{so ss so}", "title",
					   json_of_text(span_of_text(recipe->title)), "version",
					   TRACETAP_VERSION, "left_out", draft.left_out));
	print_head(recipe, out);
	fputs("<script type=\"application/json\" id=\"data\">", out);

	bool is_made =
		json_dump_callback(data, write_data, out, JSON_OUTPUT_FLAGS | JSON_COMPACT) == 0;
	fprintf(out, "</script>\n<script>\n%s%s</script>\n", shared_script, recipe->script);
	json_decref(data);
	return is_made;
}

bool page_print(const struct page_recipe *recipe, FILE *out)
{
	for (unsigned halvings = 0;; halvings++) {
		AUTO_FREE char *text = NULL;
		size_t size = 0;
		FILE *memory = open_memstream(&text, &size);
		bool is_made = memory && print_draft(recipe, halvings, memory) && !ferror(memory);

		if ((memory && fclose(memory) != 0) || !is_made)
			return false;
		if (size <= PAGE_MOST_BYTES || halvings == MOST_HALVINGS) {
			fwrite(text, 1, size, out);
			return true;
		}
	}
}
