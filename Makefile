PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
LAST_RELEASE := 0051290
RELEASED := .venv/release-$(LAST_RELEASE)
install_debian = dpkg --status $(1) >/dev/null 2>&1 || { apt-get update -qq && \
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(1); }

.PHONY: demo test test-fast test-wheel test-example test-compatibility lint pins

demo: .venv/.sandbox ## Watch autoheal repair a real control plane on this machine
	$(BIN)/autoheal demo

test: .venv/.dev ## Every test that needs only Python, make and git
	@# More processes than cores, because most of these tests wait.
	$(BIN)/pytest -m 'not debian' --numprocesses 5 --dist loadfile --no-loadscope-reorder

test-fast: .venv/.dev ## The tests that start no server
	$(BIN)/pytest -m 'not slow and not debian'

test-wheel: .venv/.dev ## Build the wheel, and use it outside the checkout
	tools/try_wheel.sh

test-example: .venv/.dev ## Install the example driver in a clean environment, test it, and repair a node with it
	$(PYTHON) -m venv --clear .venv/example
	.venv/example/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		. './providers/example[test]'
	cd providers/example && ../../.venv/example/bin/pytest
	$(BIN)/pytest tests/providers/installed_example.py

test-compatibility: .venv/.dev $(RELEASED)/.installed ## Compare with the last release, and exchange incidents with it
	LAST_RELEASE="$(CURDIR)/$(RELEASED)" $(BIN)/pytest tests/compatibility/check_*.py

# Needs the repository's history: a shallow clone lacks that commit.
$(RELEASED)/source: | $(BIN)/python
	mkdir -p $(RELEASED)
	git archive --prefix=source/ --output=$(RELEASED)/source.tar $(LAST_RELEASE)
	tar -xf $(RELEASED)/source.tar -C $(RELEASED)

$(RELEASED)/.installed: | $(RELEASED)/source
	$(PYTHON) -m venv $(RELEASED)
	$(RELEASED)/bin/pip install --quiet --disable-pip-version-check --no-compile \
		--constraint $(RELEASED)/source/constraints.txt $(RELEASED)/source
	touch $@

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pins: COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins: LOCK = $(COMPILE) --generate-hashes --constraint constraints.txt
pins: ## Bring constraints.txt and the image's locks in line with the dependencies; needs uv
	$(COMPILE) --all-extras pyproject.toml requirements-dev.in --output-file constraints.txt
	$(LOCK) --extra aws --extra azure --extra gce --extra notify pyproject.toml --output-file locks/image.txt
	echo hatchling | $(LOCK) - --output-file locks/build.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.sandbox: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[sandbox]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt requirements-dev.in | $(BIN)/python
	$(INSTALL) --editable '.[aws,azure,gce,notify,sandbox]' --requirement requirements-dev.in
	touch $@ .venv/.sandbox .venv/.lab

# Much less than all the development tools, which take minutes to install.
.venv/.lab: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[sandbox]' bcrypt hypothesis pytest
	touch $@ .venv/.sandbox

.PHONY: simulate
simulate: .venv/.dev ## 10,000 cluster-days of random faults against the real loops
	$(BIN)/python -m tests.simulation $(SIMULATE_ARGS)

.PHONY: generate test-debian test-lab test-kind
generate: .venv/.dev ## Write the chart's CRDs and values schema from the typed models
	$(BIN)/python -m tools.generate

test-debian: .venv/.dev $(BIN)/promtool $(BIN)/ipmi_sim ## The alerts, replay from Prometheus, the image, the page and the fence agents, with Debian's programs; needs root on Debian
	$(call install_debian,buildah mmdebstrap chromium fence-agents ipmitool openssh-client)
	PATH="$(CURDIR)/$(BIN):$$PATH:/usr/sbin" $(BIN)/pytest -m debian

# Not libvirt-daemon-system, which would add a network to this machine.
test-lab: .venv/.lab $(RELEASED)/source $(BIN)/ipmi_sim ## The chart in real pods, on real kubelets in QEMU guests; needs root on Debian
	$(call install_debian,buildah mmdebstrap e2fsprogs iproute2 tini qemu-system-x86 qemu-utils \
		libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients python3-libvirt python3-venv)
	LAST_RELEASE="$(CURDIR)/$(RELEASED)" $(BIN)/python -m tests.lab $(PYTEST_ARGS)

# Unpacked, because installing Debian 12's package would also start a Prometheus server.
$(BIN)/promtool: | $(BIN)/python
	apt-get update -qq
	folder=$$(mktemp -d) && cd $$folder && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } && \
		dpkg-deb --extract *.deb . && cp usr/bin/promtool "$(CURDIR)/$@" && rm -r $$folder

# Unpacked, because installing the package would also load IPMI modules into this machine's kernel.
$(BIN)/ipmi_sim: | $(BIN)/python
	$(call install_debian,libopenipmi0 libpopt0)
	apt-get update -qq
	folder=$$(mktemp -d) && cd $$folder && apt-get download -qq openipmi && \
		dpkg-deb --extract *.deb . && cp usr/bin/ipmi_sim "$(CURDIR)/$@" && rm -r $$folder

test-kind: ## Install the chart on kind, pause a worker and see it healed; needs Docker, kind, Helm and kubectl
	tests/kind/run.sh

.PHONY: bench
bench: .venv/.sandbox $(RELEASED)/.installed ## Measure at up to 5,000 nodes, beside the last release; takes over an hour
	LAST_RELEASE="$(CURDIR)/$(RELEASED)" $(BIN)/python -m tools.bench $(BENCH_ARGS)
