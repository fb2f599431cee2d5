PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint

install: $(INSTALLED)

# mmengine, mmcv and trackeval pull in opencv-python, which needs libGL and shares its files with the headless build.
$(INSTALLED): requirements.txt requirements-light.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -e '.[dev]'
	$(BIN)/pip uninstall -y opencv-python
	$(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: install
	$(BIN)/utopia demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
