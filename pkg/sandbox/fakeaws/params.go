package fakeaws

import (
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/samber/lo"
)

// params is a query-protocol form as a tree: "Filter.1.Name" is three levels.
// A nil tree is empty.
type params struct {
	value    string
	children map[string]*params
}

func parseParams(form url.Values) *params {
	root := &params{}
	for key := range form {
		p := root
		for name := range strings.SplitSeq(key, ".") {
			if p.children == nil {
				p.children = map[string]*params{}
			}
			if p.children[name] == nil {
				p.children[name] = &params{}
			}
			p = p.children[name]
		}
		p.value = form.Get(key)
	}
	return root
}

func (p *params) at(key string) *params {
	for name := range strings.SplitSeq(key, ".") {
		if p == nil {
			return nil
		}
		p = p.children[name]
	}
	return p
}

func (p *params) text(key string) string {
	if child := p.at(key); child != nil {
		return child.value
	}
	return ""
}

// number is zero for a key that is absent.
func (p *params) number(key string) int {
	n, _ := strconv.Atoi(p.text(key))
	return n
}

func (p *params) list(key string) []*params {
	var items []*params
	for list := p.at(key); ; {
		item := list.at(strconv.Itoa(len(items) + 1))
		if item == nil {
			return items
		}
		items = append(items, item)
	}
}

func (p *params) texts(key string) []string {
	return lo.Map(p.list(key), func(item *params, _ int) string { return item.value })
}

func (p *params) tags(key string) map[string]string {
	return lo.SliceToMap(p.list(key), func(tag *params) (string, string) { return tag.text("Key"), tag.text("Value") })
}

// tagsFor returns the tags that the request specifies for one kind of resource.
func (p *params) tagsFor(resource string) map[string]string {
	tags := map[string]string{}
	for _, spec := range p.list("TagSpecification") {
		if spec.text("ResourceType") == resource {
			maps.Copy(tags, spec.tags("Tag"))
		}
	}
	return tags
}

func ec2Tags(tags map[string]string) []ec2types.Tag {
	return lo.Map(slices.Sorted(maps.Keys(tags)), func(key string, _ int) ec2types.Tag {
		return ec2types.Tag{Key: &key, Value: new(tags[key])}
	})
}

// facts are what filters can ask about a resource, by filter name.
type facts map[string][]string

func (f facts) withTags(tags map[string]string) facts {
	f["tag-key"] = lo.Keys(tags)
	for key, value := range tags {
		f["tag:"+key] = []string{value}
	}
	return f
}

// matches needs every filter to be met, each by any of its values.
func (f facts) matches(filters []*params) (bool, error) {
	for _, filter := range filters {
		name := filter.text("Name")
		have, known := f[name]
		if !known && !strings.HasPrefix(name, "tag:") {
			return false, refuse("InvalidParameterValue", "the sandbox has no filter %q here", name)
		}
		if !lo.SomeBy(filter.texts("Value"), func(pattern string) bool {
			return lo.SomeBy(have, func(value string) bool { return matchesPattern(pattern, value) })
		}) {
			return false, nil
		}
	}
	return true, nil
}

// A slash is an ordinary character in EC2's patterns.
func matchesPattern(pattern, value string) bool {
	ok, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(value, "/", "\x00"))
	return ok || pattern == value
}

// describe returns one page of the items that pass the request's filters. As on
// EC2, the page is cut before it is filtered, so an empty one may have a next.
func describe[T any](p *params, items []T, limit int, about func(T) facts) ([]T, *string, error) {
	items, next, err := page(items, p.text("NextToken"), p.number("MaxResults"), limit)
	if err != nil {
		return nil, nil, err
	}
	var found []T
	filters := p.list("Filter")
	for _, item := range items {
		ok, err := about(item).matches(filters)
		if err != nil {
			return nil, nil, err
		}
		if ok {
			found = append(found, item)
		}
	}
	return found, next, nil
}

func page[T any](items []T, token string, asked, limit int) ([]T, *string, error) {
	start := 0
	if token != "" {
		var err error
		if start, err = strconv.Atoi(token); err != nil || start < 0 {
			return nil, nil, refuse("InvalidPaginationToken", "%q is not a token of this call", token)
		}
	}
	if asked > 0 {
		limit = min(asked, limit)
	}
	items = items[min(start, len(items)):]
	if len(items) <= limit {
		return items, nil, nil
	}
	return items[:limit], new(strconv.Itoa(start + limit)), nil
}

// named narrows items to those that the request names; with no names it keeps all.
// One unknown name fails the whole call.
func named[T any](items []T, names []string, code string, nameOf func(T) string) ([]T, error) {
	if len(names) == 0 {
		return items, nil
	}
	byName := lo.KeyBy(items, nameOf)
	var found []T
	for _, name := range lo.Uniq(names) {
		item, ok := byName[name]
		if !ok {
			return nil, refuse(code, "%q does not exist", name)
		}
		found = append(found, item)
	}
	return found, nil
}
