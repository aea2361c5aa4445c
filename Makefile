PROGRAMS := bin/cluster-orch bin/cluster-orch-autoscaler bin/cluster-orch-interrupt-listener bin/cluster-orch-coexist bin/karpenter
LINTER := golangci-lint=2.12.2

# Arguments for bench-e2e, such as ARGS="-skip-settle -run cluster-orch". ARGS=-h lists them.
# Or for soak, such as ARGS="-seed 2 -length 1h".
ARGS ?=

VERSION := $(shell sed -n 's/^version: //p' charts/cluster-orchestrator/Chart.yaml)
# Where images pushes to, such as REGISTRY=registry.example.com/team. Without one it writes dist/images.
export REGISTRY ?=

# The programs are phony because go build knows best what is stale.
.PHONY: build demo images dist test test-terraform test-rosa test-release soak bench bench-e2e bench-addons lint generate control-plane go $(PROGRAMS)

build: $(PROGRAMS)

bin/cluster-orch bin/cluster-orch-autoscaler bin/cluster-orch-interrupt-listener: bin/%: go
	go build -buildvcs=false -o $@ ./cmd/$*

bin/cluster-orch-coexist: go
	go build -buildvcs=false -tags coexist -o $@ ./cmd/cluster-orch-autoscaler

bin/karpenter: go
	go build -buildvcs=false -o $@ github.com/aws/karpenter-provider-aws/cmd/controller

demo: control-plane bin/cluster-orch bin/cluster-orch-autoscaler
	bin/cluster-orch demo

# These mostly wait for a control plane, so two run at once, and the rest get the processor time that they leave.
# Results are not cached, since go test cannot see into the programs that the sandbox starts.
WAITING := ./test/e2e ./pkg/sandbox ./test/addons ./test/install ./test/telemetry ./test/soak ./pkg/controllers/config ./pkg/listener ./pkg/cli ./pkg/snapshot
GO_TEST := go test -count 1 -timeout 25m

test: control-plane build
	nice -n 19 $(GO_TEST) -p 1 $$(go list ./... | grep -vxF "$$(go list $(WAITING))") & \
	$(GO_TEST) -p 2 $(WAITING); waiting=$$?; wait $$! && exit $$waiting

test-terraform:
	tools/test-terraform

test-rosa: control-plane
	go test -v -count 1 -timeout 30m ./test/install -ginkgo.v -ginkgo.label-filter rosa

# Cross-compiles, which takes many minutes at first. go install gets the last commit.
test-release: control-plane images dist
	go test -v -count 1 -timeout 60m ./test/install -ginkgo.label-filter release

images: go
	tools/build-images $(VERSION) "$$REGISTRY"

dist: go
	tools/build-dist $(VERSION)

soak: control-plane build
	go test -count 1 -timeout 0 ./test/soak -ginkgo.v -ginkgo.timeout 24h -length 30m $(ARGS)

bench: go
	go test -p 1 -run '^$$' -bench . -benchmem -timeout 60m ./...

bench-e2e: control-plane bin/cluster-orch-autoscaler bin/karpenter
	go run ./test/bench-e2e $(ARGS)

bench-addons: control-plane
	go test -v -count 1 -timeout 60m ./test/addons -ginkgo.label-filter measure

lint: go
	dir="$$(tools/conda-install lint $(LINTER))" && "$$dir/golangci-lint" run ./...

generate: go
	go generate ./...

control-plane: go
	@tools/install-control-plane

go:
	@command -v go >/dev/null || { echo "Go is not on PATH. Install Go 1.26 or later and try again." >&2; exit 1; }
