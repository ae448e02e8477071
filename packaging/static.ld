/* Unwind tables are a twelfth of the static file, and nothing in it throws or cancels a thread. */
SECTIONS {
	/DISCARD/ : { EXCLUDE_FILE(*crt*.o) *(.eh_frame .gcc_except_table*) }
} INSERT BEFORE .text;
