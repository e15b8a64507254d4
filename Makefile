# Servers and tools that are installed for the tests live here, outside the repository.
BINLOGMEND_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/binlogmend
export BINLOGMEND_CACHE

PKG ?= ./...

.PHONY: build test test-deps test-tools lint vet fuzz bench soak dist

build:
	go build -o bin/binlogmend ./cmd/binlogmend

# Results are never cached: Go cannot see that the binary or a server has changed.
test: test-deps
	go test -count=1 -timeout=14m $(if $(RACE),-race) $(ARGS) $(PKG)
	@scripts/test-deps.sh --report

test-deps:
	@scripts/test-deps.sh

# The DBAs' tools, through the proxy. `make test` skips one that is missing; here that fails.
test-tools: test-deps
	@scripts/tool-deps.sh
	BINLOGMEND_TOOLS=required go test -count=1 $(if $(RACE),-race) $(ARGS) ./test/tools

# The linter's cache holds absolute paths, so a shared one reports findings in other checkouts' files.
lint:
	@scripts/lint-deps.sh
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" "$(BINLOGMEND_CACHE)/lint/bin/golangci-lint" run $(ARGS) $(PKG)

vet:
	go vet $(PKG)

fuzz:
	scripts/fuzz.sh $(or $(FUZZTIME),10s) $(PKG)

bench:
	go run ./test/bench $(ARGS)

soak:
	go run ./test/soak $(ARGS)

dist:
	scripts/dist.sh
