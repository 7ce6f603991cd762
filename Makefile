# Every target does its own set-up: a virtual environment in .venv, and a build in build/release.

PYTHON ?= python3
CLANG ?= clang++
FUZZ_SECONDS ?= 900
VENV := .venv
BUILD := build/release
RUN := $(VENV)/bin/python
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

CPP_FILES = $(shell find src tests examples bench -name '*.cpp' -o -name '*.h')
# Each worker gets one core, so it should not start threads of its own.
PYTEST := OMP_NUM_THREADS=1 $(RUN) -m pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: build demo test test-all sanitize fuzz lint format bench clean

build: $(VENV)/ready
	$(RUN) -m pip install --quiet --no-build-isolation --no-deps --force-reinstall . \
		--config-settings build-dir=$(BUILD) --config-settings cmake.define.ONNXSMITH_TESTS=ON

$(VENV)/ready: requirements-dev.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --requirement requirements-dev.txt
	touch $@

demo: build
	$(RUN) examples/demo.py resnet18.onnx

test: build
	$(RUN) tools/with_runtime.py $(BUILD)/onnxsmith_tests
	ONNXSMITH_BASELINE_CPU=1 $(BUILD)/onnxsmith_tests --source-file='*/tensor/*'
	$(PYTEST)

test-all: test
	$(PYTEST) -m sweep

SANITIZED = cmake -G Ninja -B $(1) -DONNXSMITH_SANITIZE=ON -DONNXSMITH_TESTS=ON -DONNXSMITH_PYTHON=OFF \
	-DPython_EXECUTABLE=$(CURDIR)/$(RUN)

sanitize: build
	$(call SANITIZED,build/sanitize)
	cmake --build build/sanitize --target onnxsmith_tests
	$(RUN) tools/with_runtime.py build/sanitize/onnxsmith_tests

fuzz: $(VENV)/ready
	$(call SANITIZED,build/fuzz) -DCMAKE_CXX_COMPILER=$(CLANG)
	cmake --build build/fuzz --target fuzzers
	$(RUN) tests/fuzz/run.py build/fuzz $(FUZZ_SECONDS)

lint: build
	$(RUN) tools/check_layers.py
	$(VENV)/bin/clang-format --dry-run --Werror $(CPP_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	$(RUN) tools/tidy.py $(BUILD)

format: $(VENV)/ready
	$(VENV)/bin/clang-format -i $(CPP_FILES)
	$(VENV)/bin/ruff format .

bench: build
	$(RUN) bench/export.py
	$(RUN) bench/optimize.py build/corpus
	$(RUN) bench/fusion.py build/corpus
	$(RUN) bench/arithmetic.py build/arithmetic
	$(RUN) bench/quantized_export.py
	$(RUN) bench/quantize.py build/quantize
	$(RUN) bench/session.py
	$(RUN) bench/compile.py
	$(RUN) bench/scale.py build/scale
	cmake --build $(BUILD) --target onnxsmith_bench_loops
	$(BUILD)/onnxsmith_bench_loops

clean:
	rm -rf build $(VENV)
