package main

import (
	"testing"

	"github.com/onsi/gomega"
)

func TestPagesAreCurrent(t *testing.T) {
	for name := range pages {
		gomega.NewWithT(t).Expect(read("docs", name)).To(gomega.Equal(page(name)), "docs/%s is stale; run `make generate`", name)
	}
}
