package fakeaws

import (
	"encoding/base64"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

const (
	templateNotFound = "InvalidLaunchTemplateName.NotFoundException"
	maxUserData      = 16 << 10
)

type launchTemplate struct {
	id, name string
	created  time.Time
	tags     map[string]string
	userData string
	data     *params
}

func (t *launchTemplate) describe() ec2types.LaunchTemplate {
	return ec2types.LaunchTemplate{
		LaunchTemplateId: &t.id, LaunchTemplateName: &t.name, CreateTime: &t.created, Tags: ec2Tags(t.tags),
		DefaultVersionNumber: new(int64(1)), LatestVersionNumber: new(int64(1)),
	}
}

func (t *launchTemplate) reservationID() string {
	return t.data.text("CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId")
}

func (t *launchTemplate) securityGroups() []string {
	groups := t.data.texts("SecurityGroupId")
	for _, networkInterface := range t.data.list("NetworkInterface") {
		groups = append(groups, networkInterface.texts("SecurityGroupId")...)
	}
	return lo.Uniq(groups)
}

func (t *launchTemplate) volumes() []Volume {
	return lo.Map(t.data.list("BlockDeviceMapping"), func(m *params, _ int) Volume {
		return Volume{Device: m.text("DeviceName"), GiB: m.number("Ebs.VolumeSize")}
	})
}

// template finds the launch template that p names, by name or by id.
func (c *Cloud) template(p *params) (*launchTemplate, error) {
	name, id := p.text("LaunchTemplateName"), p.text("LaunchTemplateId")
	if t, ok := lo.Find(c.templates, func(t *launchTemplate) bool { return t.name == name || t.id == id }); ok {
		return t, nil
	}
	if id != "" {
		return nil, refuse("InvalidLaunchTemplateId.NotFound", "%q does not exist", id)
	}
	return nil, refuse(templateNotFound, "%q does not exist", name)
}

func (c *Cloud) createLaunchTemplate(p *params) (*ec2.CreateLaunchTemplateOutput, error) {
	if t, err := c.template(p); err == nil {
		return nil, refuse("InvalidLaunchTemplateName.AlreadyExistsException", "%q exists", t.name)
	}
	userData, err := base64.StdEncoding.DecodeString(p.text("LaunchTemplateData.UserData"))
	if err != nil || len(userData) > maxUserData {
		return nil, refuse("InvalidUserData.Malformed", "user data must be base64 of at most %d bytes", maxUserData)
	}
	t := &launchTemplate{
		id: c.newID("lt"), name: p.text("LaunchTemplateName"), created: c.now(),
		tags: p.tagsFor("launch-template"), userData: string(userData), data: p.at("LaunchTemplateData"),
	}
	c.templates = append(c.templates, t)
	return &ec2.CreateLaunchTemplateOutput{LaunchTemplate: new(t.describe())}, nil
}

func (c *Cloud) deleteLaunchTemplate(p *params) (*ec2.DeleteLaunchTemplateOutput, error) {
	t, err := c.template(p)
	if err != nil {
		return nil, err
	}
	c.templates = slices.DeleteFunc(c.templates, func(other *launchTemplate) bool { return other == t })
	return &ec2.DeleteLaunchTemplateOutput{LaunchTemplate: new(t.describe())}, nil
}

func (c *Cloud) describeLaunchTemplates(p *params) (*ec2.DescribeLaunchTemplatesOutput, error) {
	templates, err := named(c.templates, p.texts("LaunchTemplateName"), templateNotFound, func(t *launchTemplate) string { return t.name })
	if err != nil {
		return nil, err
	}
	templates, next, err := describe(p, templates, 200, func(t *launchTemplate) facts {
		return facts{"launch-template-name": {t.name}}.withTags(t.tags)
	})
	return &ec2.DescribeLaunchTemplatesOutput{
		NextToken:       next,
		LaunchTemplates: lo.Map(templates, func(t *launchTemplate, _ int) ec2types.LaunchTemplate { return t.describe() }),
	}, err
}
