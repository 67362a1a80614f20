PYTHON ?= python3
VENV := .venv
# Stages call `python`, so the environment must come first on the PATH.
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: run test test-fast lint bench install

run: install
	$(if $(PRESET),$(VENV)/bin/vstory use $(PRESET))
	$(VENV)/bin/dvc repro
	@echo "The scores are in results/table.txt, and the stories in results/report.html."

test: install
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

test-fast: install
	HF_HUB_OFFLINE=1 $(VENV)/bin/python -m pytest -n 2 -m "not slow" $(ARGS)

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: install
	$(VENV)/bin/python -m benchmarks.run $(ARGS)

install: $(VENV)/installed

$(VENV)/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install $(PIP_OPTIONS) -r requirements.txt
	$(VENV)/bin/python -m pip install --no-deps -e .
	touch $@
