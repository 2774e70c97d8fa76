PYTHON ?= python3
UNPROBE_DATA ?= data
DATA ?= $(UNPROBE_DATA)
REPEATS ?= 3
BIN := .venv/bin

.PHONY: run test test-slow bench bench-gpu calibrate docs site check-install

run: .venv/.installed
	$(BIN)/python examples/definitions.py runs/definitions.csv
	$(BIN)/unprobe run results/demo/study.toml --out runs/demo

test: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-slow: .venv/.tools
	$(BIN)/pytest -m slow

bench: .venv/.peers
	$(BIN)/python benchmarks/run.py --data $(DATA) --repeats $(REPEATS) $(ONLY)

bench-gpu: .venv/.tools
	HF_HUB_OFFLINE=1 $(BIN)/python benchmarks/gpu.py

calibrate: .venv/.tools
	PYTHONPATH=benchmarks $(BIN)/python -m calibration --data $(DATA) --out runs/calibration $(ONLY)

docs: .venv/.installed
	$(BIN)/python scripts/fill_docs.py

site: .venv/.installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[site]'
	$(BIN)/mkdocs build

check-install: .venv/.tools
	PYTHON=$(BIN)/python scripts/check_install.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[demo,sentence]'
	touch $@

.venv/.tools: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[test]'
	touch $@ .venv/.installed

.venv/.peers: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[bench,cluster,demo]'
	touch $@ .venv/.installed
