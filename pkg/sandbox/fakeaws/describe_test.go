package fakeaws_test

import (
	"encoding/json"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/sandboxtest"
)

var _ = DescribeTable("Instance types survive the wire, page by page", func(ctx SpecContext, load func() *catalog.Catalog) {
	c := load()
	a := newAccount(ctx, c)
	var got []ec2types.InstanceTypeInfo
	for pages := ec2.NewDescribeInstanceTypesPaginator(a.ec2, nil); pages.HasMorePages(); {
		got = append(got, lo.Must(pages.NextPage(ctx)).InstanceTypes...)
	}
	Expect(a.Calls()["DescribeInstanceTypes"]).To(BeNumerically(">", 1))
	Expect(got).To(HaveLen(len(c.Types)))
	unexported := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".noSmithyDocumentSerde" }, cmp.Ignore())
	for i := range got {
		Expect(got[i]).To(BeComparableTo(c.Types[i], unexported, cmpopts.EquateEmpty()))
	}
}, Entry("from the built-in catalogue", catalog.BuiltIn), Entry("from saved replies", sandboxtest.Catalog))

var _ = Describe("Describing", func() {
	var a *account
	BeforeEach(func(ctx SpecContext) { a = newAccount(ctx, catalog.BuiltIn()) })
	filter := func(name string, values ...string) ec2types.Filter {
		return ec2types.Filter{Name: &name, Values: values}
	}

	It("gives the provider its on-demand prices, metal included", func(ctx SpecContext) {
		a.SetOnDemandPrice("m5.large", 1.5)
		a.SetOnDemandPrice("m5.metal", 2.5)
		provider := pricing.NewDefaultProvider(pricing.NewAPI(a.config), a.ec2, a.config.Region, false)
		Expect(provider.UpdateOnDemandPricing(ctx)).To(Succeed())
		Expect(lo.Must(provider.OnDemandPrice("m5.large"))).To(Equal(1.5))
		Expect(lo.Must(provider.OnDemandPrice("m5.metal"))).To(Equal(2.5))
	})

	It("lists spot prices from the one in force at StartTime, newest first", func(ctx SpecContext) {
		for _, price := range []float64{1, 2, 3} {
			a.SetSpotPrice("m5.large", zone, price)
			a.clock.Step(time.Minute)
		}
		since := func(ago time.Duration) []string {
			out := lo.Must(a.ec2.DescribeSpotPriceHistory(ctx, &ec2.DescribeSpotPriceHistoryInput{
				StartTime: new(a.clock.Now().Add(-ago)), InstanceTypes: []ec2types.InstanceType{"m5.large"}, AvailabilityZone: new(zone),
			}))
			return lo.Map(out.SpotPriceHistory, func(p ec2types.SpotPrice, _ int) string { return *p.SpotPrice })
		}
		Expect(since(0)).To(Equal([]string{"3"}))
		Expect(since(90 * time.Second)).To(Equal([]string{"3", "2"}))
	})

	It("needs every filter of instances to match, also two of one name", func(ctx SpecContext) {
		id := a.launch(ctx, fleet("spot", 2, "m5.large")).Instances[0].InstanceIds[1]
		Expect(a.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: []ec2types.Tag{{Key: new("b")}}})).Error().NotTo(HaveOccurred())
		out := lo.Must(a.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{
			filter("tag-key", "b"), filter("tag-key", "a"), filter("tag:a", "other", "x*"), filter("instance-state-name", "pending"),
		}}))
		Expect(out.Reservations).To(HaveLen(1))
		instance := out.Reservations[0].Instances[0]
		Expect(*instance.InstanceId).To(Equal(id))
		Expect(*instance.Tags[0].Value).To(Equal("x/<y>"))
		Expect(*instance.SecurityGroups[0].GroupId).To(Equal("sg-1"))
		Expect(instance.SpotInstanceRequestId).NotTo(BeNil())
	})

	It("counts a subnet's free addresses", func(ctx SpecContext) {
		a.SetFreeAddresses("", 10)
		a.launch(ctx, fleet("spot", 3, "m5.large"))
		out := lo.Must(a.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{filter("availability-zone", zone)}}))
		Expect(out.Subnets).To(ConsistOf(HaveField("AvailableIpAddressCount", HaveValue(BeEquivalentTo(7)))))
	})

	It("fails for what it does not have", func(ctx SpecContext) {
		Expect(a.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{"i-0"}})).Error().To(haveCode("InvalidInstanceID.NotFound"))
		Expect(a.ec2.DescribeLaunchTemplates(ctx, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateNames: []string{"none"}})).
			Error().To(haveCode("InvalidLaunchTemplateName.NotFoundException"))
		Expect(a.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{filter("colour", "red")}})).
			Error().To(haveCode("InvalidParameterValue"))
		Expect(a.ec2.DescribeVolumes(ctx, nil)).Error().To(haveCode("InvalidAction"))
		Expect(ssm.NewFromConfig(a.config).GetParameter(ctx, &ssm.GetParameterInput{Name: new("/mine")})).Error().To(haveCode("ParameterNotFound"))
		Expect(eks.NewFromConfig(a.config).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: new("other")})).Error().To(haveCode("ResourceNotFoundException"))
	})

	It("keeps instance profiles", func(ctx SpecContext) {
		client, name := iam.NewFromConfig(a.config), new("nodes")
		Expect(client.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: name})).Error().To(haveCode("NoSuchEntity"))
		lo.Must(client.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: name, Path: new("/a/b/")}))
		lo.Must(client.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: name, RoleName: new("role")}))
		Expect(client.ListInstanceProfiles(ctx, &iam.ListInstanceProfilesInput{PathPrefix: new("/a/")})).To(
			HaveField("InstanceProfiles", ConsistOf(HaveField("Roles", HaveLen(1)))))
		Expect(client.ListInstanceProfiles(ctx, &iam.ListInstanceProfilesInput{PathPrefix: new("/b/")})).To(HaveField("InstanceProfiles", BeEmpty()))
	})

	It("has a bill in the public format", func(ctx SpecContext) {
		a.SetOnDemandPrice("m5.large", 60)
		id := a.launch(ctx, fleet("on-demand", 1, "m5.large")).Instances[0].InstanceIds[0]
		Expect(json.Marshal(a.Bill())).To(MatchJSON(`{"hourlyCost": 60, "totalCost": 1, "instances": [{
			"id": "` + id + `", "instanceType": "m5.large", "zone": "us-east-1a", "capacityType": "on-demand",
			"state": "pending", "launchedAt": "2030-01-01T00:00:00Z", "terminatedAt": null}]}`))
	})
})
