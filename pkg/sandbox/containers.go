package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
)

// Registry stands for the folder of programs. A pod with the image sandbox.invalid/NAME really runs the
// program NAME, with the pod's arguments, environment and account, and is ready when its probe says so.
const Registry = "sandbox.invalid"

// containers is the kubelets' runtime.
type containers struct {
	*Sandbox
	webhooks *balancer

	lock    sync.Mutex
	running map[types.UID]*container
}

type container struct {
	*process.Process
	log string
	// probe and webhook are empty if the pod has none.
	probe, webhook string
	stopping       bool
}

func (s *Sandbox) startContainers(ctx context.Context) (err error) {
	c := &s.containers
	c.Sandbox, c.running = s, map[types.UID]*container{}
	if c.webhooks, err = newBalancer(ctx); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, c.webhooks.close, func() {
		c.lock.Lock()
		defer c.lock.Unlock()
		for _, run := range c.running {
			run.Kill()
		}
	})
	return nil
}

func (s *Sandbox) addSystemNodes() error {
	return errors.Join(lo.Times(2, func(i int) error {
		return s.AddNode(&corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("system-", i), Labels: map[string]string{corev1.LabelTopologyRegion: s.opts.Catalog.Region}},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "CriticalAddonsOnly", Effect: corev1.TaintEffectNoSchedule}}},
			Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("58")}},
		})
	})...)
}

func (c *containers) Start(ctx context.Context, pod *corev1.Pod) (corev1.PodPhase, string, error) {
	image, ok := strings.CutPrefix(pod.Spec.Containers[0].Image, Registry+"/")
	if !ok {
		return corev1.PodRunning, "", nil
	}
	program, _, _ := strings.Cut(filepath.Base(image), ":")
	run, err := c.ensure(ctx, pod, program)
	switch {
	case err != nil:
		return "", "", err
	case run.State() != nil:
		return lo.Ternary(run.State().Success(), corev1.PodSucceeded, corev1.PodFailed), process.Tail(run.log, 12), nil
	case pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return corev1.PodPending, "", nil
	case run.probe != "":
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if _, err := get(ctx, run.probe); err != nil {
			return corev1.PodPending, "", nil
		}
	}
	return corev1.PodRunning, "", nil
}

func (c *containers) ensure(ctx context.Context, pod *corev1.Pod, program string) (*container, error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if run, ok := c.running[pod.UID]; ok || c.Err() != nil {
		return run, c.Err()
	}
	command, ports, err := c.command(ctx, pod, program)
	if err != nil {
		return nil, err
	}
	run, spec := &container{log: command.Log}, pod.Spec.Containers[0]
	if probe := lo.FromPtr(spec.ReadinessProbe).HTTPGet; probe != nil {
		run.probe = "http://" + net.JoinHostPort("127.0.0.1", ports[probe.Port.String()]) + probe.Path
	}
	if port, ok := ports["webhook"]; ok {
		run.webhook = net.JoinHostPort("127.0.0.1", port)
	}
	if run.Process, err = process.Start(command); err != nil {
		return nil, err
	}
	c.running[pod.UID] = run
	c.balance()
	return run, nil
}

func (c *containers) Stop(pod types.UID) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	run, ok := c.running[pod]
	if ok && !run.stopping {
		run.stopping = true
		c.balance()
		go run.Stop(30 * time.Second)
	}
	return !ok || run.State() != nil
}

func (c *containers) balance() {
	c.webhooks.backends.Store(new(lo.FilterMapToSlice(c.running, func(_ types.UID, run *container) (string, bool) {
		return run.webhook, run.webhook != "" && !run.stopping
	})))
}
