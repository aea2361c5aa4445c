package cli_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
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
		Entry("in a date", "-", config("reservedInstances: [{name: a, instanceType: m5.large, count: 1, end: 01/02/2030}]"), "reservedInstances[0].end"),
	)
})
