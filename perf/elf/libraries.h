/*
 * elfutils and liblzma, which only stacks and probes need. They are loaded on demand, since they
 * would add a tenth to the memory of every other recording. The static file has them built in.
 */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>
#include <lzma.h>

#include "base/error.h"

#define ELF_LIBRARY_FUNCTIONS(X)              \
	X("libelf.so.1", elf_version)         \
	X("libelf.so.1", elf_memory)          \
	X("libelf.so.1", elf_end)             \
	X("libelf.so.1", elf_getscn)          \
	X("libelf.so.1", gelf_getehdr)        \
	X("libelf.so.1", gelf_getphdr)        \
	X("libelf.so.1", gelf_getshdr)        \
	X("libdw.so.1", dwarf_getcfi_elf)     \
	X("libdw.so.1", dwarf_cfi_end)        \
	X("libdw.so.1", dwarf_cfi_addrframe)  \
	X("libdw.so.1", dwarf_frame_info)     \
	X("libdw.so.1", dwarf_frame_cfa)      \
	X("libdw.so.1", dwarf_frame_register) \
	X("liblzma.so.5", lzma_stream_buffer_decode)

#define ELF_LIBRARY_MEMBER(library, name) __typeof__(name) *(name);

/* They may be called once elf_libraries_load has succeeded. */
extern struct elf_libraries {
	ELF_LIBRARY_FUNCTIONS(ELF_LIBRARY_MEMBER)
} elf_libraries;

/* From any thread, and as often as needed. Fails with ENODEV. */
int elf_libraries_load(struct error *err);
