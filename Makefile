# make demo [IMAGE=photo.jpg] [RUNTIME=kompute]   a photograph as a model's input, and pooled
# make test [TESTS="-k graph"]                    ruff, mypy and the quick tests, on each driver and runtime
# make test-slow                                  packaging, examples, compilers, Mesa 26 and slow tests
# make test-all                                   both, with every case on every device
# make test-models                                against timm, transformers, Ultralytics and PyAV
# make test-oldest                                the bridge to PyTorch, on the oldest PyTorch and NumPy
# make docs                                       the manual and the reference, in build/site/
# make bench [DRIVERS=any]                        the comparison with peers; `any` takes your own GPU
# make kit [PYTHON_VERSION=3.12]                  dist/kit/, which makes a report on a GPU machine

BASE_PYTHON ?= python3
RUNTIME ?= vulkan
DRIVERS ?= all
PYTHON_VERSION ?= 3.12
LAST_RELEASE := df1d520

DEV := $(CURDIR)/.venv
DEMO := $(CURDIR)/.deps/demo
MODELS := $(CURDIR)/.deps/models
OLDEST := $(CURDIR)/.deps/oldest
PEERS := $(CURDIR)/.deps/peers
# A hundred tests start Python, which then need not compile its sources or spin a pool of threads.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := env OMP_NUM_THREADS=1 "$(DEV)/bin/python" -m pytest -q -n 2 --dist worksteal
ON_DRIVERS := PYTHON="$(DEV)/bin/python" tools/drivers.sh $(DRIVERS) tools/kompute.sh
# Building pipelines is 40% of a first run. This folder keeps them, whatever HOME a test sets.
test test-slow test-mesa26: export MESA_SHADER_CACHE_DIR ?= $(CURDIR)/.deps/shader-cache
MESA26_TESTS := tests/schedules/test_table.py tests/operators/test_numbers.py -k 'forced or numbers'
ifdef VKOPS_TEST_EVERY_DEVICE
MESA26_TESTS := tests/schedules/test_table.py tests/vision/test_libraries.py \
	$(patsubst %,tests/operators/test_%.py,operators backward numbers cases tensor_methods)
endif
MESA26 := $(if $(shell command -v micromamba),mesa26)
SOURCES := pyproject.toml $(shell find vkops codegen shaders -type f -not -path '*/__pycache__/*' -not -path 'vkops/kernels/*')

.PHONY: demo test test-slow test-all test-mesa26 test-models test-oldest lint docs bench kit shaders

demo: .deps/demo/installed
	PYTHON="$(DEMO)/bin/python" VKOPS_RUNTIME=$(RUNTIME) tools/drivers.sh any \
		$(if $(filter kompute,$(RUNTIME)),tools/kompute.sh) \
		"$(DEMO)/bin/python" examples/demo.py $(if $(IMAGE),"$(IMAGE)")

test: lint .deps/pillow12
	$(ON_DRIVERS) $(PYTEST) $(or $(TESTS),-m 'not slow')

test-slow: shaders .deps/pillow12 $(if $(filter all,$(DRIVERS)),test-mesa26)
	tools/spirv-cross.sh --revision  # These two are fetched now, and not by two tests at once.
	PYTHON="$(DEV)/bin/python" tools/null_gpu.sh rdna3 -m vkops --version
	$(ON_DRIVERS) $(PYTEST) -m slow $(TESTS)
	$(if $(MESA26),,@echo "Left out Mesa 26's lavapipe, because micromamba is not installed")

test-all:
	VKOPS_TEST_EVERY_DEVICE=1 $(MAKE) test test-slow

test-mesa26: shaders .deps/pillow12
	$(if $(MESA26),PYTHON="$(DEV)/bin/python" VKOPS_TEST_DRIVERS=llvmpipe tools/drivers.sh mesa26 \
		tools/kompute.sh $(PYTEST) $(or $(TESTS),$(MESA26_TESTS)))

test-models: shaders .deps/models/installed
	PYTHON="$(MODELS)/bin/python" VKOPS_TEST_DRIVERS=llvmpipe VKOPS_TEST_RUNTIMES=vulkan \
		tools/drivers.sh all "$(MODELS)/bin/python" -m pytest -q -n 2 tests/models $(TESTS)

# PyTorch is the oracle, and 2.6 has no Lanczos filter.
test-oldest: shaders .deps/oldest/installed
	PYTHON="$(OLDEST)/bin/python" VKOPS_TEST_RUNTIMES=vulkan tools/drivers.sh all \
		"$(OLDEST)/bin/python" -m pytest -q -n 2 -m 'not slow' -k 'not lanczos' \
		tests/torch/test_compiled.py tests/torch/test_library.py tests/operators/test_sampling.py

lint: shaders
	"$(DEV)/bin/ruff" check .
	"$(DEV)/bin/ruff" format --check .
	"$(DEV)/bin/mypy"

docs: shaders
	"$(DEV)/bin/mkdocs" build

bench: shaders .deps/peers .deps/release/vkops/kernels
	PYTHON="$(DEV)/bin/python" PYTHONPATH="$(PEERS)" tools/kompute.sh \
		"$(DEV)/bin/python" -m benchmarks $(if $(filter all,$(DRIVERS)),$(MESA26)) $(DRIVERS)

kit:
	PYTHON="$(BASE_PYTHON)" tools/kit.sh $(PYTHON_VERSION) dist/kit

shaders: .venv/installed
	"$(DEV)/bin/python" -m codegen

.venv/installed: requirements-dev.txt
	$(BASE_PYTHON) -m venv .venv
	"$(DEV)/bin/python" -m pip install --quiet --no-compile -r requirements-dev.txt
	touch $@

# Matplotlib is only there for its photograph.
.deps/demo/installed: $(SOURCES)
	$(BASE_PYTHON) -m venv .deps/demo
	"$(DEMO)/bin/python" -m pip install --quiet ".[image]"
	"$(DEMO)/bin/python" -m pip install --quiet --no-deps matplotlib
	touch $@

# torchvision needs its own version of PyTorch.
.deps/models/installed: requirements-models.txt
	$(BASE_PYTHON) -m venv .deps/models
	"$(MODELS)/bin/python" -m pip install --quiet -r $<
	"$(MODELS)/bin/python" -m pip install --quiet --no-deps ultralytics
	touch $@

# These are the least versions that pyproject.toml allows.
.deps/oldest/installed:
	$(BASE_PYTHON) -m venv .deps/oldest
	"$(OLDEST)/bin/python" -m pip install --quiet 'numpy==1.24.*' 'torch==2.6.*' \
		expecttest hypothesis pillow pytest-xdist scipy vulkan
	touch $@

# The order of Pillow's passes changed after this version.
.deps/pillow12: | .venv/installed
	"$(DEV)/bin/python" -m pip install --quiet --no-deps --target $@ 'pillow==12.1.*'

.deps/peers: | .venv/installed
	"$(DEV)/bin/python" -m pip install --quiet --no-deps --target $@ ncnn torchvulkan volresample

.deps/release/vkops/kernels: | .venv/installed
	mkdir -p .deps/release
	git archive $(LAST_RELEASE) | tar -x -C .deps/release
	cd .deps/release && "$(DEV)/bin/python" -m codegen
