# Everyday commands. The build itself is CMake's.
BUILD ?= build
VENV := $(BUILD)/venv
JOBS ?= $(shell nproc)
GOLANGCI_LINT ?= golangci-lint
MAKEFLAGS += --no-print-directory

# Whatever is run from here talks only over loopback.
export PTL_IFACE_NAME := lo
export PORTALS_BUILD_DIR := $(abspath $(BUILD))

.PHONY: all demo package test test-install test-clients test-verbs soak fuzz lint bench sweep clean

all:
	cmake -B $(BUILD) -DPORTALS_TESTS=ON
	cmake --build $(BUILD) -j $(JOBS)

demo:
	cmake -B $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target portals-demo
	$(BUILD)/bin/portals-demo

package:
	cmake -B $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target package

test: all $(VENV)/ready
	$(VENV)/bin/python tests/run_go_tests.py -race ./...
	ctest --test-dir $(BUILD) --output-on-failure
	@grep -A1 --no-group-separator '^skip ' $(BUILD)/Testing/Temporary/LastTest.log || true
	$(VENV)/bin/pytest tests --ignore tests/install

test-install: $(VENV)/ready
	$(VENV)/bin/pytest tests/install

test-clients: all $(VENV)/ready
	openmpi=$$(JOBS=$(JOBS) tests/clients/build-openmpi $(BUILD)) && \
		PORTALS_OPENMPI=$$openmpi $(VENV)/bin/pytest tests/clients

SOAK_SECONDS ?= 400
SOAK_SEED ?= $(shell date +%s)
soak: all
	for nal in shm tcp udp; do \
		PTL_NALS=$$nal PTL_TIMEOUT=5 PTL_LOG_LEVEL=error $(BUILD)/bin/soak $(SOAK_SECONDS) $(SOAK_SEED) || exit; \
	done

FUZZ_TIME ?= 10m
FUZZ ?= Fuzz
fuzz:
	for package in $$(go list ./core/... ./nal/...); do \
		targets=$$(go test -list '$(FUZZ)' $$package) || exit; \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 30x -parallel $(JOBS) $$package || exit; \
		done; \
	done

test-verbs: all $(VENV)/ready
	tests/verbs/run $(ARGS)

lint: $(VENV)/ready
	$(GOLANGCI_LINT) run ./...
	GOARCH=arm64 go vet ./core/... ./nal/...
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: all $(VENV)/ready
	$(VENV)/bin/python tests/bench/bench.py $(ARGS)

sweep: all $(VENV)/ready
	$(VENV)/bin/python tests/bench/sweep.py $(ARGS)

$(VENV)/ready: tests/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

clean:
	rm -rf $(BUILD)
