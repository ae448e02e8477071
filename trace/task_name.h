/* GenericKernelTaskRenameEvent: the one packet that names a thread whose process is unknown. */
#pragma once

#define PACKET_TASK_NAME 120
/* These are the same in a ProcessTree.Thread. */
#define TASK_NAME_TID 1
#define TASK_NAME_COMM 2
