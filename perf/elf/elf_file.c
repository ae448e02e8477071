#include "perf/elf/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "perf/elf/libraries.h"

#define MOST_HEADERS 1024
#define MOST_SECTION_NAMES (64 * KIB)
#define MOST_NOTES (16 * KIB)

/*
 * libelf sizes its allocations by what a file says, so it is shown a private copy of the headers,
 * after they have been checked. The copy is as long as the file, and empty but for those.
 */
struct header_image {
	struct elf_file *file;
	char *bytes;
	Elf *elf;
};

int untrusted_file_open(int dir_fd, const char *path, int flags, struct stat *status)
{
	AUTO_FD int handle = openat(dir_fd, path, O_PATH | O_CLOEXEC | flags);
	char link[32];

	if (handle < 0 || fstat(handle, status) < 0 || !S_ISREG(status->st_mode))
		return -1;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

size_t elf_file_read_some(const struct elf_file *file, uint64_t offset, void *out, size_t size)
{
	if (offset >= file->size)
		return 0;
	size = MIN(size, file->size - offset);
	if (file->fd < 0) {
		memcpy(out, file->bytes + offset, size);
		return size;
	}
	ssize_t got = pread(file->fd, out, size, (off_t)offset);
	return got < 0 ? 0 : got;
}

bool elf_file_read(const struct elf_file *file, uint64_t offset, void *out, size_t size)
{
	return elf_file_read_some(file, offset, out, size) == size;
}

bool elf_file_read_at(const struct elf_file *file, uint64_t address, void *out, size_t size)
{
	uint64_t offset;

	return elf_file_offset_of(file, address, &offset) && elf_file_read(file, offset, out, size);
}

bool elf_file_has_changed(const struct elf_file *file)
{
	struct stat now;

	return file->fd >= 0 && (fstat(file->fd, &now) < 0 || (uint64_t)now.st_size != file->size ||
				 now.st_mtim.tv_sec != file->modified.tv_sec ||
				 now.st_mtim.tv_nsec != file->modified.tv_nsec);
}

bool elf_file_address_of(const struct elf_file *file, uint64_t offset, uint64_t *address)
{
	for (const struct elf_range *at = file->segments; at < file->segments + file->segment_count;
	     at++) {
		if (offset - at->offset < at->size) {
			*address = at->address + (offset - at->offset);
			return true;
		}
	}
	return false;
}

bool elf_file_offset_of(const struct elf_file *file, uint64_t address, uint64_t *offset)
{
	for (const struct elf_range *at = file->segments; at < file->segments + file->segment_count;
	     at++) {
		if (address - at->address < at->size) {
			*offset = at->offset + (address - at->address);
			return true;
		}
	}
	return false;
}

static bool holds(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	return offset <= file->size && size <= file->size - offset;
}

static bool copy_in(const struct header_image *image, uint64_t offset, uint64_t size)
{
	return holds(image->file, offset, size) &&
	       elf_file_read(image->file, offset, image->bytes + offset, size);
}

/* A count of 0 would have libelf look for a larger one in the first section's header. */
#define COPY_TABLES(image, bits)                                                              \
	({                                                                                    \
		Elf##bits##_Ehdr *header_ = (void *)(image)->bytes;                           \
		if (header_->e_shnum == 0 || header_->e_shnum > MOST_HEADERS ||               \
		    header_->e_shoff < sizeof(*header_) || header_->e_shoff % ((bits) / 8) || \
		    !copy_in(image, header_->e_shoff,                                         \
			     header_->e_shnum * sizeof(Elf##bits##_Shdr)))                    \
			header_->e_shoff = header_->e_shnum = header_->e_shstrndx = 0;        \
		header_->e_phnum <= MOST_HEADERS && header_->e_phoff >= sizeof(*header_) &&   \
			header_->e_phoff % ((bits) / 8) == 0 &&                               \
			copy_in(image, header_->e_phoff,                                      \
				header_->e_phnum * sizeof(Elf##bits##_Phdr));                 \
	})

static bool copy_headers(struct header_image *image)
{
	if (!copy_in(image, 0, sizeof(Elf64_Ehdr)) || memcmp(image->bytes, ELFMAG, SELFMAG) != 0 ||
	    image->bytes[EI_DATA] != ELFDATA2LSB)
		return false;
	image->file->is_64_bit = image->bytes[EI_CLASS] == ELFCLASS64;
	return image->file->is_64_bit ? COPY_TABLES(image, 64) : COPY_TABLES(image, 32);
}

static void read_build_id(struct elf_file *file, const GElf_Phdr *segment)
{
	uint8_t notes[MOST_NOTES];
	size_t size = elf_file_read_some(file, segment->p_offset, notes,
					 MIN(segment->p_filesz, sizeof(notes)));
	uint64_t padding = segment->p_align == 8 ? 7 : 3;
	GElf_Nhdr note;

	for (uint64_t at = 0; at + sizeof(note) <= size;) {
		memcpy(&note, notes + at, sizeof(note));
		uint64_t body = (at + sizeof(note) + note.n_namesz + padding) & ~padding;

		if (body + note.n_descsz > size)
			return;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= ELF_MOST_BUILD_ID &&
		    span_is(span_of(notes + at + sizeof(note),
				    note.n_namesz ? note.n_namesz - 1 : 0),
			    "GNU")) {
			file->build_id.size = note.n_descsz;
			memcpy(file->build_id.bytes, notes + body, note.n_descsz);
		}
		at = (body + note.n_descsz + padding) & ~padding;
	}
}

static void read_segments(const struct header_image *image, size_t count)
{
	struct elf_file *file = image->file;
	bool has_code = false;
	GElf_Phdr header;

	for (size_t i = 0; i < count && elf_libraries.gelf_getphdr(image->elf, (int)i, &header);
	     i++) {
		struct elf_range range = { header.p_vaddr, header.p_offset, header.p_filesz };

		if (header.p_type == PT_GNU_EH_FRAME)
			file->eh_frame_hdr = range;
		if (header.p_type == PT_NOTE && !file->build_id.size)
			read_build_id(file, &header);
		if (header.p_type != PT_LOAD || file->segment_count == ELF_MOST_SEGMENTS)
			continue;
		file->segments[file->segment_count++] = range;
		if (!has_code && (header.p_flags & PF_X))
			file->code_bias = header.p_vaddr - header.p_offset;
		has_code |= header.p_flags & PF_X;
	}
}

static struct elf_range section_at(const struct header_image *image, size_t index,
				   GElf_Shdr *header)
{
	if (!elf_libraries.gelf_getshdr(elf_libraries.elf_getscn(image->elf, index), header))
		*header = (GElf_Shdr){ 0 };
	if (header->sh_type == SHT_NOBITS || (header->sh_flags & SHF_COMPRESSED) ||
	    !holds(image->file, header->sh_offset, header->sh_size))
		return (struct elf_range){ 0 };
	return (struct elf_range){ header->sh_addr, header->sh_offset, header->sh_size };
}

static struct elf_range *place_for_section(struct elf_file *file, const char *name)
{
	if (strcmp(name, ".eh_frame") == 0)
		return &file->eh_frame;
	if (strcmp(name, ".plt") == 0)
		return &file->plt;
	if (strcmp(name, ".gnu_debuglink") == 0)
		return &file->debuglink;
	return strcmp(name, ".gnu_debugdata") == 0 ? &file->debugdata : NULL;
}

static void read_sections(const struct header_image *image, const GElf_Ehdr *top)
{
	struct elf_file *file = image->file;
	GElf_Shdr header;
	struct elf_range range = section_at(image, top->e_shstrndx, &header);
	size_t names_size = MIN(range.size, MOST_SECTION_NAMES);
	AUTO_FREE char *names = calloc(1, names_size + 1);

	if (!names || !elf_file_read(file, range.offset, names, names_size))
		return;
	for (size_t i = 1; i < top->e_shnum; i++) {
		range = section_at(image, i, &header);
		struct elf_range *place =
			place_for_section(file, names + MIN(header.sh_name, names_size));

		if (place)
			*place = range;
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) {
			struct elf_symbol_section *symbols =
				header.sh_type == SHT_SYMTAB ? &file->symtab : &file->dynsym;

			symbols->entries = range;
			symbols->names = section_at(image, header.sh_link, &header);
		}
	}
}

static struct elf_file *parse(struct elf_file *file)
{
	struct header_image image = { file, MAP_FAILED };
	struct error told_at_start;
	GElf_Ehdr header;

	if (elf_libraries_load(&told_at_start) == 0 && file->size <= SIZE_MAX / 2)
		image.bytes = mmap(NULL, file->size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (image.bytes == MAP_FAILED) {
		elf_file_free(file);
		return NULL;
	}
	madvise(image.bytes, file->size, MADV_NOHUGEPAGE);
	if (copy_headers(&image))
		image.elf = elf_libraries.elf_memory(image.bytes, file->size);

	bool is_usable = image.elf && elf_libraries.gelf_getehdr(image.elf, &header);
	if (is_usable) {
		file->machine = header.e_machine;
		file->entry = header.e_entry;
		read_segments(&image, header.e_phnum);
		read_sections(&image, &header);
	}
	elf_libraries.elf_end(image.elf);
	munmap(image.bytes, file->size);
	if (is_usable)
		return file;
	elf_file_free(file);
	return NULL;
}

struct elf_file *elf_file_open(int fd)
{
	AUTO_FD int owned = fd;
	struct stat status;
	struct elf_file *file = fd < 0 || fstat(fd, &status) < 0 ? NULL : malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct elf_file){ .fd = fd_take(&owned),
				   .size = status.st_size,
				   .modified = status.st_mtim };
	return parse(file);
}

struct elf_file *elf_file_of_bytes(const uint8_t *bytes, size_t size)
{
	struct elf_file *file = malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct elf_file){ .fd = -1, .bytes = bytes, .size = size };
	return parse(file);
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	fd_cleanup(&file->fd);
	free(file);
}
