# make repro   run the papers' study
# make test    run the tests
# make lint    check the style, the types and the direction of imports
# make bench   race the rivals; ARGS picks the races
# Each first makes .venv, with the pinned versions in constraints.txt.

# The tests need ONNX Runtime, which has no build for a later Python than .python-version names.
PYTHON ?= $(shell command -v python$(shell cat .python-version) || echo python3)

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1

.PHONY: repro test lint bench

repro: .venv/.run
	.venv/bin/dvc repro

test: .venv/.test
	.venv/bin/pytest -n 2 --dist loadfile

lint: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

bench: .venv/.bench .venv-autogluon/.ready
	.venv/bin/python -m benchmarks.speed $(ARGS)

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@ .venv/.run

# AutoGluon needs older libraries than coterie does, and its fastai network runs on Python 3.11.
.venv-autogluon/.ready:
	python3.11 -m venv .venv-autogluon
	.venv-autogluon/bin/pip install --quiet autogluon.core==1.6.3
	touch $@

# Its whole predictor, with PyTorch, for benchmarks/fit.py.
.venv-autogluon/.tabular: .venv-autogluon/.ready
	.venv-autogluon/bin/pip install --quiet 'autogluon.tabular[lightgbm,catboost,xgboost,fastai]==1.6.3'
	touch $@
