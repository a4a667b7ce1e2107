GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64
FUZZ_ROUNDS ?= 2000
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X main.release=$(VERSION)'

.PHONY: build test fuzz lint generate exhaustive dist clean

# bin/tproc
build:
	$(BUILD) -o bin/ ./cmd/tproc

# Needs only Go.
test:
	$(GO) test ./...

# Runs every Fuzz function of the module on FUZZ_ROUNDS inputs. Go saves a failing input in the package's testdata/fuzz.
fuzz:
	GO="$(GO)" .ci/fuzz $(FUZZ_ROUNDS)

# Needs golangci-lint 2.
lint:
	$(GO) vet ./...
	golangci-lint run --allow-serial-runners

# The assembly, and the schema of the pipeline file.
generate:
	$(GO) generate ./...
	$(GO) run ./cmd/tproc schema > docs/pipeline.schema.json

# The kernels' slow tests, over every input value.
exhaustive:
	$(GO) test -tags exhaustive -timeout 0 ./kernels/...

# One archive a platform, in dist/. Needs git, tar and zip.
dist: $(addprefix dist-,$(PLATFORMS))

dist-%: NAME = tproc-$(VERSION)-$*
dist-%:
	rm -rf dist/$(NAME) dist/$(NAME).zip
	mkdir -p dist/$(NAME)
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) $(BUILD) -o dist/$(NAME)/ ./cmd/tproc
	git archive -o dist/$(NAME).tar HEAD $(wildcard README.md CHANGELOG.md LICENSE*) docs examples
	tar -xf dist/$(NAME).tar -C dist/$(NAME)
	cd dist && $(if $(filter windows-%,$*),zip -qr $(NAME).zip,tar -czf $(NAME).tar.gz) $(NAME)
	rm -r dist/$(NAME) dist/$(NAME).tar

clean:
	rm -rf bin dist examples/*/out

include $(wildcard */targets.mk */*/targets.mk)
