PYTHON ?= python3
BIN := .venv/bin
JAX := .venv/jax
OLD_GYMNAX := gymnax==0.0.9
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Each worker starts on other folders, and one that has finished takes tests from another.
# Tests of browsers and of Ray spend much time waiting, so three workers fill two cores.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist worksteal

.PHONY: run test quick lint docs check-install check-oldest check-libraries check-bounds bench install
.PHONY: test-jax test-gymnax-new test-gymnax-old install-jax

run: .venv/core
	$(BIN)/gridnoise run indoor-training

# Tests start many processes, which would each compile what they import if none could keep it.
test test-jax quick: export PYTHONDONTWRITEBYTECODE :=
# One of the tests builds the site, as `make docs` does.
test: lint
	$(PYTEST)
	$(MAKE) test-jax

# The tests spend most of their time in XLA's compiler, and these flags shorten that.
test-jax: export XLA_FLAGS := --xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0
test-jax: install-jax
	$(MAKE) --jobs 2 test-gymnax-new test-gymnax-old

test-gymnax-new:
	$(JAX)/bin/pytest --quiet tests/test_jax.py tests/test_jax_mazes.py

# What differs with the older gymnax, which rejax needs. Minari collects its data with JAX.
test-gymnax-old:
	PYTHONPATH=$(abspath $(JAX)/old) $(JAX)/bin/pytest --quiet -p no:cacheprovider \
		tests/test_jax.py tests/test_jax_mazes.py tests/test_examples.py -k "interface or rejax or minari or jax_ppo"

# The tests nearest to what differs from BASE, without the slowest.
BASE ?= main
quick: lint
	tests=$$($(BIN)/python .ci/nearest_tests.py $(BASE)) && $(PYTEST) $$tests

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# The wheel, in an empty environment with the oldest dependencies that it allows.
check-install:
	$(PYTHON) .ci/check_install.py wheel --oldest --short --extras analysis study

# The same with every extra that needs no GPU.
check-oldest:
	$(PYTHON) .ci/check_install.py wheel --oldest --short --extras analysis study deep sb3 ray

# Other RL libraries, in an environment of their own: RLlib needs an older Gymnasium.
check-libraries:
	$(PYTHON) -m venv .venv/libraries
	.venv/libraries/bin/python -m pip install --quiet --no-compile --editable . \
		$(shell grep -E '^(torch|ray)==' constraints.txt) \
		torchrl tianshou "ray[rllib]" "minari[create,hdf5]" rejax jaxued $(OLD_GYMNAX)
	.venv/libraries/bin/python .ci/check_libraries.py

# The env tests, with numba's bounds checks on.
check-bounds: install
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(addprefix tests/,learners scoring envs layouts tasks suites)

bench: install
	$(BIN)/python -m benchmarks

install: .venv/installed

install-jax: $(JAX)/installed

.venv/core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --no-compile --editable ".[dev]"
	touch .venv/core $@

# An environment of its own, because gymnax 1 needs an older Gymnasium.
$(JAX)/installed: pyproject.toml constraints.txt .ci/constraints-jax.txt
	$(PYTHON) -m venv $(JAX)
	grep -v '^gymnasium==' constraints.txt | cat - .ci/constraints-jax.txt > $(JAX)/constraints.txt
	$(JAX)/bin/pip install --quiet --no-compile --constraint $(JAX)/constraints.txt \
		--editable ".[jax]" hypothesis "minari[hdf5]" pytest rejax
	$(JAX)/bin/pip install --quiet --no-deps --upgrade --target $(JAX)/old $(OLD_GYMNAX)
	touch $@
