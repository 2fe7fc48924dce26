BIN := .venv/bin

# The parts of the tests. tests/parts.py says which tests each has.
QUICK_PARTS := quick-system quick-rest quick-firecracker
SLOW_PARTS := system acknowledged commands clients console console-variants interfaces \
	public-templates cluster cluster-faults deployment pods \
	vm-system vm-isolation vm-confinement vm-services vm-nesting vm-docker \
	vm-disk vm-disk-holds vm-capacity vm-load vm-model \
	vm-upgrades vm-old-backup vm-volumes vm-cluster vm-console \
	vm-interpreter vm-public-templates \
	vm-crashes vm-crashes-pausing vm-crashes-saving vm-conformance \
	vm-conformance-lifecycle vm-conformance-memory vm-conformance-builds \
	vm-conformance-templates
PART_TARGETS := $(addprefix test-,$(QUICK_PARTS) $(SLOW_PARTS))

.PHONY: run setup images test test-all $(PART_TARGETS) clients-matrix sdk-drift fuzz lint lock

run: setup
	@exec $(BIN)/space serve

setup: .venv/installed
	@$(BIN)/space setup

# The tests build the public templates that they need, beside their other work.
images: .venv/installed
	@$(BIN)/space setup --no-templates

.venv/installed: pyproject.toml requirements.lock
	@echo "Installing Python packages into .venv"
	@scripts/make-venv
	@touch $@

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: .venv/installed
	@$(MAKE) --no-print-directory --jobs=2 images lint
	scripts/run-tests $(QUICK_PARTS)

test-all: test $(addprefix test-,$(SLOW_PARTS))

$(PART_TARGETS): test-%: images
	scripts/run-tests $*

clients-matrix: images
	$(BIN)/pytest -q tests/clients/test_matrix.py --write-matrix

sdk-drift: .venv/installed
	$(BIN)/python -m tests.drift

FUZZ := connect multipart hello http dns frames packs
FUZZ_SECONDS := 600

fuzz: .venv/installed
	$(BIN)/uv pip install --quiet --python .venv --target .venv/fuzzer 'atheris>=3,<4'
	set -e; for target in $(FUZZ); do \
		PYTHONPATH=.venv/fuzzer $(BIN)/python -m tests.fuzz $$target $(FUZZ_SECONDS); \
	done

lock: .venv/installed
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --generate-hashes --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock
