/* What the static file has in place of the library code that packaging/static/flags leaves out. */
#include <ctype.h>
#include <stddef.h>
#include <stdint.h>
#include <strings.h>
#include <zstd.h>

/* Higher levels need match finders that are a tenth of the file. */
#define HIGHEST_ZSTD_LEVEL 3

void *stand_in_nothing(void);
const char *stand_in_untranslated(const char *domain, const char *text);
void stand_in_bad_frame(const void *frame, size_t room, size_t *size, unsigned long long *bound);
__typeof__(strcasecmp) stand_in_strcasecmp;
__typeof__(strncasecmp) stand_in_strncasecmp;
__typeof__(ZSTD_compressCCtx) stand_in_low_level, __real_ZSTD_compressCCtx;

void *stand_in_nothing(void)
{
	return NULL;
}

const char *stand_in_untranslated(const char *domain, const char *text)
{
	(void)domain;
	return text;
}

/* glibc has six vectorised versions of each of these two, and nothing here needs their speed. */
int stand_in_strncasecmp(const char *a, const char *b, size_t size)
{
	for (; size; size--, a++, b++) {
		int difference = tolower((uint8_t)*a) - tolower((uint8_t)*b);

		if (difference || !*a)
			return difference;
	}
	return 0;
}

int stand_in_strcasecmp(const char *a, const char *b)
{
	return stand_in_strncasecmp(a, b, SIZE_MAX);
}

void stand_in_bad_frame(const void *frame, size_t room, size_t *size, unsigned long long *bound)
{
	(void)frame, (void)room;
	*size = SIZE_MAX; /* zstd's generic error */
	*bound = ZSTD_CONTENTSIZE_ERROR;
}

size_t stand_in_low_level(ZSTD_CCtx *context, void *out, size_t room, const void *in, size_t size,
			  int level)
{
	return __real_ZSTD_compressCCtx(context, out, room, in, size,
					level > HIGHEST_ZSTD_LEVEL ? HIGHEST_ZSTD_LEVEL : level);
}
