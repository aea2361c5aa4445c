package manifest

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxExpansion is the most that YAML aliases may add to one Reader's input.
const maxExpansion = 32 << 20

// limitAliases measures a document's aliases without expanding them. The YAML
// library limits only the number of nodes, not the size of the text in them.
func (r *Reader) limitAliases(text []byte) error {
	if !hasAliases(text) {
		return nil
	}
	var root yaml.Node
	if yaml.Unmarshal(text, &root) != nil {
		return nil // decoding reports syntax errors
	}
	if r.expanded.Add(expandedSize(&root, map[*yaml.Node]int64{})-int64(len(text))) > maxExpansion {
		return fmt.Errorf("YAML aliases add more than %d MiB to the input", maxExpansion>>20)
	}
	return nil
}

// hasAliases is never wrong when it says no.
func hasAliases(text []byte) bool {
	anchors := namesAfter('&', text)
	return len(anchors) > 0 && len(anchors.Intersection(namesAfter('*', text))) > 0
}

func namesAfter(mark byte, text []byte) sets.Set[string] {
	names := sets.New[string]()
	for {
		_, after, found := bytes.Cut(text, []byte{mark})
		if !found {
			return names
		}
		text = bytes.TrimLeft(after, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")
		if name := after[:len(after)-len(text)]; len(name) > 0 {
			names.Insert(string(name))
		}
	}
}

// expandedSize is about the length of a node as JSON. It stops growing past any limit that applies.
func expandedSize(node *yaml.Node, anchored map[*yaml.Node]int64) int64 {
	if node.Alias != nil {
		return anchored[node.Alias]
	}
	size := int64(len(node.Value)) + 2
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchored), 4*MaxBytes)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}
