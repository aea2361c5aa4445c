package manifest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/samber/lo"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/workqueue"
)

// MaxBytes is the most that one [Reader] reads.
const MaxBytes = 256 << 20

var (
	extensions  = []string{".yaml", ".yml", ".json"}
	placeholder = regexp.MustCompile(`\$[{(]?[A-Za-z_]|\{\{|<<\w`)
	lineNumber  = regexp.MustCompile(`line (\d+): `)
)

// Reader reads YAML and JSON with the decoders that kubectl uses, on every core.
type Reader struct {
	// Stdin is read for the path "-".
	Stdin io.Reader

	bytesRead int64
	expanded  atomic.Int64
}

// document is the text between two separators.
type document struct {
	file string
	line int
	text []byte
}

// Read returns the objects in files and folders, in order. A folder is searched
// at every depth for YAML and JSON files, hidden ones aside.
func (r *Reader) Read(ctx context.Context, paths ...string) ([]Object, error) {
	var documents []document
	for _, path := range paths {
		files, err := filesIn(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			split, err := r.readFile(file)
			if err != nil {
				return nil, err
			}
			documents = append(documents, split...)
		}
	}
	objects, errs := make([][]Object, len(documents)), make([]error, len(documents))
	workqueue.ParallelizeUntil(ctx, runtime.GOMAXPROCS(0), len(documents), func(i int) {
		objects[i], errs[i] = r.parse(documents[i])
		documents[i].text = nil
	})
	if err := Join(append(errs, ctx.Err())); err != nil {
		return nil, err
	}
	return slices.Concat(objects...), nil
}

// Join is errors.Join for a list that may be too long to read.
func Join(errs []error) error {
	const shown = 10
	errs = lo.Compact(errs)
	if len(errs) > shown {
		errs = append(errs[:shown:shown], fmt.Errorf("and %d more", len(errs)-shown))
	}
	return errors.Join(errs...)
}

func filesIn(path string) ([]string, error) {
	if path == "-" {
		return []string{path}, nil
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	var files []string
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", path, err)
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			return lo.Ternary(entry.IsDir(), fs.SkipDir, nil)
		case !entry.IsDir() && slices.Contains(extensions, strings.ToLower(filepath.Ext(name))):
			files = append(files, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		err = &Error{Source: path, Problem: "the folder has no .yaml, .yml or .json file", Fix: "name the files themselves"}
	}
	return files, err
}

func (r *Reader) readFile(name string) ([]document, error) {
	if name == "-" && r.Stdin != nil {
		return r.split("standard input", r.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && r.bytesRead+info.Size() > MaxBytes {
		return nil, tooLarge(name)
	}
	return r.split(name, file)
}

func tooLarge(name string) error {
	return &Error{Source: name, Problem: fmt.Sprintf("the input is larger than %d MiB", MaxBytes>>20), Fix: "plan one part at a time, or read the cluster with --cluster"}
}

func (r *Reader) split(name string, stream io.Reader) ([]document, error) {
	limited := &io.LimitedReader{R: stream, N: MaxBytes - r.bytesRead + 1}
	splitter := yaml.NewYAMLReader(bufio.NewReader(transform.NewReader(limited, unicode.BOMOverride(unicode.UTF8.NewDecoder()))))
	var documents []document
	for line := 1; ; {
		text, err := splitter.Read()
		switch r.bytesRead = MaxBytes + 1 - limited.N; {
		case r.bytesRead > MaxBytes:
			return nil, tooLarge(name)
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, &Error{Source: name, Problem: err.Error()}
		}
		documents = append(documents, document{file: name, line: line, text: text}.items()...)
		line += bytes.Count(text, []byte("\n")) + 1
	}
}

func (r *Reader) parse(d document) ([]Object, error) {
	source := fmt.Sprintf("%s:%d", d.file, d.line)
	if err := r.limitAliases(d.text); err != nil {
		return nil, &Error{Source: source, Problem: err.Error(), Fix: "write the repeated parts out, or use fewer aliases"}
	}
	// The splitter would miss this separator, and the decoder would stop at it.
	if bytes.Contains(d.text, []byte("\r---")) {
		return nil, &Error{Source: source, Problem: "lines end in a bare carriage return", Fix: "save the file with LF or CRLF line endings"}
	}
	// YAML keeps the last of two equal keys, which would drop a whole object.
	if bytes.Count(d.text, []byte("\nkind:"))+lo.Ternary(bytes.HasPrefix(d.text, []byte("kind:")), 1, 0) > 1 {
		return nil, &Error{Source: source, Field: "kind", Problem: "it is given twice in one document", Fix: "put a line with --- between objects"}
	}
	var objects []Object
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(d.text), 512); ; {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, d.syntaxError(err)
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		found, err := Objects(source, raw)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
}

// syntaxError turns a position in the document into a line of the file.
func (d document) syntaxError(err error) error {
	at := func(lines int) string { return fmt.Sprintf("%s:%d", d.file, d.line+lines) }
	linesBefore := func(offset int) int { return bytes.Count(d.text[:min(offset, len(d.text))], []byte("\n")) }
	if syntax, ok := errors.AsType[yaml.JSONSyntaxError](err); ok && !bytes.HasPrefix(bytes.TrimSpace(d.text), []byte("{{")) {
		return &Error{Source: at(linesBefore(int(syntax.Offset))), Problem: syntax.Err.Error(), Fix: "correct the JSON"}
	}
	if action := templateAction.FindIndex(d.text); action != nil {
		return &Error{Source: at(linesBefore(action[1])), Problem: "this is an unrendered template", Fix: `render it first, as in "helm template CHART | cluster-orch plan -f -"`}
	}
	problem, lines := strings.TrimPrefix(err.Error(), "error converting YAML to JSON: yaml: "), 0
	if match := lineNumber.FindStringSubmatch(problem); match != nil {
		lines, _ = strconv.Atoi(match[1])
		problem, lines = strings.Replace(problem, match[0], "", 1), lines-1
	}
	return &Error{Source: at(lines), Problem: problem, Fix: "correct the YAML near this line, indenting with spaces"}
}

// templateAction matches "{{" where a key or an unquoted value should start.
var templateAction = regexp.MustCompile(`(?m)(^[ \t-]*|^[^#"'\n]*: +)\{[{%]`)
