/* A producer's socket: any bytes and any calls, between the steps of a recording. */
#include "tests/fuzz/producer_stage.h"

static void play_step(struct stage *stage, struct span *script)
{
	struct producer *producer = stage->producer;
	int fd = stage->program_fd;
	uint8_t step = take_byte(script);

	switch (producer || step % 8 < 2 ? step % 8 : 7) {
	case 0:
		send_bytes(fd, take_sized(script));
		break;
	case 1:
		stage_scribble(&stage->program->shm, script);
		break;
	case 2:
		producer_flush(producer, 1 + step / 8, (struct flush_flags){ 0 });
		break;
	case 3:
		(step & 8 ? producer_give_up : producer_clear_state)(producer);
		break;
	case 4:
		if (step & 8)
			stage->service.phase = SERVICE_STOPPING;
		producer_catch_up(producer);
		break;
	default:
		step = take_byte(script);
		send_call(fd, step, take_sized(script));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct stage stage;
	struct span script = span_of(data, size);

	stage_open(&stage, BUFFER_RING, 256);
	if (take_byte(&script) % 4)
		send_greeting(stage.program_fd);
	for (stage_run(&stage); stage.program && script.size; stage_run(&stage))
		play_step(&stage, &script);
	stage_close(&stage);
	return 0;
}
