# `make` builds build/tracetap. docs/development.md lists the other targets.

# CROSS=arm64 or CROSS=armhf builds with Debian's cross toolchain and multiarch libraries.
ifdef CROSS
TRIPLET := $(shell dpkg-architecture -a $(CROSS) -q DEB_HOST_MULTIARCH 2>/dev/null)
$(if $(TRIPLET),,$(error CROSS=$(CROSS) is not a Debian architecture; try arm64 or armhf))
BUILD := build/$(CROSS)
CC := $(TRIPLET)-gcc
AR := $(TRIPLET)-ar
PKG_CONFIG := PKG_CONFIG_LIBDIR=/usr/lib/$(TRIPLET)/pkgconfig pkg-config
endif

BUILD ?= build
GEN := build/gen
PKG_CONFIG ?= pkg-config
INSTALL ?= install
# Debian's hardening. A distribution's own flags replace these.
CFLAGS ?= -O2 -g -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
LDFLAGS ?= -Wl,-z,relro -Wl,-z,now

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system

VERSION := $(shell sed -n 's/.*VERSION "\(.*\)"/\1/p' base/version.h)

# A data source's folder is known by its source.h, as is trace/.
MODULES := base protos kernel $(patsubst %/source.h,%,$(wildcard */source.h)) report collector
LIBRARIES := libpcre2-8 libtracefs libtraceevent libprotobuf-c libdeflate libzstd zlib jansson libdw libelf liblzma
# Of the libraries that pkg-config does not know.
LIBRARY_HEADERS := uthash.h unistr.h libiberty/demangle.h

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wold-style-definition -Wpointer-arith \
	-Wno-missing-field-initializers $(if $(WERROR),-Werror)
LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES) 2>/dev/null))
ALL_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 -I. -Isdk/include -I$(GEN) \
	$(LIBRARY_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread -ffunction-sections -fdata-sections $(WARNINGS) $(CFLAGS) \
	$(INSTRUMENT)
ALL_LDFLAGS = -pthread -Wl,--gc-sections -Wl,--as-needed $(CFLAGS) $(INSTRUMENT) $(LDFLAGS)
ALL_LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lunistring -liberty $(LDLIBS)
STATIC_LDLIBS = $(shell $(PKG_CONFIG) --static --libs $(LIBRARIES)) -lunistring -liberty $(LDLIBS)

sources_in = $(sort $(foreach dir,$(1),$(wildcard $(dir)/*.c $(dir)/*/*.c)))
objects_of = $(patsubst %.c,$(BUILD)/%.o,$(1))
programs_of = $(patsubst %.c,$(BUILD)/%,$(1))

PROTOS := $(wildcard protos/*.proto)
GENERATED := $(PROTOS:%.proto=$(GEN)/%.pb-c.h) $(GEN)/protos/numbers.h \
	$(patsubst %.tsv,$(GEN)/%.inc,$(wildcard protos/*.tsv)) \
	$(patsubst %,$(GEN)/%.inc,$(wildcard report/*/*.html report/*/*.css report/*/*.js))
CORE_SOURCES := $(filter-out collector/main.c,$(call sources_in,$(MODULES)))
CORE_OBJECTS := $(call objects_of,$(CORE_SOURCES)) $(PROTOS:%.proto=$(BUILD)/%.pb-c.o)
SDK_OBJECTS := $(call objects_of,$(wildcard sdk/*.c))
EXAMPLES := $(call programs_of,$(wildcard sdk/examples/*.c))
TEST_SOURCES := $(filter-out tests/programs/% tests/fuzz/% tests/bench/%,$(call sources_in,tests))
TEST_PROGRAMS := $(call programs_of,$(wildcard tests/programs/*.c))
FUZZERS := $(call programs_of,$(wildcard tests/fuzz/*.c))
BENCHMARKS := $(call programs_of,$(wildcard tests/bench/*.c))
SDK_ARCHIVE := $(if $(SDK_OBJECTS),$(BUILD)/libtracetap.a)
SDK_SHARED := $(if $(SDK_OBJECTS),$(BUILD)/libtracetap.so)

.PHONY: all
all: $(BUILD)/tracetap $(SDK_ARCHIVE) $(SDK_SHARED)

.DELETE_ON_ERROR:
.SECONDARY:

# Everything waits for the generated code, and that waits for this.
REQUIREMENTS := $(BUILD)/requirements-met
$(REQUIREMENTS): Makefile
	@CC='$(CC) $(CPPFLAGS)' PKG_CONFIG='$(PKG_CONFIG)' scripts/check-requirements \
		$(if $(CROSS),cross,build) $(LIBRARIES) $(LIBRARY_HEADERS)
	@mkdir -p $(@D) && touch $@

# Generated code

$(GENERATED): | $(REQUIREMENTS)

$(GEN)/%.pb-c.c $(GEN)/%.pb-c.h: %.proto | $(REQUIREMENTS)
	@mkdir -p $(GEN)
	protoc --c_out=$(GEN) $<

$(GEN)/protos/numbers.h: protos/numbers.awk $(PROTOS)
	@mkdir -p $(@D)
	awk -f $^ >$@

# A table becomes one string literal, which costs no relocations at start-up.
$(GEN)/%.inc: %.tsv
	@mkdir -p $(@D)
	sed -e '/^#/d' -e 's/.*/"&\\n"/' $< >$@

# So does each part of a web page, without its indentation.
$(GEN)/report/%.inc: report/%
	@mkdir -p $(@D)
	sed -e 's/^\t*//' -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $< >$@

# The program and the SDK

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.pb-c.o: $(GEN)/%.pb-c.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/core.a: $(CORE_OBJECTS)
$(BUILD)/libtracetap.a: $(SDK_OBJECTS)
$(BUILD)/core.a $(BUILD)/libtracetap.a:
	@rm -f $@
	@$(AR) qcs $@ $^

# Unpacked, the relocations of the config's tables take 0.3 MiB at each start. It needs glibc 2.36.
PACKED_RELOCATIONS = $(and $(filter x86_64-%,$(shell $(CC) -dumpmachine)),$(shell \
	grep -ls GLIBC_ABI_DT_RELR "$$($(CC) -print-file-name=libc.so.6)"),-z pack-relative-relocs)

$(BUILD)/tracetap: $(BUILD)/collector/main.o $(CORE_OBJECTS)
	$(CC) $(ALL_LDFLAGS) $(PACKED_RELOCATIONS) -o $@ $^ $(ALL_LDLIBS)

.PHONY: static
static: $(BUILD)/tracetap-static

# libdw would bring 260 KiB for other CPUs, disassembly and core files, which tracetap never reaches.
LIBDW_MACHINES := aarch64 alpha arm bpf csky i386 ia64 m68k ppc ppc64 riscv s390 sh sparc x86_64
LIBDW_UNUSED = x86_64_disasm x86_64_core_note x32_core_note x86_64_return_value_location \
	aarch64_core_note aarch64_return_value_location $(addsuffix _init,$(filter-out \
	$(firstword $(subst -, ,$(shell $(CC) -dumpmachine))),$(LIBDW_MACHINES)))

# PCRE2 calls its JIT compiler's 240 KiB only for patterns that went through it, and none does.
PCRE2_UNUSED = pcre2_jit_match_8 _pcre2_jit_free_8 _pcre2_jit_get_size_8 _pcre2_jit_check_exec_8

$(BUILD)/static-libraries.o: perf/elf/libraries.c $(BUILD)/perf/elf/libraries.o
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -DIS_STATIC_FILE -c -o $@ $<

$(BUILD)/tracetap-static: $(BUILD)/collector/main.o $(BUILD)/static-libraries.o \
	$(filter-out %/elf/libraries.o,$(CORE_OBJECTS)) packaging/static.ld
	$(CC) $(ALL_LDFLAGS) $(foreach name,$(LIBDW_UNUSED) $(PCRE2_UNUSED),-Wl,--defsym=$(name)=0) \
		-static -s -T packaging/static.ld -o $@ $(filter %.o,$^) $(STATIC_LDLIBS)

# What no event goes through is built for size.
COLD := cgroups/% collector/% inode/% procstats/% report/dump/% \
	report/diff/% report/html/% report/open/% report/show/% sysstats/%
$(filter $(COLD:%=$(BUILD)/%),$(CORE_OBJECTS)): ALL_CFLAGS += $(if $(filter -O2 -O3,$(CFLAGS)),-Os)

$(SDK_OBJECTS): ALL_CFLAGS += -fPIC -fvisibility=hidden
# What no event goes through is built for size, since every program that is traced carries it.
SDK_COLD := categories client discovery link memory namespaces port process recordings runtime \
	selection spawn
$(SDK_COLD:%=$(BUILD)/sdk/%.o): ALL_CFLAGS += $(if $(filter -O2 -O3,$(CFLAGS)),-Os)

# nodelete: the library's thread and thread-exit hooks must outlive a dlclose.
$(BUILD)/libtracetap.so.0: $(SDK_OBJECTS)
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,-z,nodelete -o $@ $^

$(BUILD)/libtracetap.so: $(BUILD)/libtracetap.so.0
	ln -sf $(<F) $@

# Tests, fuzzers and benchmarks

# The tests themselves take longer to optimise than to run.
$(call objects_of,$(TEST_SOURCES)): ALL_CFLAGS += -O0 -U_FORTIFY_SOURCE

$(BUILD)/run-tests: $(call objects_of,$(TEST_SOURCES)) $(BUILD)/core.a
	@$(CC) $(ALL_LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs check) $(ALL_LDLIBS)

$(TEST_PROGRAMS) $(BENCHMARKS): %: %.o $(BUILD)/core.a $(SDK_ARCHIVE)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

ALLOCATORS := malloc aligned_alloc calloc realloc reallocarray strdup strndup
$(BUILD)/tests/programs/starved_tracetap: ALL_LDFLAGS += $(ALLOCATORS:%=-Wl,--wrap=%)

$(EXAMPLES): %: %.o $(SDK_ARCHIVE)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

$(FUZZERS): %: %.o $(BUILD)/core.a
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(ALL_LDLIBS)

ifneq ($(findstring address,$(INSTRUMENT)),)
$(BUILD)/tracetap $(TEST_PROGRAMS) $(FUZZERS): $(BUILD)/tests/support/sanitizer_options.o
endif

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# Line numbers are all that a sanitizer's report needs, and -g doubles the time to compile.
VARIANT_CFLAGS ?= -O1 -g1
# $(call variant,FOLDER,INSTRUMENTATION) starts a build of its own in build/FOLDER.
variant = $(MAKE) --no-print-directory BUILD=build/$(1) CFLAGS='$(VARIANT_CFLAGS)' INSTRUMENT='$(2)'

.PHONY: test-programs sanitized test test-threads test-guest test-cross
test-programs: all $(BUILD)/run-tests $(TEST_PROGRAMS) $(EXAMPLES)

sanitized: $(GENERATED)
	@+$(call variant,san,$(SANITIZERS)) test-programs

# T picks tests by a part of their "folder/file/name". Most of a test's time is spent waiting.
TEST_JOBS ?= $(shell echo $$((2 * $$(nproc))))
test: all sanitized
	TEST_JOBS=$(TEST_JOBS) build/san/run-tests $(T)

# ThreadSanitizer cannot start where addresses are as random as recent kernels make them.
test-threads: $(GENERATED)
	@+$(call variant,tsan,-fsanitize=thread) test-programs
	TSAN_OPTIONS='halt_on_error=1 exitcode=99' TEST_JOBS=$(TEST_JOBS) \
		setarch -R build/tsan/run-tests $(or $(T),sdk)

BOOT = tests/guest/boot -b $(BUILD) $(CROSS:%=-a %) $(KERNEL:%=-k %) $(LINUX:%=-l %)

test-guest: test-programs
	$(BOOT) -p '$(KERNEL_PARAMETERS)' run-tests $(or $(T),live/)

test-cross:
	+scripts/test cross

FUZZ_SECONDS ?= 10
FUZZ_RUNS := $(addprefix fuzz-,$(notdir $(FUZZERS)))

.PHONY: fuzz-programs fuzzers fuzz $(FUZZ_RUNS) benchmarks bench
fuzz-programs: $(FUZZERS)

fuzzers: $(GENERATED)
	@+$(call variant,fuzz,$(SANITIZERS) -fsanitize=fuzzer-no-link) CC=clang fuzz-programs

fuzz: $(FUZZ_RUNS)
fuzz-ftrace_pages: FUZZ_OPTIONS = -max_len=512 -len_control=0
fuzz-stack_files: FUZZ_OPTIONS = -max_len=256
fuzz-config: FUZZ_OPTIONS = -max_len=1024 $(wildcard configs ../shared/configs)
$(FUZZ_RUNS): fuzz-%: fuzzers
	@mkdir -p build/fuzz/corpus/$*
	@build/fuzz/tests/fuzz/$* -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
		-artifact_prefix=build/fuzz/$*- build/fuzz/corpus/$* $(FUZZ_OPTIONS) \
		2>build/fuzz/$*.log || { tail -n 60 build/fuzz/$*.log; exit 1; }
	@echo "$*: $$(grep "^Done" build/fuzz/$*.log)"

benchmarks: all $(BENCHMARKS)

bench: benchmarks
	python3 tests/bench/compare.py

# Installing

CONFIGS := $(wildcard configs/*.pbtxt)
UNITS := $(wildcard packaging/systemd/*)
SDK_HEADERS := $(shell find sdk/include -name '*.h')
# packaging/lib holds the files for pkg-config and CMake, each with .in after its name.
SDK_PACKAGE_FILES := $(patsubst packaging/lib/%.in,%,$(shell find packaging/lib -name '*.in'))
INSTALLED = $(BINDIR)/tracetap $(CONFIGS:%=$(DATADIR)/tracetap/%) \
	$(DATADIR)/tracetap/tracetap.cron \
	$(DATADIR)/man/man1/tracetap.1 $(DATADIR)/bash-completion/completions/tracetap \
	$(DATADIR)/zsh/site-functions/_tracetap $(UNITS:packaging/systemd/%=$(UNITDIR)/%) \
	$(SDK_HEADERS:sdk/include/%=$(INCLUDEDIR)/%) $(SDK_PACKAGE_FILES:%=$(LIBDIR)/%) \
	$(addprefix $(LIBDIR)/libtracetap.,a so so.0)

# $(call install_text,FILE,DESTINATION) puts the real version and paths in.
install_text = sed -e 's|/usr/bin/tracetap|$(BINDIR)/tracetap|g' \
	-e 's|/usr/share/tracetap|$(DATADIR)/tracetap|g' -e 's|@VERSION@|$(VERSION)|' \
	-e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' $(1) | \
	$(INSTALL) -D -m 644 /dev/stdin "$(DESTDIR)$(2)"

.PHONY: install uninstall deb
install: all
	$(INSTALL) -D -t "$(DESTDIR)$(BINDIR)" $(BUILD)/tracetap
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(DATADIR)/tracetap/configs" $(CONFIGS)
	$(INSTALL) -D -m 644 packaging/completion.bash \
		"$(DESTDIR)$(DATADIR)/bash-completion/completions/tracetap"
	$(INSTALL) -D -m 644 packaging/completion.zsh \
		"$(DESTDIR)$(DATADIR)/zsh/site-functions/_tracetap"
	@for header in $(SDK_HEADERS:sdk/include/%=%); do \
		$(INSTALL) -D -m 644 sdk/include/$$header "$(DESTDIR)$(INCLUDEDIR)/$$header" || exit; \
	done
	$(INSTALL) -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(SDK_ARCHIVE) $(SDK_SHARED).0
	ln -sf libtracetap.so.0 "$(DESTDIR)$(LIBDIR)/libtracetap.so"
	@for file in $(SDK_PACKAGE_FILES); do \
		$(call install_text,packaging/lib/$$file.in,$(LIBDIR)/$$file) || exit; \
	done
	@$(call install_text,packaging/tracetap.cron,$(DATADIR)/tracetap/tracetap.cron)
	@$(call install_text,packaging/tracetap.1,$(DATADIR)/man/man1/tracetap.1)
	@for unit in $(notdir $(UNITS)); do \
		$(call install_text,packaging/systemd/$$unit,$(UNITDIR)/$$unit) || exit; \
	done
	@[ -n "$(DESTDIR)" ] || ldconfig 2>/dev/null || true

uninstall:
	rm -f $(INSTALLED:%="$(DESTDIR)%")
	@rmdir "$(DESTDIR)$(DATADIR)/tracetap/configs" "$(DESTDIR)$(DATADIR)/tracetap" \
		$(foreach dir,/compat/cutils /compat /,"$(DESTDIR)$(INCLUDEDIR)/tracetap$(dir)") \
		"$(DESTDIR)$(LIBDIR)/cmake/tracetap" 2>/dev/null || true

deb:
	+packaging/build-deb $(VERSION) $(CROSS)

# Style. FILES narrows each of these.

FILES ?= $(shell find $(wildcard $(MODULES)) sdk tests -name '*.[ch]' | sort)

.PHONY: format check-format check-syntax tidy analyze clean
format:
	@clang-format -i $(FILES)

check-format:
	@clang-format --dry-run --Werror $(FILES)

check-syntax: $(GENERATED)
	@printf '%s\n' $(filter-out tests/%,$(filter %.c,$(FILES))) | xargs -P "$$(nproc)" -n 20 \
		$(CC) $(ALL_CPPFLAGS) -std=gnu11 -fsyntax-only $(WARNINGS) -Werror

# The analyzer takes nine tenths of clang-tidy's time, so it is a target of its own.
tidy: LEFT_OUT = -clang-analyzer-*
analyze: LEFT_OUT = -bugprone-*,-cert-*,-misc-*,-performance-*,-readability-*
tidy analyze: $(GENERATED)
	@printf '%s\n' $(filter %.c,$(FILES)) | xargs -r -P "$$(nproc)" -I{} \
		clang-tidy --quiet --checks='$(LEFT_OUT)' {} -- \
		$(subst -I$(GEN),-isystem $(GEN),$(ALL_CPPFLAGS)) \
		-std=gnu11 -fno-caret-diagnostics $(WARNINGS)

clean:
	rm -rf build

-include $(wildcard $(BUILD)/protos/*.d) \
	$(patsubst %.c,$(BUILD)/%.d,$(call sources_in,$(MODULES) sdk tests))
