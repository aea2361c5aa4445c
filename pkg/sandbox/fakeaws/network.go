package fakeaws

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
)

const (
	vpcID           = "vpc-00000000000000001"
	securityGroupID = "sg-00000000000000001"
	// subnetSize is a /16 less the five addresses that AWS keeps.
	subnetSize = 1<<16 - 5
)

type subnet struct {
	id           string
	zone         catalog.Zone
	index        int
	free, issued int
}

func (s *subnet) takeAddress() string {
	host := 4 + s.issued%subnetSize
	s.free--
	s.issued++
	return fmt.Sprintf("10.%d.%d.%d", s.index, host/256, host%256)
}

// SetFreeAddresses says how many addresses are left in a zone's subnet, or in
// every subnet if zone is empty. Each instance takes one.
func (c *Cloud) SetFreeAddresses(zone string, free int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.subnets {
		if zone == "" || s.zone.Name == zone {
			s.free = free
		}
	}
}

func (c *Cloud) describeSubnets(p *params) (*ec2.DescribeSubnetsOutput, error) {
	subnets, err := named(c.subnets, p.texts("SubnetId"), "InvalidSubnetID.NotFound", func(s *subnet) string { return s.id })
	if err != nil {
		return nil, err
	}
	subnets, next, err := describe(p, subnets, 1000, func(s *subnet) facts {
		return facts{"subnet-id": {s.id}, "vpc-id": {vpcID}, "availability-zone": {s.zone.Name}}.withTags(c.discoveryTags())
	})
	return &ec2.DescribeSubnetsOutput{
		NextToken: next,
		Subnets: lo.Map(subnets, func(s *subnet, _ int) ec2types.Subnet {
			return ec2types.Subnet{
				SubnetId: &s.id, VpcId: new(vpcID), State: ec2types.SubnetStateAvailable,
				AvailabilityZone: &s.zone.Name, AvailabilityZoneId: &s.zone.ID,
				CidrBlock:               new(fmt.Sprintf("10.%d.0.0/16", s.index)),
				AvailableIpAddressCount: new(int32(s.free)),
				Tags:                    ec2Tags(c.discoveryTags()),
			}
		}),
	}, err
}

func (c *Cloud) describeSecurityGroups(p *params) (*ec2.DescribeSecurityGroupsOutput, error) {
	all := []ec2types.SecurityGroup{{
		GroupId: new(securityGroupID), GroupName: &c.opts.Cluster.Name, VpcId: new(vpcID), Tags: ec2Tags(c.discoveryTags()),
	}}
	groups, next, err := describe(p, all, 1000, func(g ec2types.SecurityGroup) facts {
		return facts{"group-id": {*g.GroupId}, "group-name": {*g.GroupName}, "vpc-id": {vpcID}}.withTags(c.discoveryTags())
	})
	return &ec2.DescribeSecurityGroupsOutput{SecurityGroups: groups, NextToken: next}, err
}

type clusterReply struct {
	Cluster struct {
		Name     string `json:"name"`
		Endpoint string `json:"endpoint"`
		Version  string `json:"version"`
		Identity struct {
			OIDC struct {
				Issuer string `json:"issuer"`
			} `json:"oidc"`
		} `json:"identity"`
		Network struct {
			ServiceCIDR string `json:"serviceIpv4Cidr"`
		} `json:"kubernetesNetworkConfig"`
	} `json:"cluster"`
}

func (c *Cloud) describeCluster(path string) (clusterReply, error) {
	var reply clusterReply
	cluster := c.opts.Cluster
	if path != "/clusters/"+cluster.Name {
		return reply, refuse("ResourceNotFoundException", "nothing at %s; the cluster is named %q", path, cluster.Name)
	}
	reply.Cluster.Name, reply.Cluster.Endpoint, reply.Cluster.Version = cluster.Name, cluster.Endpoint, cluster.Version
	reply.Cluster.Network.ServiceCIDR = cluster.ServiceCIDR
	reply.Cluster.Identity.OIDC.Issuer = "https://" + Issuer
	return reply, nil
}
