PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test test-slow lint

demo: .venv/installed
	$(BIN)/eegdx fit --config configs/demo.yaml

docs: .venv/installed-dev
	$(BIN)/python -m mkdocs build --strict

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

# In the order of the files, or the longest, which has the fewest tests, would run last and alone.
test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip

.venv/installed: pyproject.toml | $(BIN)/python
	@echo "Installing eegdx and its libraries into .venv. The first time, this takes several minutes."
	@$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing eegdx and its development tools into .venv. The first time, this takes several minutes."
	@$(BIN)/pip install --quiet --editable '.[dev]'
	@touch .venv/installed $@
