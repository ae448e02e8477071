#include "collector/config/load.h"

#include <ctype.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "collector/config/binary.h"
#include "collector/config/message.h"
#include "collector/config/text.h"

enum config_syntax config_syntax_of_path(const char *path)
{
	static const char *const endings[] = { ".pbtxt", ".pbtx", ".txtpb", ".textproto", ".cfg" };
	const char *ending = strrchr(path, '.');

	for (size_t i = 0; ending && i < ARRAY_SIZE(endings); i++)
		if (strcasecmp(ending, endings[i]) == 0)
			return CONFIG_TEXT;
	return CONFIG_BINARY;
}

void config_free(TraceConfig *config)
{
	if (config)
		trace_config__free_unpacked(config, NULL);
}

static TraceConfig *config_new(void)
{
	return (TraceConfig *)message_new(&trace_config__descriptor);
}

/* The tags of data_sources and of activate_triggers hold one, so a useful binary config does. */
static bool has_control_byte(struct span input)
{
	for (size_t i = 0; i < input.size; i++)
		if (iscntrl(input.data[i]) && !isspace(input.data[i]))
			return true;
	return false;
}

static bool is_binary_config(struct span input)
{
	struct notes unheard = NOTES_INIT;
	struct error ignored;
	TraceConfig *config = config_new();
	bool is = config && has_control_byte(input) &&
		  binary_parse(config, input, "", &unheard, &ignored) == 0;

	config_free(config);
	notes_clear(&unheard);
	return is;
}

/* No text config starts with a brace, and no binary one that is all text. */
static bool is_json(struct span input)
{
	size_t at = span_starts_with(input, "\xef\xbb\xbf") ? 3 : 0;

	while (at < input.size && isspace(input.data[at]))
		at++;
	return at < input.size && input.data[at] == '{' && !has_control_byte(input);
}

static int refuse_size(const char *origin, struct error *err)
{
	return error_say(err, EFBIG, "%s: a config may have at most %zu MiB", origin,
			 CONFIG_MAX_SIZE / MIB);
}

static int parse(TraceConfig *config, struct span input, enum config_syntax syntax,
		 const char *origin, struct notes *notes, struct error *err)
{
	if (input.size > CONFIG_MAX_SIZE)
		return refuse_size(origin, err);
	if (is_json(input))
		return error_say(
			err, EINVAL,
			"%s: this config looks like JSON; give it in protobuf's text format, "
			"as in: buffers { size_kb: 4096 } duration_ms: 5000",
			origin);
	if (syntax == CONFIG_BINARY && input.size && !has_control_byte(input))
		return error_say(err, EINVAL, "%s: this config is text, not binary; add --txt",
				 origin);
	if (syntax == CONFIG_BINARY)
		return binary_parse(config, input, origin, notes, err);

	int result = text_parse(config, input, syntax == CONFIG_TEXT_LOSSY, origin, notes, err);
	if (result == -EINVAL && is_binary_config(input))
		return error_say(err, EINVAL, "%s: this config is binary, not text; %s", origin,
				 config_syntax_of_path(origin) == CONFIG_TEXT
					 ? "give it another ending, such as .pb"
					 : "leave out --txt");
	return result;
}

TraceConfig *config_parse(struct span input, enum config_syntax syntax, const char *origin,
			  struct notes *notes, struct error *err)
{
	TraceConfig *config = config_new();

	if (!config) {
		error_no_memory(err);
	} else if (parse(config, input, syntax, origin, notes, err) < 0) {
		config_free(config);
		return NULL;
	}
	return config;
}

TraceConfig *config_load(const char *path, enum config_syntax syntax, struct notes *notes,
			 struct error *err)
{
	bool piped = strcmp(path, "-") == 0;
	const char *origin = piped ? "stdin" : path;
	AUTO_FREE char *data = NULL;
	ssize_t size = piped ? file_read_all(STDIN_FILENO, CONFIG_MAX_SIZE, &data)
			     : file_read(AT_FDCWD, path, CONFIG_MAX_SIZE, &data);

	if (size > 0)
		return config_parse(span_of(data, size), syntax, origin, notes, err);
	if (size == 0)
		error_say(err, EINVAL, "%s: the config is empty", origin);
	else if (size == -EFBIG)
		refuse_size(origin, err);
	else
		error_set(err, (int)-size, "read the config %s", origin);
	return NULL;
}
