// Package terraform gives Go the IAM policies that the module in this folder attaches to the controller role.
package terraform

import (
	"embed"
	"encoding/json"

	"github.com/samber/lo"
)

//go:embed policies
var files embed.FS

// Policies names them all. Every install has the first.
var Policies = []string{"controller", "queue", "commitments", "assume"}

// Statement is one that allows. Its texts keep their ${placeholders}.
type Statement struct {
	Sid              string
	Action, Resource []string
	// Condition is by operator and key.
	Condition map[string]map[string]json.RawMessage
}

// Statements returns those of one of the [Policies].
func Statements(policy string) []Statement {
	var document struct{ Statement []Statement }
	lo.Must0(json.Unmarshal(lo.Must(files.ReadFile("policies/"+policy+".json")), &document))
	return document.Statement
}

// Actions lists what the policies allow between them.
func Actions() []string {
	all := lo.FlatMap(Policies, func(policy string, _ int) []Statement { return Statements(policy) })
	return lo.Uniq(lo.FlatMap(all, func(s Statement, _ int) []string { return s.Action }))
}
