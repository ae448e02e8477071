/* The config's data_sources blocks, as they are offered to producers. */
#pragma once

#include "producers/validate.h"
#include "trace/source.h"

struct offer {
	const struct source_entry *entry;
	const char *name;     /* that a producer must register */
	struct span config;   /* the DataSourceConfig it is sent */
	bool is_for_chromium; /* an old block under the name that Chromium has today */
	bool is_wanted;	      /* a reason to listen, and to wait for producers */
	bool is_required;     /* its absence is a shortfall */
	bool is_supplied;
	bool expects_more;    /* each of a browser's processes reconnects in its own time */
	uint64_t names_heard; /* a bit for each producer_name_filter that has supplied it */
};

typedef ARRAY(struct offer) offer_list;

/* Producers know a buffer by its index plus one. Clear the list even after a failure. */
int offers_build(offer_list *offers, const struct source_env *env, struct error *err);
void offers_clear(offer_list *offers);

bool offer_matches(const struct offer *offer, struct span source_name, const char *producer_name);
/* That of a producer that takes it up. */
enum privilege offer_privilege(const struct offer *offer);
/* Marks every offer of the same block. */
void offers_mark_supplied(offer_list *offers, const struct offer *offer, const char *producer_name);
/* Whether the user would not miss them. */
bool offers_are_optional(const offer_list *offers, const struct source_env *env);
/* Whether a wanted source, or a producer that its filter names, has yet to come. */
bool offers_lack_a_supplier(const offer_list *offers);
void offers_note_missing(const offer_list *offers, const struct source_env *env, bool has_listened);
