# Each target does its own set-up, in $(VENV). With VENV= it uses $(PYTHON)'s packages instead.
# Either way the core is compiled if its source has changed, which setup.py decides.
PYTHON ?= python3
VENV ?= .venv

ifeq ($(VENV),)
export PYTHONPATH := .:backends$(if $(PYTHONPATH),:$(PYTHONPATH))
PREPARE = @$(PYTHON) setup.py --quiet build_ext --inplace && :
RUN = $(PYTHON)
else
PREPARE = @$(PYTHON) tools/prepare.py "$(VENV)"
RUN = "$(VENV)/bin/python"
WITH_TOOLS = PATH="$(VENV)/bin:$$PATH"
endif

ifeq ($(OS),Windows_NT)
PREPARE = $(error On Windows these targets need WSL. To do without make, see docs/installing.md)
endif

# The path reaches the demo through the environment, so neither make nor the shell interprets it.
override PICTURE := $(value PICTURE)
export PICTURE

.PHONY: help demo test sanitize lint installs docs clean

help:
	@echo "make demo [PICTURE=path]   smooth a photograph, on the GPU if there is one"
	@echo "make test                  run the tests"
	@echo "make sanitize [TESTS=...]  run them with the core under AddressSanitizer and UBSan"
	@echo "make lint                  check style, types and imports"
	@echo "make installs              build the wheel and sdist, and try them in fresh environments"
	@echo "make docs                  regenerate docs/functions.md"
	@echo "make clean                 remove .venv and what builds and tests leave behind"

demo:
	$(PREPARE) demo
	@$(RUN) -m duarray --info
	@$(RUN) docs/examples/diffusion.py -- "$$PICTURE"

test:
	$(PREPARE) test
	$(RUN) -m pytest --numprocesses=auto --dist=worksteal -p every_implementation

sanitize:
	$(PREPARE) test
	$(RUN) tools/sanitize.py $(TESTS)

lint:
	$(PREPARE) lint
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(WITH_TOOLS) cython-lint duarray/_native/*.pyx duarray/_native/*.pxi duarray/_native/*/*.pxi
	$(RUN) -m mypy
	$(RUN) -m mypy.stubtest --mypy-config-file pyproject.toml --ignore-missing-stub \
		--ignore-disjoint-bases duarray._native.core
	$(WITH_TOOLS) lint-imports

installs:
	$(PREPARE) build
	$(RUN) tools/check_installs.py

docs:
	$(PREPARE) test
	$(RUN) tools/function_table.py

clean:
	rm -rf .venv build dist *.egg-info .hypothesis .*_cache
	rm -f duarray/_native/*.so duarray/_native/*.pyd
