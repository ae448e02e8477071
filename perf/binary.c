#include "perf/binary.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"

struct binary *binary_new(enum binary_kind kind, const char *path)
{
	size_t size = strlen(path) + 1;
	struct binary *binary = calloc(1, sizeof(*binary) + size);

	if (!binary)
		return NULL;
	binary->references = 1;
	binary->kind = kind;
	memcpy(binary->path, path, size);
	binary_forget_frames(binary);
	return binary;
}

void binary_release(struct binary *binary)
{
	if (!IS_LAST_REFERENCE(binary))
		return;
	symbol_table_free(binary->symbols);
	perf_map_free(binary->perf_map);
	eh_frame_index_release(&binary->index);
	elf_file_free(binary->file);
	code_module_release(binary->module);
	free(binary);
}

void binary_forget_frames(struct binary *binary)
{
	static atomic_uint last_cache_id;

	binary->cache_id = ++last_cache_id;
}

struct code_module *binary_module(struct binary *binary)
{
	if (!binary->module)
		binary->module = code_module_new(binary->path, binary->file);
	return binary->module;
}

/* An overlay may show a file under another device, and with its layer in the inode's top bits. */
static int open_if_same(const struct binary *binary, const char *path)
{
	struct stat status;
	AUTO_FD int fd = untrusted_file_open(AT_FDCWD, path, 0, &status);
	long generation = 0;

	if (fd < 0 || (uint32_t)status.st_ino != (uint32_t)binary->inode)
		return -1;
	if (binary->generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 && generation &&
	    (uint32_t)generation != (uint32_t)binary->generation)
		return -1;
	return fd_take(&fd);
}

/* Only the first way reaches a deleted file, and only the last one a dead process's. */
static int open_mapped(const struct binary *binary, int32_t tid, uint64_t start, uint64_t end)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, start, end);

	int fd = open_if_same(binary, path);
	if (fd >= 0)
		return fd;
	snprintf(path, sizeof(path), "/proc/%d/root%s", tid, binary->path);
	fd = open_if_same(binary, path);
	return fd >= 0 ? fd : open_if_same(binary, binary->path);
}

/* Every 64-bit process has the same one. Its section headers come last. */
static struct elf_file *own_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
		return NULL;
	return elf_file_of_bytes((const uint8_t *)header,
				 header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
}

void binary_seek(struct binary *binary, int32_t tid, uint64_t start, uint64_t end)
{
	if (binary->was_sought)
		return;
	binary->was_sought = true;
	binary->user_tid = tid;
	if (binary->kind == BINARY_FILE)
		binary->file = elf_file_open(open_mapped(binary, tid, start, end));
	else if (binary->kind == BINARY_VDSO)
		binary->file = own_vdso();
}
