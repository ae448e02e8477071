/* Code written for Android's or Percetto's macros needs only this include. */
#define ATRACE_TAG ATRACE_TAG_GRAPHICS
#include <tracetap/atrace.h>

#include <unistd.h>

static void draw(int frame)
{
	ATRACE_CALL();
	ATRACE_INT("frame", frame);
	usleep(1000);
}

int main(void)
{
	ATRACE_INIT();
	ATRACE_ASYNC_BEGIN("animation", 1);
	for (int frame = 0; frame < 10; frame++)
		draw(frame);
	ATRACE_ASYNC_END("animation", 1);
	return 0;
}
