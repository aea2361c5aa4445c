# Declared commitments need no AWS permission. Try them:
#   cluster-orch plan -f examples/shop --commitments examples/commitments.yaml
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterOrchestratorConfig
metadata:
  name: default
spec:
  commitments:
    reservedInstances:
      - name: general
        instanceType: m6i.xlarge
        count: 4
        hourlyFee: "0.127"
    savingsPlans:
      - name: company
        type: Compute
        hourlyCommitment: "2.50"
        discountPercent: 27
        usedElsewhere: 2
