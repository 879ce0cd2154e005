# The front door. CMake builds, and scripts/install fetches whatever a target lacks.
#
#   make                the release build: build/bin/puku, and build/libexec/puku/kudu for tests
#   make demo           streams a year of real flights through a local cluster into the lake
#   make test           every suite but the long ones; docs/testing.md lists them
#   make bench          Puku and Apache Kudu side by side; BENCH=--help shows the options
#   make install        into PREFIX (/usr/local); make deb packs the same in build/deb/
#   make wheel          the Python package, in build/wheel/
#   make connectors     the connectors for SQL engines, in build/connectors/
#   make warehouse      a whole warehouse, from MySQL through Flink and Spark to Trino
#   make lint           formatters and linters; make format applies the formatters
#
# SANITIZE=address,undefined or SANITIZE=thread builds and tests in a folder of its own.

comma := ,
BUILD := build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))
VENV := build/venv/bin
MAVEN := mvn -B -ntp -f tests/pom.xml
MAVEN_ENGINES := mvn -B -ntp -f tests/engines/pom.xml
ENGINES := flink,spark,trino
MAVEN_CONNECTORS := mvn -B -ntp -gs connectors/settings.xml -f connectors/pom.xml
# The modules of connectors/ that users install, but for spark/4.1, which has the sources of 3.5.
CONNECTORS := flink,flink-cdc/sink,spark/3.5,trino/plugin
CHECKER := tests/linearizability/checker
SITE := server/pages/site
JS := $(CURDIR)/build/js/node_modules/.bin
# In a network of its own, since a browser likes to call home.
WITH_BROWSER = PYTHONPATH=$(PYTHONPATH):$(CURDIR)/build/playwright PATH="$$PATH:/usr/sbin:/sbin" \
    unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh
STORE := puku
PREFIX := /usr/local
# Cluster tests mostly wait, so more of them run at once than there are cores.
WORKERS := $(shell echo $$(($$(nproc) + 1)))
SEEDS := 1-1000
C_FILES = $(shell find $(filter-out build/,$(wildcard */)) -name '*.[ch]' -o -name '*.inc')

export PUKU_BUILD := $(abspath $(BUILD))
export PYTHONPATH := $(CURDIR):$(CURDIR)/tests

.NOTPARALLEL:
.PHONY: wheel test-wheel install deb test-package
.PHONY: connectors trino-server test-connectors test-flink test-flink-cdc test-spark test-trino warehouse
.PHONY: test-grants test-stock-clients test-pages screenshots lint-pages
.PHONY: puku everything configure demo bench lint lint-sources tidy format clean
.PHONY: test test-c test-cluster test-java test-threads test-long test-kudu test-engines
.PHONY: test-differential test-faults test-stores test-streams fuzz

puku: configure
	cmake --build $(BUILD) --target installable

everything: configure
	cmake --build $(BUILD)

configure:
	@scripts/install c
	@test -f $(BUILD)/build.ninja || cmake -S . -B $(BUILD) -G Ninja -DPUKU_SANITIZE=$(SANITIZE)

demo: configure
	@scripts/install python flights
	cmake --build $(BUILD) --target puku stream_flights
	@$(VENV)/python -m demo

connectors:
	@scripts/install java jdk25
	$(MAVEN_CONNECTORS) -q -pl $(CONNECTORS),spark/4.1 -am package -DskipTests

# The connector, and in build/trino-483 a server for tests/harness/trino.py to put it into.
trino-server:
	@scripts/install java jdk25
	$(MAVEN_CONNECTORS) -q -pl trino/plugin,trino/server -am package -DskipTests

# In a network of its own, as test-stores is. There the user is root, which MySQL must be told.
warehouse: puku connectors trino-server
	@scripts/install python network kafka debezium mysql flink spark iceberg
	@PATH="$$PATH:/usr/sbin:/sbin" LOGNAME=root unshare --map-root-user --net sh -c \
	    'ip link set lo up && exec "$$@"' sh $(VENV)/python -m warehouse

bench: configure $(if $(findstring trino,$(BENCH)),trino-server)
	cmake --build $(BUILD) --target puku no_exit_handlers
	@scripts/install python java kudu kafka $(findstring trino,$(BENCH))
	$(MAVEN) -q -pl bench compile
	@$(VENV)/python -m bench $(BENCH)

install: puku
	cmake --install $(BUILD) --prefix $(PREFIX)

deb: configure
	@scripts/install deb
	cmake --build $(BUILD) --target deb

wheel:
	@scripts/install client python
	$(VENV)/pip wheel -q --no-deps --no-build-isolation --config-settings build-dir=build/wheel/cmake \
	    --wheel-dir build/wheel .
	@ls build/wheel/*.whl

test: test-c test-cluster test-java

test-c: everything
	ctest --test-dir $(BUILD) -j$(shell nproc) --output-on-failure --no-tests=error $(CTEST)

test-cluster: everything
	@scripts/install python flights kudu promtool
	$(VENV)/pytest --numprocesses=$(WORKERS) --dist=loadfile $(PYTEST)

test-java: puku
	@scripts/install python java kudu
	$(MAVEN) -pl compat,control_shell test

test-differential: puku
	@scripts/install python java kudu
	$(MAVEN) -pl compat test -Dtest=DifferentialTest -Dseeds=$(SEEDS)

test-wheel: puku wheel
	$(VENV)/pytest tests/python_install $(PYTEST)

test-package: deb
	@scripts/install python network validators
	$(VENV)/pytest tests/package $(PYTEST)

test-threads:
	$(MAKE) test-c test-cluster SANITIZE=thread PYTEST="-m threads $(PYTEST)"

test-long: everything
	$(BUILD)/bin/puku-sim -j --coverage $(SEEDS)

test-faults: configure
	@scripts/install python java go network
	cmake --build $(BUILD) --target puku libpuku_registers
	$(MAVEN) -q -pl linearizability compile
	cd $(CHECKER) && go test && go build -buildvcs=false -o $(PUKU_BUILD)/bin/check-history
	@$(VENV)/python -m linearizability $(FAULTS)

# In a network of its own, since these servers and their clients like to call home.
test-stores: configure
	@scripts/install python network seaweedfs hadoop
	cmake --build $(BUILD) --target puku objects_contract_test
	PATH="$$PATH:/usr/sbin:/sbin" unshare --map-root-user --net sh -c \
	    'ip link set lo up && exec "$$@"' sh $(VENV)/pytest tests/lake_stores $(PYTEST)

# In a network of its own too.
.PHONY: test-tiering
test-tiering: puku trino-server
	@scripts/install python network flights seaweedfs kudu_clients
	PATH="$$PATH:/usr/sbin:/sbin" unshare --map-root-user --net sh -c \
	    'ip link set lo up && exec "$$@"' sh $(VENV)/pytest tests/tiering $(PYTEST)

test-pages: puku
	@scripts/install python network browser
	$(WITH_BROWSER) $(VENV)/pytest tests/pages/browser $(PYTEST)

screenshots: puku
	@scripts/install python network browser flights
	$(WITH_BROWSER) $(VENV)/python -m pages.browser.screenshots

.PHONY: test-backup
test-backup: puku
	@scripts/install python
	$(VENV)/pytest --numprocesses=$(WORKERS) --dist=loadfile tests/backup $(PYTEST)

.PHONY: test-transactions
test-transactions: everything
	@scripts/install python
	$(VENV)/python -m transactions $(PYTEST)

test-grants: puku
	@scripts/install python
	$(VENV)/pytest tests/security/grants $(PYTEST)

test-stock-clients: everything
	@scripts/install python kudu kudu_clients
	$(VENV)/pytest tests/stock_clients $(PYTEST)

test-streams: puku
	@scripts/install python kafka debezium mysql
	$(VENV)/pytest tests/streams $(PYTEST)

fuzz:
	@scripts/install c python fuzz
	@test -f build/fuzz/build.ninja || cmake -S . -B build/fuzz -G Ninja \
	    -DCMAKE_C_COMPILER=clang -DPUKU_SANITIZE=fuzzer-no-link,address,undefined
	cmake --build build/fuzz --target fuzzers
	@PUKU_BUILD=build/fuzz $(VENV)/python -m fuzz $(FUZZ)

test-kudu: everything
	@scripts/install python java kudu
	$(VENV)/pytest --store kudu -m portable
	$(MAVEN) -pl compat test -Dstore=kudu

test-connectors: puku
	@scripts/install python java jdk25
	$(MAVEN_CONNECTORS) -q -pl $(CONNECTORS),trino/server -am package
	$(VENV)/pytest tests/connectors $(PYTEST)

test-flink: puku
	@scripts/install python java
	$(MAVEN_CONNECTORS) -pl flink -am test -Dsuite.skip=false $(FLINK)

test-flink-cdc: puku
	@scripts/install python java mysql
	$(MAVEN_CONNECTORS) -pl flink-cdc/sink,flink-cdc/runner -am package -Dtest='puku.cdc.*Test'
	$(VENV)/pytest tests/flink_cdc $(PYTEST)

test-spark: puku
	@scripts/install python java
	$(MAVEN_CONNECTORS) -pl spark/3.5,spark/4.1 -am package -Dtest='puku.spark.$(or $(SPARK),*Test)'

test-trino: puku
	@scripts/install python java jdk25
	$(MAVEN_ENGINES) -q -pl spark test -Dtest=HudiForTrino
	$(MAVEN_CONNECTORS) -pl trino/suite -am test $(TRINO)

# Puku's own connectors, and then the engines' stock ones.
test-engines: puku $(if $(filter puku,$(STORE)),test-connectors $(if $(findstring flink,$(ENGINES)),test-flink test-flink-cdc) \
    $(if $(findstring spark,$(ENGINES)),test-spark) $(if $(findstring trino,$(ENGINES)),test-trino))
	@scripts/install python java $(filter kudu,$(STORE)) $(findstring trino,$(ENGINES))
	$(MAVEN_ENGINES) -Plint --fail-at-end -pl $(ENGINES) test -Dstore=$(STORE)

lint: lint-sources tidy

# The types of the API are those that its manual gives.
lint-pages:
	@scripts/install js
	@sed -n '/^```ts$$/,/^```$$/{/^```/!p}' docs/pages.md >build/js/api.d.ts
	cd $(SITE) && $(JS)/biome check --error-on-warnings && $(JS)/tsc

lint-sources: lint-pages
	@scripts/install lint python java jdk25 go
	@clang-format --dry-run --Werror $(C_FILES)
	@$(VENV)/python scripts/check_includes.py $(C_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy .
	cd $(CHECKER) && ! gofmt -l . | grep . && go vet
	$(MAVEN) -q -Plint spotless:check test-compile
	$(MAVEN_ENGINES) -q spotless:check
	$(MAVEN_CONNECTORS) -q spotless:check
	$(MAVEN_CONNECTORS) -q -Plint -pl $(CONNECTORS) -am test-compile

tidy: everything
	@scripts/install lint python
	@$(VENV)/python scripts/tidy.py $(BUILD) $(filter %.c,$(C_FILES))

format:
	@scripts/install lint python java go js
	@clang-format -i $(C_FILES)
	cd $(SITE) && $(JS)/biome check --write --linter-enabled=false
	gofmt -w $(CHECKER)
	$(VENV)/ruff format
	$(MAVEN) -q spotless:apply
	$(MAVEN_ENGINES) -q spotless:apply
	$(MAVEN_CONNECTORS) -q spotless:apply

clean:
	rm -rf build
