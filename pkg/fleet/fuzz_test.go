package fleet

import (
	"maps"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// FuzzAnnotations overwrites one annotation in the middle of a move. No decision may panic, or delete a node that has a pod.
func FuzzAnnotations(f *testing.F) {
	keys := []string{
		v1alpha1.Move, v1alpha1.Replaces, v1alpha1.MoveRetry, v1alpha1.PromisedPods, v1alpha1.Shortfalls, v1alpha1.PlannedOffering, v1alpha1.HoldDeadline, v1alpha1.Unused,
	}
	for key, text := range []string{
		`{"id":"a","reason":"Drifted","turn":1,"replacements":1,"routes":{"#0":["old-0"],"old":["x"]},"wave":{"pods":["old-0"],"bound":{"old":1}},"refused":{"old-0":"2030-01-01T00:00:00Z"}}`,
		"a/0", "2 2030-01-01T00:00:00Z", "a=1,b=2", `{"m6i.2xlarge":{"cpu":"1"}}`, "m6i.2xlarge/us-east-1a/spot", "2030-01-01T00:00:00Z", "true",
	} {
		f.Add(uint8(key), false, text, "")
		f.Add(uint8(key), true, text, "Rebalance 2030-01-01T00:00:00Z")
	}
	f.Fuzz(func(t *testing.T, key uint8, onReplacement bool, text, announced string) {
		s := newMoveScene()
		s.start(s.drifted("old", "1")[0])
		i := lo.Ternary(onReplacement, 1, 0)
		s.Claims[i].Annotations[keys[int(key)%len(keys)]] = text
		s.Nodes[i].Annotations = maps.Clone(s.Claims[i].Annotations)
		s.Nodes[i].Annotations[notice.Annotation] = announced
		s.Pending = []*corev1.Pod{ownedPod("ReplicaSet", "waiting", 0)}

		_, _ = Launch(t.Context(), &s.Cluster)
		_, _ = Consolidate(t.Context(), &s.Cluster)
		_, _ = Evacuate(t.Context(), &s.Cluster)
		Steer(&s.Cluster, nil)
		if tending, _ := Tend(&s.Cluster); !Doomed(&s.Cluster) && lo.Contains(tending.Delete, s.Claims[0]) {
			t.Error("a node was deleted with its pod")
		}
	})
}
