package cli_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
)

var _ = Describe("cluster-orch plan --commitments", func() {
	const declared, replies = "../../examples/commitments.yaml", "testdata/commitments"
	config := func(commitments string) string {
		return "apiVersion: cluster-orch.io/v1alpha1\nkind: ClusterOrchestratorConfig\nmetadata: {name: default}\nspec: {commitments: {" + commitments + "}}"
	}

	It("reports the list cost and the bill, which beats that of Karpenter's plan", func(ctx context.Context) {
		r := planJSON(ctx, "-f", shop, "--commitments", declared, "--compare")
		Expect(r.Bill.Fees).To(BeNumerically("~", 4*0.127+0.5, 1e-6))
		Expect(r.Bill.HourlyCost).To(And(BeNumerically("~", r.HourlyCost+r.Bill.Fees-r.Bill.Covered, 1e-5), BeNumerically("<", r.Karpenter.Bill.HourlyCost)))
		Expect(r.Bill.Commitments).To(And(HaveLen(2), HaveEach(HaveField("Utilisation", BeNumerically(">", 0.98)))))
		Expect(planJSON(ctx, "-f", shop, "-f", declared).Bill).To(Equal(r.Bill))
		Expect(execute(ctx, "", "plan", "-f", shop, "--commitments", declared)).To(And(ContainSubstring("so the bill is"), ContainSubstring("RegionalReservedInstances/m6i")))
	})

	It("reads the AWS CLI's replies, and keeps only what covers EC2 here", func(ctx context.Context) {
		bill := planJSON(ctx, "-f", shop, "--commitments", replies).Bill
		Expect(bill.Commitments).To(ConsistOf(HaveField("Name", "general"), HaveField("Name", "compute")))
		Expect([]float64{bill.Fees, bill.Covered}).To(Equal([]float64{0.758, 1.1136}))
	})

	It("says when one has ended", func(ctx context.Context) {
		Expect(execute(ctx, config("reservedInstances: [{name: old, instanceType: m5.large, count: 1, end: 2020-01-01}]"), "plan", "-f", shop, "--commitments", "-")).
			To(ContainSubstring("The commitment old is left out"))
	})

	It("says why one is idle, lost or free, and does not bill another region's", func(ctx context.Context) {
		stdin := config(`reservedInstances: [{name: far, instanceType: m6i.large, count: 1, zone: eu-west-1a, hourlyFee: 50}, {name: free, instanceType: m6i.large, count: 1},
  {name: windows, instanceType: m6i.large, count: 1, platform: Windows, hourlyFee: 1}],
  savingsPlans: [{name: typo, type: EC2Instance, family: m6ii, hourlyCommitment: 1, discountPercent: 30}]`) +
			"\n---\n" + config("reservedInstances: [{name: free, instanceType: c5.large, count: 1}]")
		Expect(strings.Join(strings.Fields(lo.Must(execute(ctx, stdin, "plan", "-f", shop, "--commitments", "-"))), " ")).To(And(
			ContainSubstring("far is left out"), Not(ContainSubstring("ZonalReservedInstances")), ContainSubstring("free has no hourlyFee"),
			ContainSubstring("Two different commitments are named free"), ContainSubstring("typo is for m6ii"),
			ContainSubstring("windows covers nothing"), Not(ContainSubstring("free covers nothing"))))
	})

	DescribeTable("names the mistake",
		func(ctx context.Context, file, stdin, want string) {
			Expect(execute(ctx, stdin, "plan", "-f", shop, "--commitments", file)).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry("in a plan without its rates", replies+"/plans.json", "", `plans.json:1: Savings Plan "compute": no file has its rates`),
		Entry("in another kind of file", shop+"/nodepool.yaml", "", "it holds no commitments"),
		Entry("in a piece of a config", "-", "savingsPlans: [{name: a}]", "neither a Kubernetes object nor a whole reply"),
		Entry("in an empty file", "-", "", "there is nothing in it"),
		Entry("in a misspelt field", "-", config("savingPlans: []"), `write "savingsPlans"`),
		Entry("in a plan with no discount", "-", config("savingsPlans: [{name: a, type: Compute, hourlyCommitment: 1}]"), "spec.commitments.savingsPlans[0].discountPercent"),
		Entry("in a discount written as a fraction", "-", config("savingsPlans: [{name: a, type: Compute, hourlyCommitment: 1, discountPercent: 0.27}]"), "from 1 to 99"),
		Entry("in a rate for another family", "-", config("savingsPlans: [{name: a, type: EC2Instance, family: m6i, hourlyCommitment: 1, rates: {c6i.large: 1}}]"), "only the family m6i"),
		Entry("in a date", "-", config("reservedInstances: [{name: a, instanceType: m5.large, count: 1, end: 01/02/2030}]"), "reservedInstances[0].end"),
	)
})
