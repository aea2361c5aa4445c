package history

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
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

// columns is a record as it is stored. Values has Width numbers for each name.
type columns struct {
	Names  []string
	Width  int
	Values []float64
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
	records := map[string]*columns{totalsName: {Names: []string{""}, Width: len(p.Totals.fields())}}
	for _, field := range p.Totals.fields() {
		records[totalsName].Values = append(records[totalsName].Values, *field)
	}
	for d, lines := range p.Lines {
		if t.step > 0 {
			lines.fold(mostLines)
		}
		c := &columns{Width: lineFields}
		for name, l := range lines {
			c.Names = append(c.Names, name)
			for _, field := range l.fields() {
				c.Values = append(c.Values, *field)
			}
		}
		records[string(d)] = c
	}
	for name, c := range records {
		var encoded bytes.Buffer
		if err := gob.NewEncoder(&encoded).Encode(c); err != nil {
			return err
		}
		if err := t.bucket(tx, name).Put(keyOf(p.From), encoded.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// each decodes the records of one bucket that begin in a span.
func (t tier) each(tx *bolt.Tx, name string, span Span, use func(at time.Time, c *columns)) error {
	var c columns
	cursor, end := t.bucket(tx, name).Cursor(), keyOf(span.To)
	for key, value := cursor.Seek(keyOf(span.From)); key != nil && bytes.Compare(key, end) < 0; key, value = cursor.Next() {
		c = columns{Names: c.Names[:0], Values: c.Values[:0]}
		if err := gob.NewDecoder(bytes.NewReader(value)).Decode(&c); err != nil || len(c.Values) != len(c.Names)*c.Width {
			return fmt.Errorf("the %s of %s at %s are damaged; restore a backup", t.name, name, timeOf(key).Format(time.RFC3339))
		}
		use(timeOf(key), &c)
	}
	return nil
}

func (c *columns) totals() (t Totals) {
	for i, field := range t.fields()[:min(len(c.Values), len(t.fields()))] {
		*field = c.Values[i]
	}
	return t
}

// addTo adds the records that begin in a span to a period.
func (t tier) addTo(tx *bolt.Tx, span Span, p *Period) error {
	err := t.each(tx, totalsName, span, func(_ time.Time, c *columns) { p.Totals.Add(c.totals()) })
	for d, lines := range p.Lines {
		if err != nil {
			break
		}
		err = t.each(tx, string(d), span, func(_ time.Time, c *columns) {
			for row, name := range c.Names {
				var l Line
				fields := l.fields()
				for i, field := range fields[:min(c.Width, lineFields)] {
					*field = c.Values[row*c.Width+i]
				}
				lines.Add(name, l)
			}
			if len(lines) > 4*mostLines {
				lines.fold(2 * mostLines)
			}
		})
	}
	return err
}
