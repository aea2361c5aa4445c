package kubelet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"slices"
	"strconv"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// settings are what an instance's user data tells its kubelet.
type settings struct {
	awsv1.KubeletConfiguration
	Taints []corev1.Taint `json:"registerWithTaints"`

	family string
	labels map[string]string
	raid   bool // instance store disks hold the pods' storage
}

// parseUserData reads nodeadm's configuration, Bottlerocket's settings, or the
// kubelet flags of a bootstrap script.
func parseUserData(text string) (settings, error) {
	s := settings{family: awsv1.AMIFamilyCustom, labels: map[string]string{}}
	var err error
	switch {
	case strings.Contains(text, "application/node.eks.aws"):
		err = s.readArchive(text)
	case strings.Contains(text, "[settings.kubernetes"):
		err = s.readBottlerocket(text)
	case strings.Contains(text, "<powershell>"):
		s.family = awsv1.AMIFamilyWindows2022
		s.readFlags(text)
	default:
		s.readFlags(text)
	}
	return s, err
}

func (s *settings) readArchive(text string) error {
	s.family = awsv1.AMIFamilyAL2023
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return err
	}
	_, media, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	for parts := multipart.NewReader(message.Body, media["boundary"]); ; {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && strings.HasPrefix(part.Header.Get("Content-Type"), "application/node.eks.aws") {
			err = s.readNodeConfig(part)
		}
		if err != nil {
			return err
		}
	}
}

// readNodeConfig lays one NodeConfig over the earlier ones, as nodeadm does.
func (s *settings) readNodeConfig(r io.Reader) error {
	text, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	var config struct {
		Spec struct {
			Instance struct{ LocalStorage struct{ Strategy string } }
			Kubelet  struct {
				Config json.RawMessage
				Flags  []string
			}
		}
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return fmt.Errorf("NodeConfig: %w", err)
	}
	if kubelet := config.Spec.Kubelet.Config; kubelet != nil {
		if err := json.Unmarshal(kubelet, s); err != nil {
			return fmt.Errorf("NodeConfig: %w", err)
		}
	}
	s.raid = s.raid || config.Spec.Instance.LocalStorage.Strategy == "RAID0"
	s.readFlags(strings.Join(config.Spec.Kubelet.Flags, " "))
	return nil
}

func (s *settings) readBottlerocket(text string) error {
	var config struct {
		Settings struct {
			Kubernetes struct {
				Labels         map[string]string   `toml:"node-labels"`
				Taints         map[string][]string `toml:"node-taints"`
				MaxPods        *int32              `toml:"max-pods"`
				KubeReserved   map[string]string   `toml:"kube-reserved"`
				SystemReserved map[string]string   `toml:"system-reserved"`
				EvictionHard   map[string]string   `toml:"eviction-hard"`
			}
		}
	}
	if err := toml.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	k := config.Settings.Kubernetes
	s.family, s.raid = awsv1.AMIFamilyBottlerocket, strings.Contains(text, "mount-instance-storage")
	s.MaxPods, s.KubeReserved, s.SystemReserved, s.EvictionHard = k.MaxPods, k.KubeReserved, k.SystemReserved, k.EvictionHard
	maps.Copy(s.labels, k.Labels)
	for _, key := range slices.Sorted(maps.Keys(k.Taints)) {
		for _, rest := range k.Taints[key] {
			s.addTaint(key + "=" + rest)
		}
	}
	return nil
}

var kubeletFlag = regexp.MustCompile(`--([a-z-]+)="?([^"'\s]+)`)

func (s *settings) readFlags(text string) {
	for _, match := range kubeletFlag.FindAllStringSubmatch(text, -1) {
		switch value := match[2]; match[1] {
		case "node-labels":
			maps.Copy(s.labels, pairs(value, "="))
		case "register-with-taints":
			for taint := range strings.SplitSeq(value, ",") {
				s.addTaint(taint)
			}
		case "max-pods":
			if n, err := strconv.ParseInt(value, 10, 32); err == nil {
				s.MaxPods = new(int32(n))
			}
		case "kube-reserved":
			s.KubeReserved = pairs(value, "=")
		case "system-reserved":
			s.SystemReserved = pairs(value, "=")
		case "eviction-hard":
			s.EvictionHard = pairs(value, "<")
		}
	}
}

// addTaint reads key[=value]:effect.
func (s *settings) addTaint(text string) {
	rest, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(rest, "=")
	s.Taints = append(s.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
}

func pairs(list, separator string) map[string]string {
	m := map[string]string{}
	for pair := range strings.SplitSeq(list, ",") {
		key, value, _ := strings.Cut(pair, separator)
		m[key] = value
	}
	return m
}
