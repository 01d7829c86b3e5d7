PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PEERS = bench/.peers

.PHONY: demo test lint bench bench-corners bench-device reference

demo: $(VENV)/.plot
	$(BIN)/python examples/colon_weibull.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n 2

lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench $(PEERS)/nutpie/.ready $(PEERS)/pycox/.ready
	$(BIN)/python -m bench

bench-corners: $(VENV)/.bench
	$(BIN)/python -m bench.corners

reference: $(VENV)/.test
	$(BIN)/python docs/reference.py

bench-device: $(VENV)/.plot
	$(BIN)/python -m bench.device

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the package with one of its extras.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

# nutpie needs an older NumPy, and so an environment of its own.
$(PEERS)/nutpie/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet pymc "nutpie==0.16.8" "numpy<2.4"
	touch $@

# pycox brings PyTorch. SurvSet has the public data sets.
$(PEERS)/pycox/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet torch pycox SurvSet "pandas<3"
	touch $@
