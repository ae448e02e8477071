# `make` builds build/tracetap. docs/development.md lists the other targets.

BUILD ?= build
GEN := build/gen
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

MODULES := base trace ftrace procstats inode sysstats producers report collector
LIBRARIES := libtracefs libtraceevent libprotobuf-c libdeflate libzstd jansson

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wold-style-definition -Wpointer-arith -Wimplicit-fallthrough \
	-Wno-missing-field-initializers $(if $(WERROR),-Werror)
LIBRARY_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
ALL_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I. -Isdk/include -I$(GEN) $(LIBRARY_CFLAGS) \
	$(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread -ffunction-sections -fdata-sections $(WARNINGS) $(CFLAGS) \
	$(INSTRUMENT)
ALL_LDFLAGS = -pthread -Wl,--gc-sections -Wl,--as-needed $(CFLAGS) $(INSTRUMENT) $(LDFLAGS)
ALL_LDLIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lunistring $(LDLIBS)

sources_in = $(sort $(foreach dir,$(1),$(wildcard $(dir)/*.c $(dir)/*/*.c)))
objects_of = $(patsubst %.c,$(BUILD)/%.o,$(1))
programs_of = $(patsubst %.c,$(BUILD)/%,$(1))

PROTOS := $(wildcard protos/*.proto)
GENERATED := $(PROTOS:%.proto=$(GEN)/%.pb-c.h) $(GEN)/protos/numbers.h \
	$(patsubst %.tsv,$(GEN)/%.inc,$(wildcard protos/*.tsv))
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

# Generated code

$(GEN)/%.pb-c.c $(GEN)/%.pb-c.h: %.proto
	@mkdir -p $(GEN)
	protoc --c_out=$(GEN) $<

$(GEN)/protos/numbers.h: protos/numbers.awk $(PROTOS)
	@mkdir -p $(@D)
	awk -f $^ >$@

# A table becomes one string literal, which costs no relocations at start-up.
$(GEN)/%.inc: %.tsv
	@mkdir -p $(@D)
	sed -e '/^#/d' -e 's/.*/"&\\n"/' $< >$@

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

$(BUILD)/tracetap: $(BUILD)/collector/main.o $(CORE_OBJECTS)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

$(SDK_OBJECTS): ALL_CFLAGS += -fPIC -fvisibility=hidden

# nodelete: the library's thread and thread-exit hooks must outlive a dlclose.
$(BUILD)/libtracetap.so.0: $(SDK_OBJECTS)
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,-z,nodelete -o $@ $^

$(BUILD)/libtracetap.so: $(BUILD)/libtracetap.so.0
	ln -sf $(<F) $@

# Tests, fuzzers and benchmarks

$(BUILD)/run-tests: $(call objects_of,$(TEST_SOURCES)) $(BUILD)/core.a
	@$(CC) $(ALL_LDFLAGS) -o $@ $^ $(shell $(PKG_CONFIG) --libs check) $(ALL_LDLIBS)

$(TEST_PROGRAMS) $(BENCHMARKS): %: %.o $(BUILD)/core.a $(SDK_ARCHIVE)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(ALL_LDLIBS)

$(EXAMPLES): %: %.o $(SDK_ARCHIVE)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

$(FUZZERS): %: %.o $(BUILD)/core.a
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(ALL_LDLIBS)

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

.PHONY: test-programs sanitized test fuzz-programs fuzzers benchmarks bench
test-programs: all $(BUILD)/run-tests $(TEST_PROGRAMS) $(EXAMPLES)

sanitized: $(GENERATED)
	@$(MAKE) --no-print-directory BUILD=build/san CFLAGS='-O1 -g' INSTRUMENT='$(SANITIZERS)' \
		test-programs

# T picks tests by a part of their "folder/file/name".
test: all sanitized
	build/san/run-tests $(T)

# A CPU that has never been online is another case than one that was taken offline.
.PHONY: test-guest
test-guest: test-programs
	tests/guest/boot -b $(BUILD) -p '$(KERNEL_PARAMETERS)' run-tests $(or $(T),live/)
	$(if $(T),,tests/guest/boot -b $(BUILD) -p maxcpus=3 run-tests offline_since_boot)

fuzz-programs: $(FUZZERS)

fuzzers: $(GENERATED)
	@$(MAKE) --no-print-directory BUILD=build/fuzz CC=clang CFLAGS='-O1 -g' \
		INSTRUMENT='$(SANITIZERS) -fsanitize=fuzzer-no-link' fuzz-programs

benchmarks: all $(BENCHMARKS)

bench: benchmarks
	python3 tests/bench/compare.py

# Style. FILES narrows each of these.

FILES ?= $(shell find $(wildcard $(MODULES) protos sdk tests) -name '*.[ch]' | sort)

.PHONY: format check-format tidy clean
format:
	@clang-format -i $(FILES)

check-format:
	@clang-format --dry-run --Werror $(FILES)

tidy: $(GENERATED)
	@printf '%s\n' $(filter %.c,$(FILES)) | xargs -r -P "$$(nproc)" -I{} \
		clang-tidy --quiet {} -- $(subst -I$(GEN),-isystem $(GEN),$(ALL_CPPFLAGS)) \
		-std=gnu11 -fno-caret-diagnostics $(WARNINGS)

clean:
	rm -rf build

-include $(wildcard $(BUILD)/protos/*.d) \
	$(patsubst %.c,$(BUILD)/%.d,$(call sources_in,$(MODULES) sdk tests))
