# A thin layer over the CMake presets. Each target installs what it needs on Debian, and names it elsewhere.

MODEL  =
TOKENS = 128
PREFIX ?= /usr/local
# That of the wheel and the conda package. The tests need this one.
PYTHON_VERSION = 3.11
# In the default model's chat format, so that its answer comes to an end.
define PROMPT
<|im_start|>user
Explain in a few sentences what a neural network is.<|im_end|>
<|im_start|>assistant

endef
# That prompt is answered greedily, and so repeatably. One from the command line is sampled.
RUN_FLAGS = $(if $(filter file,$(origin PROMPT)),--temp 0)

FUZZ_SECONDS = 600
FUZZ_SEED    = 0

TENON_ORACLES ?= $(CURDIR)/build/oracles
export TENON_ORACLES
TOOLS := $(TENON_ORACLES)/python/bin
PACKAGING = $(TENON_ORACLES)/packaging-$(PYTHON_VERSION)
FOR_PYTHON = -U'*Python_*' -Unanobind_DIR -U'NB_*' "-DTENON_PYTHON=$(PACKAGING)/bin/python"
# Only `make` waits for nvcc, unless there is a CUDA module already, which must stay in step with the library.
BUILT_CUDA = $(if $(wildcard build/lib/libtenon-cuda.so),tenon-cuda)
# Undoes what `make run` leaves out of a first build.
FOR_ALL_CPUS = $(if $(shell grep -s '^TENON_INSTRUCTION_SETS:.*=native$$' build/CMakeCache.txt),-UTENON_INSTRUCTION_SETS)
MATRIX_GLSLC := "-DTENON_MATRIX_GLSLC=$(TENON_ORACLES)/shaderc/bin/glslc"

sources = $(shell find $(1) -type f \( -name '*.h' -o -name '*.c' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' \))
CXX_SOURCES = $(call sources,include src tests examples bench bindings)

.PHONY: all products run test test-build test-arm test-emulated-x86 r-package oracles lint format bench clean
.PHONY: test-all follow-ggml install uninstall package test-subproject test-sanitizers fuzz
.PHONY: test-python test-cpp test-r shaderc packaging gpu-bundle gpu-check
# Goals share apt and the build folder. CI installs first, and asks only for goals that can run together.
ifndef SIDE_BY_SIDE
.NOTPARALLEL:
endif

all: products
	@cmake --build --preset release --target tenon-cuda >&2

products:
	@scripts/setup.sh build >&2
	@test -f build/build.ninja -a -z "$(FOR_ALL_CPUS)" || cmake --preset release $(FOR_ALL_CPUS) >&2
	@cmake --build --preset release --target products $(BUILT_CUDA) >&2

# Build output goes to stderr, so that stdout is the model's text. A first build has only this processor's kernels.
run:
	@scripts/setup.sh run >&2
	@test -f build/build.ninja || cmake --preset release -DTENON_INSTRUCTION_SETS=native >&2
	@cmake --build --preset release --target tenon $(BUILT_CUDA) >&2
	@build/bin/tenon run $(if $(MODEL),-m "$$MODEL") -p "$$PROMPT" -n $(TOKENS) $(RUN_FLAGS)
run: export MODEL := $(MODEL)
run: export PROMPT := $(value PROMPT)

install: all
	@scripts/install.sh build "$(PREFIX)"

uninstall:
	@scripts/uninstall.sh "$(PREFIX)"

package: all packaging
	@scripts/setup.sh package
	@scripts/package.sh build
	@cmake --preset release $(FOR_PYTHON) >&2
	@cmake --build --preset release --target wheel_parts >&2
	@wheel=$$(scripts/wheel.sh build "$(PACKAGING)") && echo "$$wheel" && scripts/conda_package.sh "$$wheel" "$(PACKAGING)"

# Debian 12's glslc cannot compile cooperative matrices.
shaderc:
	@scripts/setup.sh gpu
	@scripts/conda_install.sh "$(TENON_ORACLES)/shaderc" 'shaderc ==2026.3'

oracles: shaderc packaging
	@scripts/setup.sh test
	@scripts/install_oracles.sh "$(TENON_ORACLES)"

# A Python to build the wheel for, and the tools that make packages.
packaging: $(if $(SIDE_BY_SIDE),shaderc)
	@scripts/install_packaging.sh "$(PACKAGING)" $(PYTHON_VERSION)

test-build: shaderc packaging
	@scripts/setup.sh test
	cmake --preset test $(MATRIX_GLSLC) $(FOR_PYTHON) $(FOR_ALL_CPUS) $(CMAKE_FLAGS)
	cmake --build --preset test

test: test-python test-cpp test-r

test-python: test-build oracles
	"$(TOOLS)/python" -m pytest -q $(PYTEST_FLAGS)

test-cpp: test-build oracles
	ctest --preset test --parallel $$(nproc) --progress $(CTEST_FLAGS)

test-r: test-build oracles
	scripts/r_package.sh build check

test-all: export TENON_BASE = none
test-all: FUZZ_SECONDS = 60
test-all: test lint test-arm test-emulated-x86 test-sanitizers test-subproject fuzz

test-arm:
	@scripts/setup.sh arm
	cmake --preset arm
	cmake --build --preset arm
	ctest --preset arm --parallel $$(nproc) --progress

test-emulated-x86:
	@scripts/setup.sh emulated-x86
	cmake --preset test
	cmake --build --preset test --target test_emulated_x86
	build/tests/test_emulated_x86

test-sanitizers:
	@scripts/setup.sh build
	@scripts/setup.sh sanitizers
	for preset in address thread; do \
	    cmake --preset $$preset && cmake --build --preset $$preset && \
	    ctest --preset $$preset --parallel $$(nproc) --progress || exit; \
	done

fuzz: oracles
	@scripts/setup.sh sanitizers
	cmake --preset fuzz
	cmake --build --preset fuzz
	PYTHONPATH=tests "$(TOOLS)/python" -m fuzz.run build/fuzz --seconds $(FUZZ_SECONDS) --seed $(FUZZ_SEED) \
	    $(if $(KEEP),--keep) $(FUZZERS)

test-subproject: oracles
	"$(TOOLS)/python" -m pytest -q tests/install/whole_subproject_build.py tests/install/wheel_from_git.py

r-package: products
	@scripts/setup.sh r
	scripts/r_package.sh build

lint: oracles packaging $(if $(SIDE_BY_SIDE),test-build)
	$(if $(SIDE_BY_SIDE),,cmake --preset test $(FOR_PYTHON))
	@echo clang-format; clang-format --dry-run --Werror $(CXX_SOURCES)
	"$(TOOLS)/ruff" check
	"$(TOOLS)/ruff" format --check
	"$(TOOLS)/mypy" scripts bench src/cli/launch bindings/python/tenon
	"$(TOOLS)/python" scripts/check_layers.py
	cd bindings/r && Rscript tools/lint.R && Rscript tools/document.R --check
	@"$(TOOLS)/python" scripts/tidy.py build "$(TENON_ORACLES)/clang/bin" $(CXX_SOURCES)

format: oracles
	@clang-format -i $(CXX_SOURCES)
	"$(TOOLS)/ruff" check --fix --quiet
	"$(TOOLS)/ruff" format
	cd bindings/r && Rscript tools/document.R

bench: all oracles
	"$(TOOLS)/python" bench/compare.py $(foreach peer,$(PEERS),--peer "$(peer) -fa 1") $(BENCH_FLAGS) $(MODELS)

follow-ggml: products
	@test -n "$(GGML)" || { echo "usage: make follow-ggml GGML=DIR" >&2; exit 2; }
	@python3 scripts/follow_ggml.py build/lib/libggml-base.so.1 "$(GGML)"

gpu-bundle: shaderc
	cmake --preset release -DTENON_TESTS=ON $(MATRIX_GLSLC) $(FOR_ALL_CPUS)
	cmake --build --preset release --target products tenon-cuda gpu_ops gpu_tool
	@scripts/gpu_bundle.sh build build/gpu-bundle

gpu-check: gpu-bundle
	build/gpu-bundle/check --output build/gpu-report $(GPUS)

clean:
	rm -rf build
