package rightsize_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestRightsize(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Rightsize")
}
