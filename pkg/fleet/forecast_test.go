package fleet_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

var forecastPrices = sync.OnceValue(catalog.BuiltIn)

// dump is a NodePool of m6i.2xlarge nodes ($0.384/h) with one pod of 1 CPU on each. All fields but nodes are optional YAML.
type dump struct {
	nodes                                    int
	disruption, podMetadata, podSpec, config string
	more                                     []string
}

func dumpedNode(name, labels string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %[1]s, creationTimestamp: "2030-01-01T00:00:00Z", labels: {%[2]s,
		kubernetes.io/hostname: %[1]s, topology.kubernetes.io/zone: us-east-1a}}, spec: {providerID: %[1]s},
		status: {allocatable: {cpu: 7910m, memory: 28Gi, pods: 58}, conditions: [{type: Ready, status: "True"}]}}`, name, labels)
}

func (d dump) today(ctx context.Context) snapshot.Today {
	GinkgoHelper()
	documents := append(slices.Clone(d.more), `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool}, spec: {`+
		lo.Ternary(d.disruption == "", "", "disruption: {"+d.disruption+"},")+` template: {spec: {
		nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default},
		requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [m6i]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}}}`)
	for i := range d.nodes {
		documents = append(documents, dumpedNode(fmt.Sprint("node-", i), `node.kubernetes.io/instance-type: m6i.2xlarge, karpenter.sh/nodepool: pool,
			karpenter.sh/capacity-type: on-demand, karpenter.sh/registered: "true", karpenter.sh/initialized: "true"`),
			fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: web-%[1]d, labels: {app: web},
			ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}], %[2]s},
			spec: {nodeName: node-%[1]d, containers: [{name: app, resources: {requests: {cpu: 1}}}], %[3]s}, status: {phase: Running}}`, i, d.podMetadata, d.podSpec))
	}
	if d.config != "" {
		documents = append(documents, "{apiVersion: cluster-orch.io/v1alpha1, kind: ClusterOrchestratorConfig, metadata: {name: default}, spec: {"+d.config+"}}")
	}
	s, err := snapshot.Read(ctx, snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader("# dump\n" + strings.Join(documents, "\n---\n"))})
	Expect(err).NotTo(HaveOccurred())
	scenario, err := s.Scenario(ctx, forecastPrices())
	Expect(err).NotTo(HaveOccurred())
	today, err := s.Today(ctx, scenario, forecastPrices(), time.Date(2030, 1, 1, 0, 0, 1, 0, time.UTC))
	Expect(err).NotTo(HaveOccurred())
	return today
}

func (d dump) forecast(ctx context.Context) fleet.Outlook {
	GinkgoHelper()
	today := d.today(ctx)
	o, err := fleet.Forecast(ctx, today.Cluster, today.ListPrices)
	Expect(err).NotTo(HaveOccurred())
	return o
}

func dollarsNear(amount float64) OmegaMatcher { return BeNumerically("~", amount, 1e-6) }

const keptApart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"

var _ = Describe("A forecast", func() {
	DescribeTable("gathers three young nodes' pods on one m6i.xlarge",
		func(ctx context.Context, d dump) {
			d.nodes = 3
			o := d.forecast(ctx)
			Expect(o).To(And(HaveField("HourlyCost", dollarsNear(1.152)), HaveField("ReachableHourlyCost", dollarsNear(0.192)), HaveField("Complete", true)))
			Expect(o.Stays).To(BeEmpty())
		},
		Entry("with the API server's defaults", dump{}),
		Entry("past consolidateAfter", dump{disruption: "consolidateAfter: 24h"}),
		Entry("past a budget of one", dump{disruption: `consolidateAfter: 0s, budgets: [{nodes: "1"}]`}),
		Entry("past a scheduled budget of zero", dump{disruption: `consolidateAfter: 0s, budgets: [{nodes: "0", schedule: "@daily", duration: 8h}]`}),
		Entry("past a budget of zero for drift", dump{disruption: `consolidateAfter: 0s, budgets: [{nodes: "0", reasons: [Drifted]}]`}),
		Entry("past a dry run", dump{config: "dryRun: true"}),
		Entry("past a closed window", dump{config: `replacementSchedule: {windowType: Custom, windows: [{days: [SUN], timeZone: UTC}]}`}),
	)

	DescribeTable("leaves the nodes alone and says why",
		func(ctx context.Context, d dump, reason string) {
			d.nodes = 2
			o := d.forecast(ctx)
			Expect(o.Moves).To(BeEmpty())
			Expect(o.ReachableHourlyCost).To(dollarsNear(0.768))
			Expect(o.Stays).To(And(HaveKeyWithValue("node-0", HaveField("Reason", reason)), HaveLen(2)))
		},
		Entry("for do-not-disrupt", dump{podMetadata: `annotations: {karpenter.sh/do-not-disrupt: "true"}`}, fleet.DoNotDisrupt),
		Entry("for a PodDisruptionBudget that allows nothing", dump{more: []string{
			"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: web}}}}"}}, fleet.PodDisruptionBudget),
		Entry("for WhenEmpty", dump{disruption: "consolidateAfter: 0s, consolidationPolicy: WhenEmpty"}, fleet.Policy),
		Entry("for Never", dump{disruption: "consolidateAfter: Never"}, fleet.Policy),
		Entry("for a budget that is always zero", dump{disruption: `consolidateAfter: 0s, budgets: [{nodes: "0%"}]`}, planner.NoSlot),
		Entry("for a schedule that never opens", dump{config: "replacementSchedule: {windowType: Never}"}, fleet.Window),
		Entry("for a disabled autoscaler", dump{config: "disabled: true"}, fleet.Disabled),
	)

	It("SAFE-5: uses other nodes' room, and counts them where their price is known", func(ctx context.Context) {
		o := dump{nodes: 1, more: []string{dumpedNode("group", "node.kubernetes.io/instance-type: m5.2xlarge"), dumpedNode("metal", "rack: a")}}.forecast(ctx)
		Expect(o).To(And(HaveField("HourlyCost", dollarsNear(0.768)), HaveField("ReachableHourlyCost", dollarsNear(0.384)), HaveField("Unpriced", ConsistOf("metal"))))
		Expect(o.Moves).To(ConsistOf(And(HaveField("Sources", ConsistOf("node-0")), HaveField("Replacements", BeEmpty()))))
		Expect(o.Stays).To(HaveKeyWithValue("group", HaveField("Reason", fleet.NotManaged)))
	})

	It("carries every pod through several searches, and changes none of its input", func(ctx context.Context) {
		d := dump{nodes: 60, podSpec: keptApart}
		today, untouched := d.today(ctx), d.today(ctx).Cluster
		o, err := fleet.Forecast(ctx, today.Cluster, today.ListPrices)
		Expect(err).NotTo(HaveOccurred())
		Expect(o).To(And(HaveField("ReachableHourlyCost", dollarsNear(60*0.096)), HaveField("Complete", true)))
		Expect(lo.SumBy(o.Moves, func(m fleet.Move) int { return m.Pods })).To(Equal(60))
		Expect(*today.Cluster).To(And(HaveField("Claims", untouched.Claims), HaveField("Nodes", untouched.Nodes),
			HaveField("Bound", untouched.Bound), HaveField("NodePools", untouched.NodePools)))
	})

	It("stops after one search when its time is up, and says so", func(ctx context.Context) {
		today := dump{nodes: 60, podSpec: keptApart}.today(ctx)
		ended, cancel := context.WithCancel(ctx)
		cancel()
		o, err := fleet.Forecast(ended, today.Cluster, today.ListPrices)
		Expect(err).NotTo(HaveOccurred())
		Expect(o).To(And(HaveField("Complete", false), HaveField("Moves", Not(BeEmpty()))))
		Expect(o.Stays).To(HaveEach(HaveField("Reason", fleet.NotReached)))
	})
})
