package catalog

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
)

var aliasFamilies = []string{"al2", "al2023", "bottlerocket", "windows2019", "windows2022", "windows2025"}

// plainQuantity leaves out signs and long exponents, on which the arithmetic would stall.
var plainQuantity = regexp.MustCompile(`^(\d{1,18}(\.\d{0,18})?|\.\d{1,18})([numkMGTPE]|[KMGTPE]i|[eE][-+]?\d{1,2})?$`)

// CheckNodeClass finds the values on which the provider's arithmetic would end the
// process. Its message has the form "field: problem; fix".
func CheckNodeClass(class *awsv1.EC2NodeClass) error {
	for i, term := range class.Spec.AMISelectorTerms {
		parts := strings.Split(term.Alias, "@")
		if term.Alias != "" && (len(parts) != 2 || !slices.Contains(aliasFamilies, parts[0])) {
			return fmt.Errorf("spec.amiSelectorTerms[%d].alias: %q is not family@version; write for example al2023@latest (families: %s)",
				i, term.Alias, strings.Join(aliasFamilies, ", "))
		}
	}
	for i, mapping := range class.Spec.BlockDeviceMappings {
		if mapping == nil || mapping.DeviceName == nil || mapping.EBS == nil {
			return fmt.Errorf("spec.blockDeviceMappings[%d]: the mapping is incomplete; give it deviceName and ebs", i)
		}
		if size := mapping.EBS.VolumeSize; size != nil && (size.AsApproximateFloat64() < 1e9 || size.AsApproximateFloat64() > 64<<40) {
			return fmt.Errorf("spec.blockDeviceMappings[%d].ebs.volumeSize: %s is not the size of a volume; write from 1Gi to 64Ti", i, size)
		}
	}
	if i := slices.Index(class.Spec.NetworkInterfaces, nil); i >= 0 {
		return fmt.Errorf("spec.networkInterfaces[%d]: the entry is empty; remove it", i)
	}
	kubelet := lo.FromPtr(class.Spec.Kubelet)
	for _, field := range []struct {
		name    string
		values  map[string]string
		percent bool
	}{{"kubeReserved", kubelet.KubeReserved, false}, {"systemReserved", kubelet.SystemReserved, false}, {"evictionHard", kubelet.EvictionHard, true}} {
		for _, key := range slices.Sorted(maps.Keys(field.values)) {
			if value := field.values[key]; !isAmount(value, field.percent) {
				return fmt.Errorf("spec.kubelet.%s.%s: %q is not a quantity; write for example 100m or 512Mi", field.name, key, value)
			}
		}
	}
	return nil
}

func isAmount(value string, allowPercent bool) bool {
	if number, ok := strings.CutSuffix(value, "%"); ok && allowPercent {
		percent, err := strconv.ParseFloat(number, 64)
		return err == nil && percent >= 0 && percent <= 100
	}
	return plainQuantity.MatchString(value)
}
