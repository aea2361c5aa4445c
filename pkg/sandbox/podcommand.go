package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/samber/lo"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/process"
)

// command is a pod's first container as a process. Only what a container would have to itself differs: its
// ports, its volumes, and the way to the API server and to AWS. It also returns the ports, by number and name.
func (c *containers) command(ctx context.Context, pod *corev1.Pod, program string) (process.Command, map[string]string, error) {
	spec, dir := pod.Spec.Containers[0], filepath.Join(c.path(stateDir), "pods", string(pod.UID))
	kubeconfig := filepath.Join(dir, "kubeconfig")
	path, missing := findProgram(c.opts.BinDir, program)
	free, err := process.FreePorts(ctx, len(spec.Ports))
	if err := errors.Join(missing, err, c.writeKubeconfig(ctx, kubeconfig, pod.Namespace, pod.Spec.ServiceAccountName,
		&authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID})); err != nil {
		return process.Command{}, nil, err
	}
	ports, local := map[string]string{}, map[string]string{}
	for i, port := range spec.Ports {
		inside, outside := fmt.Sprint(port.ContainerPort), strconv.Itoa(free[i])
		ports[port.Name], ports[inside], local[":"+inside] = outside, outside, "127.0.0.1:"+outside
	}
	for _, mount := range spec.VolumeMounts {
		local[mount.MountPath] = filepath.Join(dir, mount.Name)
		if volume, _ := lo.Find(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }); volume.PersistentVolumeClaim != nil {
			local[mount.MountPath] = filepath.Join(c.path(stateDir), "volumes", pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		}
		err = errors.Join(err, os.MkdirAll(local[mount.MountPath], 0o700))
	}
	env := map[string]string{}
	for _, v := range spec.Env {
		value := valueOf(pod, v)
		env[v.Name], local["$("+v.Name+")"] = lo.Ternary(strings.HasSuffix(v.Name, "_PORT"), lo.ValueOr(ports, value, value), value), value
	}
	extra, failure := c.connect(ctx, pod, program, kubeconfig, ports)
	args := lo.FilterMap(spec.Args, func(arg string, _ int) (string, bool) {
		if name, value, ok := strings.Cut(arg, "="); ok {
			return name + "=" + lo.ValueOr(local, value, value), name != "--metadata-endpoint"
		}
		return arg, true
	})
	// No setting of the pod's may lead the SDK away from the fake.
	env = lo.Assign(lo.OmitBy(env, func(name, _ string) bool { return strings.HasPrefix(name, "AWS_") && name != "AWS_REGION" }),
		c.AWSEnv(AutoscalerKey), map[string]string{"KUBECONFIG": kubeconfig})
	return process.Command{
		Path: path, Args: append(args, extra...), Env: lo.MapToSlice(env, func(name, value string) string { return name + "=" + value }),
		Log: filepath.Join(c.LogDir(), pod.Name+".log"), OnCrash: lo.Ternary[func(error)](pod.Spec.RestartPolicy == corev1.RestartPolicyAlways, c.end, nil),
	}, ports, errors.Join(err, failure)
}

// connect returns the flags that stand in for the instance's metadata service and for kube-proxy.
func (c *containers) connect(ctx context.Context, pod *corev1.Pod, program, kubeconfig string, ports map[string]string) ([]string, error) {
	if program == "cluster-orch-interrupt-listener" {
		id, err := c.InstanceID(ctx, pod.Spec.NodeName)
		return []string{"--kubeconfig=" + kubeconfig, "--metadata-endpoint=" + c.MetadataEndpoint(id)}, err
	}
	if ports["webhook"] == "" {
		return nil, nil
	}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Labels["app.kubernetes.io/name"]}}
	return []string{"--service-port=" + c.webhooks.port()},
		c.Client.Patch(ctx, service, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"type":"ExternalName","externalName":"127.0.0.1"}}`)))
}

func valueOf(pod *corev1.Pod, v corev1.EnvVar) string {
	switch from := lo.FromPtr(v.ValueFrom); {
	case from.FieldRef != nil:
		return map[string]string{"metadata.namespace": pod.Namespace, "spec.nodeName": pod.Spec.NodeName, "status.podIP": "127.0.0.1"}[from.FieldRef.FieldPath]
	case from.ResourceFieldRef != nil:
		kind, name, _ := strings.Cut(from.ResourceFieldRef.Resource, ".")
		resources := pod.Spec.Containers[0].Resources
		amount := lo.Ternary(kind == "limits", resources.Limits, resources.Requests)[corev1.ResourceName(name)]
		return fmt.Sprint(amount.MilliValue() / lo.CoalesceOrEmpty(from.ResourceFieldRef.Divisor.MilliValue(), 1000))
	}
	return strings.ReplaceAll(v.Value, "$$", "$")
}
