package catalog_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awscache "github.com/aws/karpenter-provider-aws/pkg/cache"
	awsoptions "github.com/aws/karpenter-provider-aws/pkg/operator/options"
	"github.com/aws/karpenter-provider-aws/pkg/providers/arczonalshift"
	"github.com/aws/karpenter-provider-aws/pkg/providers/capacityreservation"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/patrickmn/go-cache"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/internal/corpus"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// account serves a catalogue on loopback.
func account(c *catalog.Catalog) (*fakeaws.Cloud, aws.Config) {
	cloud := fakeaws.New(fakeaws.Options{Catalog: c})
	server := httptest.NewServer(cloud)
	DeferCleanup(server.Close)
	return cloud, aws.Config{Region: c.Region, BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
}

func typesOf(ctx context.Context, c *catalog.Catalog, class *awsv1.EC2NodeClass) map[string]*cloudprovider.InstanceType {
	GinkgoHelper()
	types, err := c.InstanceTypes(ctx, class)
	Expect(err).NotTo(HaveOccurred())
	return lo.KeyBy(types, func(it *cloudprovider.InstanceType) string { return it.Name })
}

func spell(requirements scheduling.Requirements) []string {
	return slices.Sorted(slices.Values(lo.Map(requirements.Values(), func(r *scheduling.Requirement, _ int) string { return r.String() })))
}

func facts(it *cloudprovider.InstanceType) []string {
	offerings := lo.Map(it.Offerings, func(o *cloudprovider.Offering, _ int) string {
		return fmt.Sprintf("%v %.6g %t %d", spell(o.Requirements), o.Price, o.Available, o.ReservationCapacity)
	})
	slices.Sort(offerings)
	return slices.Concat(spell(it.Requirements), []string{resources.String(it.Allocatable())}, offerings)
}

var _ = Describe("Instance types", func() {
	DescribeTable("equal those that the provider lists from the same account",
		func(ctx context.Context, load func() *catalog.Catalog) {
			c := load()
			_, config := account(c)
			ctx = awsoptions.ToContext(ctx, &awsoptions.Options{VMMemoryOverheadPercent: 0.075})
			ctx = options.ToContext(ctx, &options.Options{FeatureGates: options.FeatureGates{ReservedCapacity: true}})
			class := &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: new(awsv1.AMIFamilyAL2023), Kubelet: &awsv1.KubeletConfiguration{MaxPods: new(int32(50))}}}
			for _, zone := range c.Zones[:2] {
				class.Status.Subnets = append(class.Status.Subnets, awsv1.Subnet{ID: zone.Name, Zone: zone.Name, ZoneID: zone.ID})
			}
			class.Status.CapacityReservations = []awsv1.CapacityReservation{{
				ID: "cr-1", InstanceType: "m6i.large", AvailabilityZone: c.Zones[0].Name, ReservationType: awsv1.CapacityReservationTypeDefault}}

			api, newCache := ec2.NewFromConfig(config), func() *cache.Cache { return cache.New(time.Hour, 0) }
			prices := pricing.NewDefaultProvider(nil, api, c.Region, true)
			reservations := capacityreservation.NewProvider(api, clock.RealClock{}, newCache(), newCache())
			reservations.SetAvailableInstanceCount("cr-1", 2)
			provider := instancetype.NewDefaultProvider(newCache(), newCache(), newCache(), api, nil, prices, reservations, nil,
				awscache.NewUnavailableOfferings(), instancetype.NewDefaultResolver(c.Region), arczonalshift.NewNoopProvider(), nil)
			Expect(prices.UpdateSpotPricing(ctx)).To(Succeed())
			Expect(provider.UpdateInstanceTypes(ctx)).To(Succeed())
			Expect(provider.UpdateInstanceTypeOfferings(ctx)).To(Succeed())
			theirs, err := provider.List(ctx, class)
			Expect(err).NotTo(HaveOccurred())

			reserved := *c
			reserved.Reservations = map[string]int{"cr-1": 2}
			ours := typesOf(context.Background(), &reserved, class)
			Expect(ours).To(HaveLen(len(theirs)))
			for _, it := range theirs {
				Expect(facts(ours[it.Name])).To(Equal(facts(it)), it.Name)
			}
		},
		Entry("built in", catalog.BuiltIn),
		Entry("saved", func() *catalog.Catalog { return corpus.Catalog(GinkgoT()) }),
	)

	It("are unavailable where the class has no AMI for them", func(ctx context.Context) {
		class := &awsv1.EC2NodeClass{Status: awsv1.EC2NodeClassStatus{AMIs: []awsv1.AMI{{
			Requirements: []corev1.NodeSelectorRequirement{{Key: corev1.LabelArchStable, Operator: "In", Values: []string{"arm64"}}}}}}}
		types := typesOf(ctx, catalog.BuiltIn(), class)
		Expect(types["m6i.large"].Offerings.Available()).To(BeEmpty())
		Expect(types["m6g.large"].Offerings.Available()).To(HaveLen(6))
	})

	DescribeTable("are refused for a class that would crash the provider",
		func(ctx context.Context, class awsv1.EC2NodeClass, message string) {
			Expect(catalog.BuiltIn().InstanceTypes(ctx, &class)).Error().To(MatchError(ContainSubstring(message)))
		},
		Entry("an alias with no version", awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMISelectorTerms: []awsv1.AMISelectorTerm{{Alias: "al2023"}}}}, "alias"),
		Entry("a bad reservation", awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{Kubelet: &awsv1.KubeletConfiguration{KubeReserved: map[string]string{"memory": "1GB"}}}}, "kubeReserved.memory"),
		Entry("a device with no volume", awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{BlockDeviceMappings: []*awsv1.BlockDeviceMapping{{RootVolume: true}}}}, "blockDeviceMappings[0]"),
		Entry("subnets elsewhere", awsv1.EC2NodeClass{Status: awsv1.EC2NodeClassStatus{Subnets: []awsv1.Subnet{{Zone: "eu-west-1a"}}}}, "catalog save"),
	)
})

var _ = Describe("The built-in catalogue", func() {
	It("agrees with EC2 on what decides a fit", func(ctx context.Context) {
		saved := typesOf(ctx, corpus.Catalog(GinkgoT()), nil)
		var wrong []string
		for name, it := range typesOf(ctx, catalog.BuiltIn(), nil) {
			if saved[name] == nil {
				continue
			}
			for _, resource := range []corev1.ResourceName{"cpu", "memory", "pods", awsv1.ResourceNVIDIAGPU, awsv1.ResourceAMDGPU, awsv1.ResourceAWSNeuronCore} {
				if resources.Cmp(it.Allocatable()[resource], saved[name].Allocatable()[resource]) != 0 {
					wrong = append(wrong, name+" "+string(resource))
				}
			}
			for _, label := range []string{corev1.LabelArchStable, awsv1.LabelInstanceCPUManufacturer, awsv1.LabelInstanceGPUName, awsv1.LabelInstanceHypervisor} {
				if it.Requirements.Get(label).Any() != saved[name].Requirements.Get(label).Any() {
					wrong = append(wrong, name+" "+label)
				}
			}
		}
		Expect(wrong).To(BeEmpty())
	})

	DescribeTable("leaves pods the attachments that nothing else may need",
		func(name string, limit int) {
			Expect(catalog.BuiltIn().AttachLimits()).To(HaveKeyWithValue(name, limit))
		},
		Entry("all but the root volume where the limit is dedicated", "m7i.large", 31),
		Entry("less two more interfaces where it is shared", "m5.large", 24),
		Entry("less fourteen on a large type", "m5.24xlarge", 12),
	)

	It("knows no limit that EC2 does not publish", func() {
		_, known := catalog.AttachLimit(ec2types.InstanceTypeInfo{})
		Expect(known).To(BeFalse())
	})
})

var _ = Describe("A saved catalogue", func() {
	var dir, reservation string
	var cloud *fakeaws.Cloud
	var config aws.Config
	BeforeEach(func(ctx context.Context) {
		dir = GinkgoT().TempDir()
		cloud, config = account(catalog.BuiltIn())
		cloud.SetOnDemandPrice("m6i.large", 0.5)
		reservation = lo.Must(cloud.Reserve("m6i.large", "us-east-1a", 4))
		Expect(catalog.Save(ctx, config, dir)).Error().NotTo(HaveOccurred())
	})
	write := func(name, text string) {
		Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)).To(Succeed())
	}

	It("holds the account's types, zones, prices and reservations", func() {
		c, err := catalog.Load(dir)
		Expect(err).NotTo(HaveOccurred())
		Expect(c.Zones).To(Equal(catalog.BuiltIn().Zones))
		Expect(c.TypeZones).To(Equal(catalog.BuiltIn().TypeZones))
		Expect(c.OnDemand).To(HaveKeyWithValue("m6i.large", 0.5))
		Expect(c.SpotEstimated).To(BeFalse())
		Expect(c.Reservations).To(Equal(map[string]int{reservation: 4}))
	})

	It("is not written when a call is refused", func(ctx context.Context) {
		cloud.FailNext("DescribeSpotPriceHistory", "UnauthorizedOperation", 1)
		Expect(catalog.Save(ctx, config, filepath.Join(dir, "new"))).Error().To(MatchError(ContainSubstring("DescribeSpotPriceHistory")))
		Expect(filepath.Join(dir, "new")).NotTo(BeAnExistingFile())
	})

	It("takes the newest Linux spot price, after a byte-order mark", func() {
		row := `{"AvailabilityZone":"us-east-1a","InstanceType":"m6i.large","ProductDescription":%q,"SpotPrice":%q,"Timestamp":"2024-01-0%dT00:00:00+00:00"}`
		write("describe-spot-price-history.json", "\ufeff"+fmt.Sprintf(`{"SpotPriceHistory":[`+row+","+row+","+row+","+row+"]}",
			"Linux/UNIX", "0.1", 1, "Linux/UNIX", "0.3", 3, "Linux/UNIX", "0.2", 2, "Windows", "0.4", 4))
		Expect(catalog.Load(dir)).To(HaveField("Spot", Equal(map[string]map[string]float64{"m6i.large": {"us-east-1a": 0.3}})))
	})

	It("falls back on published and estimated prices", func() {
		Expect(os.Remove(filepath.Join(dir, "describe-spot-price-history.json"))).To(Succeed())
		Expect(os.Remove(filepath.Join(dir, "on-demand-prices.json"))).To(Succeed())
		Expect(catalog.Load(dir)).To(And(HaveField("SpotEstimated", true), HaveField("OnDemand", HaveKeyWithValue("m6i.large", 0.096))))
	})

	DescribeTable("is refused with the name of the file",
		func(name, text, message string) {
			write(name, text)
			Expect(catalog.Load(dir)).Error().To(MatchError(And(ContainSubstring(name), ContainSubstring(message))))
		},
		Entry("when cut short", "describe-instance-types.json", `{"InstanceTypes":[`, "unexpected end"),
		Entry("when filtered", "describe-instance-types.json", `{"InstanceTypes":[{"InstanceType":"m5.large"}]}`, "--query"),
		Entry("when offerings are by region", "describe-instance-type-offerings.json", `{"InstanceTypeOfferings":[{"LocationType":"region"}]}`, "--location-type"),
		Entry("when a price is negative", "on-demand-prices.json", `{"OnDemandPrices":{"m5.large":-1}}`, "above zero"),
	)
})
