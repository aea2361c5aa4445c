package fakeaws

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// iamAction serves instance profiles. Every role exists.
func (c *Cloud) iamAction(action string, p *params) (any, error) {
	name := p.text("InstanceProfileName")
	switch action {
	case "GetRole", "GetOpenIDConnectProvider", "SimulatePrincipalPolicy":
		return c.identityAction(action, p)
	case "ListInstanceProfiles":
		return c.listProfiles(p)
	case "CreateInstanceProfile":
		return c.createProfile(name, p)
	case "GetInstanceProfile", "AddRoleToInstanceProfile", "RemoveRoleFromInstanceProfile", "DeleteInstanceProfile":
	default:
		return nil, refuse("InvalidAction", "the sandbox has no IAM action %q", action)
	}
	profile, ok := c.profiles[name]
	if !ok {
		return nil, refuse("NoSuchEntity", "instance profile %q does not exist", name)
	}
	switch action {
	case "GetInstanceProfile":
		return iam.GetInstanceProfileOutput{InstanceProfile: new(*profile)}, nil
	case "AddRoleToInstanceProfile":
		profile.Roles = []iamtypes.Role{{RoleName: new(p.text("RoleName"))}}
	case "RemoveRoleFromInstanceProfile":
		profile.Roles = nil
	case "DeleteInstanceProfile":
		delete(c.profiles, name)
	}
	return struct{}{}, nil
}

func (c *Cloud) createProfile(name string, p *params) (*iam.CreateInstanceProfileOutput, error) {
	if _, ok := c.profiles[name]; ok {
		return nil, refuse("EntityAlreadyExists", "instance profile %q exists", name)
	}
	path := cmp.Or(p.text("Path"), "/")
	profile := iamtypes.InstanceProfile{
		InstanceProfileName: &name, InstanceProfileId: new(c.newID("profile")), Path: &path,
		Arn: new("arn:aws:iam::" + account + ":instance-profile" + path + name), CreateDate: new(c.now()),
	}
	for _, tag := range ec2Tags(p.tags("Tags.member")) {
		profile.Tags = append(profile.Tags, iamtypes.Tag{Key: tag.Key, Value: tag.Value})
	}
	c.profiles[name] = new(profile)
	return &iam.CreateInstanceProfileOutput{InstanceProfile: &profile}, nil
}

func (c *Cloud) listProfiles(p *params) (*iam.ListInstanceProfilesOutput, error) {
	var profiles []iamtypes.InstanceProfile
	for _, name := range slices.Sorted(maps.Keys(c.profiles)) {
		if profile := c.profiles[name]; strings.HasPrefix(*profile.Path, p.text("PathPrefix")) {
			profiles = append(profiles, *profile)
		}
	}
	profiles, next, err := page(profiles, p.text("Marker"), p.number("MaxItems"), 100)
	return &iam.ListInstanceProfilesOutput{InstanceProfiles: profiles, Marker: next, IsTruncated: next != nil}, err
}
