package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
)

// A tier is a bucket that holds one bucket for the totals and one for each dimension, so
// that a query decodes only what it asks for. Their keys are the times at which periods begin.
type tier struct {
	name string
	// step is zero for the samples, which are as long as they come. life is zero for the retention limit.
	step, life time.Duration
}

const day = 24 * time.Hour

var tiers = [...]tier{{"samples", 0, 3 * time.Hour}, {"hours", time.Hour, 8 * day}, {"days", day, 0}}

const totalsName = "totals"

// A record has two uint32s, the numbers in a row and the bytes of the names. Then come the names, sorted and
// each ended by a zero byte, and then the rows, as float64s. All is little-endian. It is read in place.
type record struct {
	width       int
	names, rows []byte
}

func encode(names []string, width int, fields func(name string) []*float64) []byte {
	text := strings.Join(append(names, ""), "\x00")
	out := binary.LittleEndian.AppendUint32(make([]byte, 0, 8+len(text)+8*width*len(names)), uint32(width))
	out = append(binary.LittleEndian.AppendUint32(out, uint32(len(text))), text...)
	for _, name := range names {
		for _, field := range fields(name) {
			out = binary.LittleEndian.AppendUint64(out, math.Float64bits(*field))
		}
	}
	return out
}

func decode(value []byte) (r record, ok bool) {
	if len(value) < 8 || int(binary.LittleEndian.Uint32(value[4:])) > len(value)-8 {
		return r, false
	}
	end := 8 + binary.LittleEndian.Uint32(value[4:])
	r = record{int(binary.LittleEndian.Uint32(value)), value[8:end], value[end:]}
	return r, len(r.rows) == 8*r.width*bytes.Count(r.names, []byte{0})
}

// addRow leaves out the numbers that a later version has added.
func (r record) addRow(row int, fields []*float64) {
	for i, field := range fields[:min(r.width, len(fields))] {
		*field += math.Float64frombits(binary.LittleEndian.Uint64(r.rows[8*(row*r.width+i):]))
	}
}

func keyOf(t time.Time) []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(max(0, t.UnixMicro())))
}

// timeOf is the zero time for an absent key.
func timeOf(key []byte) time.Time {
	if len(key) < 8 {
		return time.Time{}
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64(key))).UTC()
}

func (t tier) bucket(tx *bolt.Tx, name string) *bolt.Bucket {
	return tx.Bucket([]byte(t.name)).Bucket([]byte(name))
}

func (t tier) put(tx *bolt.Tx, p *Period) error {
	err := t.bucket(tx, totalsName).Put(keyOf(p.From), encode([]string{""}, len(p.fields()), func(string) []*float64 { return p.fields() }))
	for d, lines := range p.Lines {
		if t.step > 0 {
			lines.fold(mostLines)
		}
		err = errors.Join(err, t.bucket(tx, string(d)).Put(keyOf(p.From), encode(slices.Sorted(maps.Keys(lines)), lineFields, func(name string) []*float64 { return new(lines[name].fields())[:] })))
	}
	return err
}

// each reads the records of one bucket that begin in a span.
func (t tier) each(tx *bolt.Tx, name string, span Span, use func(at time.Time, r record)) error {
	cursor, end := t.bucket(tx, name).Cursor(), keyOf(span.To)
	for key, value := cursor.Seek(keyOf(span.From)); key != nil && bytes.Compare(key, end) < 0; key, value = cursor.Next() {
		r, ok := decode(value)
		if !ok || name == totalsName && len(r.rows) == 0 {
			return fmt.Errorf("the %s of %s at %s are damaged; restore a backup", t.name, name, timeOf(key).Format(time.RFC3339))
		}
		use(timeOf(key), r)
	}
	return nil
}

func (r record) totals() (t Totals) {
	r.addRow(0, t.fields())
	return t
}

// addTo adds the records that begin in a span to a period.
func (t tier) addTo(tx *bolt.Tx, span Span, p *Period) error {
	err := t.each(tx, totalsName, span, func(_ time.Time, r record) { p.Totals.Add(r.totals()) })
	for d, lines := range p.Lines {
		err = errors.Join(err, t.each(tx, string(d), span, func(_ time.Time, r record) {
			for row, names := 0, r.names; row*r.width*8 < len(r.rows); row++ {
				name, rest, _ := bytes.Cut(names, []byte{0})
				l := lines[string(name)]
				if names = rest; l == nil {
					l = &Line{}
					lines[string(name)] = l
				}
				fields := l.fields()
				r.addRow(row, fields[:])
			}
			if len(lines) > 4*mostLines {
				lines.fold(2 * mostLines)
			}
		}))
	}
	return err
}
