package fakeaws

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

type parameterReply struct {
	Parameter struct{ Name, Type, Value string }
}

// getParameter answers every public image parameter with an image of its own,
// made when it is first asked for.
func (c *Cloud) getParameter(name string) (parameterReply, error) {
	var reply parameterReply
	imageName, public := strings.CutPrefix(name, "/aws/service/")
	imageName, isImage := strings.CutSuffix(imageName, "/image_id")
	if !public || !isImage {
		return reply, refuse("ParameterNotFound", "%q does not exist", name)
	}
	image, ok := lo.Find(c.images, func(i ec2types.Image) bool { return *i.Name == imageName })
	if !ok {
		image = ec2types.Image{
			ImageId: new(c.newID("ami")), Name: &imageName, OwnerId: new(account),
			State: ec2types.ImageStateAvailable, CreationDate: new("2026-01-01T00:00:00.000Z"),
			Architecture: lo.Ternary(strings.Contains(name, "arm64"), ec2types.ArchitectureValuesArm64, ec2types.ArchitectureValuesX8664),
		}
		c.images = append(c.images, image)
	}
	reply.Parameter.Name, reply.Parameter.Type, reply.Parameter.Value = name, "String", *image.ImageId
	return reply, nil
}

func (c *Cloud) describeImages(p *params) (*ec2.DescribeImagesOutput, error) {
	images, err := named(c.images, p.texts("ImageId"), "InvalidAMIID.NotFound", func(i ec2types.Image) string { return *i.ImageId })
	if err != nil {
		return nil, err
	}
	images, next, err := describe(p, images, 1000, func(i ec2types.Image) facts {
		return facts{"image-id": {*i.ImageId}, "name": {*i.Name}, "state": {string(i.State)}}.withTags(nil)
	})
	return &ec2.DescribeImagesOutput{Images: images, NextToken: next}, err
}
