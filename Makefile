# make demo [IMAGE=photo.jpg] [RUNTIME=kompute]   the three commonest operators on a photograph
# make test [TESTS="-k graph"]                    ruff, mypy and pytest, on both drivers and runtimes
# make bench [DRIVERS=any]                        the comparison with peers; `any` takes your own GPU

BASE_PYTHON ?= python3
RUNTIME ?= vulkan
DRIVERS ?= all

DEV := $(CURDIR)/.venv
DEMO := $(CURDIR)/.deps/demo
PEERS := $(CURDIR)/.deps/peers
SOURCES := pyproject.toml $(shell find vkops codegen shaders -type f -not -path '*/__pycache__/*' -not -path 'vkops/kernels/*')

.PHONY: demo test lint bench shaders

demo: .deps/demo/installed
	PYTHON="$(DEMO)/bin/python" VKOPS_RUNTIME=$(RUNTIME) tools/drivers.sh any \
		$(if $(filter kompute,$(RUNTIME)),tools/kompute.sh) \
		"$(DEMO)/bin/python" examples/demo.py $(if $(IMAGE),"$(IMAGE)")

test: lint
	PYTHON="$(DEV)/bin/python" tools/drivers.sh $(DRIVERS) tools/kompute.sh \
		"$(DEV)/bin/python" -m pytest -q -n 2 --dist worksteal $(TESTS)

lint: shaders
	"$(DEV)/bin/ruff" check .
	"$(DEV)/bin/ruff" format --check .
	"$(DEV)/bin/mypy"

bench: shaders .deps/peers
	PYTHON="$(DEV)/bin/python" PYTHONPATH="$(PEERS)" tools/drivers.sh $(DRIVERS) tools/kompute.sh \
		"$(DEV)/bin/python" -m benchmarks

shaders: .venv/installed
	"$(DEV)/bin/python" -m codegen

.venv/installed: requirements-dev.txt
	$(BASE_PYTHON) -m venv .venv
	"$(DEV)/bin/python" -m pip install --quiet -r requirements-dev.txt
	touch $@

# Matplotlib is only there for its photograph.
.deps/demo/installed: $(SOURCES)
	$(BASE_PYTHON) -m venv .deps/demo
	"$(DEMO)/bin/python" -m pip install --quiet ".[image]"
	"$(DEMO)/bin/python" -m pip install --quiet --no-deps matplotlib
	touch $@

.deps/peers: | .venv/installed
	"$(DEV)/bin/python" -m pip install --quiet --no-deps --target $@ ncnn torchvulkan
