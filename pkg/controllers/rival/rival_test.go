package rival_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/rival"
)

func TestRival(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Rival")
}

var _ = DescribeTable("A lease that we once held",
	func(holder, renewer string, age time.Duration, reason string) {
		now := time.Now()
		lease := coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{
				{Manager: "us", FieldsV1: &metav1.FieldsV1{Raw: []byte(`{"f:spec":{"f:leaseDurationSeconds":{}}}`)}},
				{Manager: renewer, FieldsV1: &metav1.FieldsV1{Raw: []byte(`{"f:spec":{"f:renewTime":{}}}`)}},
			}},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NewMicroTime(now.Add(-age))), LeaseDurationSeconds: new(int32(15))},
		}
		Expect(rival.Find(nil, []coordinationv1.Lease{lease}, "us", now).Reason).To(Equal(reason))
	},
	Entry("is a rival's while another program renews it", "pod", "controller", 14*time.Second, rival.AnotherKarpenter),
	Entry("is nobody's once it has run out", "pod", "controller", 15*time.Second, ""),
	Entry("is nobody's once given up", "", "controller", time.Second, ""),
	Entry("is ours while another replica renews it", "pod", "us", time.Second, ""),
)
