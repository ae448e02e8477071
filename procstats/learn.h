/* Folds facts into the table of tasks. */
#pragma once

#include "procstats/tasks.h"

/*
 * May take what the fact owns. Facts should come in time order; a late one still finds the right
 * life of its pid, and never replaces newer knowledge.
 */
void learn_fact(struct tasks *tasks, struct fact *fact);
/* Fills in what a new task shares with its creator or parent, which may have been unknown then. */
void learn_from_creator(struct tasks *tasks, struct task *task);
