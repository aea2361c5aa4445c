package manifest

import (
	"bytes"
	"regexp"
)

// The text around the items of "kubectl get -o yaml".
var (
	listHead = []byte("apiVersion: v1\nitems:\n")
	listTail = regexp.MustCompile(`^kind: List\n(metadata:.*\n( .*\n)*)?\s*$`)
)

// items cuts a list that kubectl wrote into one document for each item, and returns
// any other document whole. Parsing YAML takes forty times its size in memory, so a
// dump of a large cluster cannot be parsed in one piece.
func (d document) items() []document {
	body, ok := bytes.CutPrefix(d.text, listHead)
	if !ok {
		return []document{d}
	}
	var items []document
	start, end, line := 0, 0, d.line+bytes.Count(listHead, []byte("\n"))
	for text := range bytes.Lines(body) {
		if bytes.HasPrefix(text, []byte("- ")) {
			items, start = append(items, document{file: d.file, line: line}), end
		} else if len(items) == 0 || text[0] != ' ' && text[0] != '\n' {
			break
		}
		end, line = end+len(text), line+1
		items[len(items)-1].text = body[start:end]
	}
	if !listTail.Match(body[end:]) || hasAliases(body) {
		return []document{d}
	}
	return items
}
