# Each target makes its own virtual environment, and remakes it when pyproject.toml changes.
PYTHON ?= python3
BENCHMARKS ?= speed

.PHONY: demo test docs benchmark benchmark-quick
.PRECIOUS: .venv-%/installed

demo: .venv-examples/installed
	.venv-examples/bin/python examples/demo.py

# The kernels are compiled first, or each worker would compile them for itself.
test: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/python -m sklearn_sparse.precompile
	.venv-test/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# A warning, such as a broken link, is an error. This also runs the examples and the manual's code.
docs: .venv-docs/installed
	rm -rf docs/generated docs/gallery
	.venv-docs/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs
	.venv-docs/bin/python docs/run_code.py

benchmark: .venv-benchmark/installed
	.venv-benchmark/bin/python -m benchmarks $(BENCHMARKS) $(if $(DATA),--data $(DATA))

# Every benchmark and every peer, on tiny made-up data. Little of so many packages is ever imported,
# so their bytecode is written at the first import, and not at installation.
benchmark-quick: export PIP_COMPILE = no
benchmark-quick: export PYTHONDONTWRITEBYTECODE =
benchmark-quick: .venv-benchmark,waveforms/installed
	.venv-benchmark,waveforms/bin/python -m benchmarks --quick all

.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-$*
	.venv-$*/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
