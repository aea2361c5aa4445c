package kubelet_test

import (
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/kubelet"
)

func TestKubelet(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Kubelet")
}

func instance(userData string) fakeaws.Instance {
	info, _ := lo.Find(catalog.BuiltIn().Types, func(t ec2types.InstanceTypeInfo) bool { return t.InstanceType == "g5.xlarge" })
	return fakeaws.Instance{ID: "i-1", Offering: fakeaws.Offering{Zone: "z"}, Info: info, UserData: userData}
}

var _ = DescribeTable("The node of an instance follows its user data",
	func(ctx SpecContext, system, userData string) {
		node, devices, err := kubelet.NodeOf(ctx, instance(userData))
		Expect(err).NotTo(HaveOccurred())
		Expect(node.Spec.ProviderID).To(Equal("aws:///z/i-1"))
		Expect(node.Labels).To(And(HaveKeyWithValue("team", "a"), HaveKeyWithValue(corev1.LabelOSStable, system)))
		Expect(node.Spec.Taints).To(ConsistOf(corev1.Taint{Key: "k", Value: "v", Effect: "NoSchedule"}, karpv1.UnregisteredNoExecuteTaint))
		Expect(node.Status.Allocatable.Pods().Value()).To(BeEquivalentTo(9))
		Expect(node.Status.Allocatable.Cpu().MilliValue()).To(BeEquivalentTo(3500))
		Expect(node.Status.Capacity).NotTo(HaveKey(corev1.ResourceName("nvidia.com/gpu")))
		Expect(devices.Name("nvidia.com/gpu", "").Value()).To(BeEquivalentTo(1))
	},
	Entry("for nodeadm, where a later part overrides an earlier one", "linux", `MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="B"

--B
Content-Type: application/node.eks.aws

spec: {kubelet: {config: {maxPods: 50, kubeReserved: {cpu: 500m}}}}
--B
Content-Type: text/x-shellscript

echo --max-pods=1
--B
Content-Type: application/node.eks.aws

spec:
  kubelet:
    config: {maxPods: 9, registerWithTaints: [{key: k, value: v, effect: NoSchedule}]}
    flags: ['--node-labels="team=a,other=b"']
--B--
`),
	Entry("for Bottlerocket", "linux", `
[settings.kubernetes]
max-pods = 9
kube-reserved = {cpu = "500m"}
node-labels = {team = "a"}
node-taints = {k = ["v:NoSchedule"], "karpenter.sh/unregistered" = [":NoExecute"]}
`),
	Entry("for a bootstrap script", "linux",
		`start --args '--node-labels="team=a" --register-with-taints="k=v:NoSchedule" --max-pods=9 --kube-reserved="cpu=500m"'`),
	Entry("for Windows", "windows",
		`<powershell> '--node-labels="team=a" --register-with-taints="k=v:NoSchedule" --max-pods=9 --kube-reserved="cpu=500m"' </powershell>`),
)

var _ = It("registers no node from user data that does not parse", func(ctx SpecContext) {
	_, _, err := kubelet.NodeOf(ctx, instance("[settings.kubernetes]\nmax-pods = many"))
	Expect(err).To(MatchError(ContainSubstring("user data of i-1")))
})
