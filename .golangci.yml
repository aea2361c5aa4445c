version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - ginkgolinter
    - nolintlint
    - unconvert
  exclusions:
    presets: [std-error-handling]
    rules:
      # Karpenter's recorder takes no other kind.
      - {linters: [staticcheck], path: pkg/operator/roles.go, text: "SA1019: .*GetEventRecorderFor"}
  settings:
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega]
    # Imports point down this list, never up. Tests may reach up for fixtures.
    #   cli, operator
    #   sandbox, simulation, replay
    #   controllers, dashboard
    #   cloudprovider, telemetry, history
    #   snapshot, commitment, split, sleep, rightsize, workload
    #   fleet
    #   catalog, upstream
    #   planner
    #   cost, window, notice, shortage
    #   apis
    depguard:
      rules:
        below-cli:
          list-mode: lax
          files: ["**/pkg/{sandbox,simulation,replay,controllers,dashboard,telemetry,history,cloudprovider,snapshot,commitment,split,sleep,rightsize,workload,fleet,catalog,upstream,planner,cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/cli, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/operator, desc: it is in a higher layer}
        below-sandbox:
          list-mode: lax
          files: ["**/pkg/{controllers,dashboard,telemetry,history,cloudprovider,snapshot,commitment,split,sleep,rightsize,workload,fleet,catalog,upstream,planner,cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/sandbox, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/simulation, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/replay, desc: it is in a higher layer}
        below-controllers:
          list-mode: lax
          files: ["**/pkg/{telemetry,history,cloudprovider,snapshot,commitment,split,sleep,rightsize,workload,fleet,catalog,upstream,planner,cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/controllers, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/dashboard, desc: it is in a higher layer}
        below-cloudprovider:
          list-mode: lax
          files: ["**/pkg/{snapshot,commitment,split,sleep,rightsize,workload,fleet,catalog,upstream,planner,cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/cloudprovider, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/telemetry, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/history, desc: it is in a higher layer}
        below-snapshot:
          list-mode: lax
          files: ["**/pkg/{fleet,catalog,upstream,planner,cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/snapshot, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/commitment, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/split, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/sleep, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/rightsize, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/workload, desc: it is in a higher layer}
        below-fleet:
          list-mode: lax
          files: ["**/pkg/{catalog,upstream,planner,cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/fleet, desc: it is in a higher layer}
        below-catalog:
          list-mode: lax
          files: ["**/pkg/{planner,cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/catalog, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/upstream, desc: it is in a higher layer}
        below-planner:
          list-mode: lax
          files: ["**/pkg/{cost,window,notice,shortage,apis}/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/planner, desc: it is in a higher layer}
        below-cost:
          list-mode: lax
          files: ["**/pkg/apis/**", "!$test"]
          deny:
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/cost, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/window, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/notice, desc: it is in a higher layer}
            - {pkg: github.com/cluster-orch/cluster-orch/pkg/shortage, desc: it is in a higher layer}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cluster-orch/cluster-orch]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
