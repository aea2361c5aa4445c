package history

import (
	"bytes"
	"hash/fnv"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
)

// MaxDecisions is how many are kept, whatever the retention. It bounds the time of a search.
const MaxDecisions = 200_000

// Decision is something that was done to the cluster, or happened to it.
type Decision struct {
	Time time.Time `json:"time"`
	Type string    `json:"type"`
	// Object is "<kind>/<name>".
	Object  string `json:"object"`
	Message string `json:"message"`
}

// AddDecisions keys each by its time and text, so that one that is seen again after a restart is kept once.
func (s *Store) AddDecisions(decisions []Decision) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		b := tx.Bucket(decisionsBucket)
		b.FillPercent = 0.95 // they come in order
		for _, d := range decisions {
			text, hash := []byte(d.Type+"\x00"+d.Object+"\x00"+d.Message), fnv.New64a()
			hash.Write(text)
			if err := b.Put(hash.Sum(keyOf(d.Time)), text); err != nil {
				return err
			}
		}
		return nil
	})
}

func trimDecisions(tx *bolt.Tx) error {
	b := tx.Bucket(decisionsBucket)
	c := b.Cursor()
	key, _ := c.Last()
	for n := 1; key != nil && n < MaxDecisions; n++ {
		key, _ = c.Prev()
	}
	return deleteBefore(b, timeOf(key))
}

// Search selects decisions.
type Search struct {
	Span
	// Type, if set, must be the decision's. Each word of Text must be in its type, object or message, in any case.
	Type, Text    string
	Oldest        bool
	Offset, Limit int
}

// Decisions returns a page of those that match, newest first unless the search says otherwise, and whether there are more.
func (s *Store) Decisions(q Search) (page []Decision, more bool, err error) {
	page = []Decision{}
	words, prefix := bytes.Fields([]byte(strings.ToLower(q.Text))), []byte(q.Type+"\x00")
	matches := func(text []byte) bool {
		if q.Type != "" && !bytes.HasPrefix(text, prefix) {
			return false
		}
		if len(words) > 0 {
			text = bytes.ToLower(text)
		}
		for _, word := range words {
			if !bytes.Contains(text, word) {
				return false
			}
		}
		return true
	}
	err = s.db.View(func(tx *bolt.Tx) error {
		c := tx.Bucket(decisionsBucket).Cursor()
		next := c.Next
		key, text := c.Seek(keyOf(q.From))
		if !q.Oldest {
			next = c.Prev
			if key, _ = c.Seek(keyOf(q.To)); key == nil {
				key, text = c.Last()
			} else {
				key, text = c.Prev()
			}
		}
		for skip := q.Offset; key != nil && !timeOf(key).Before(q.From) && timeOf(key).Before(q.To) && !more; key, text = next() {
			switch {
			case !matches(text):
			case skip > 0:
				skip--
			case len(page) == q.Limit:
				more = true
			default:
				parts := append(strings.SplitN(string(text), "\x00", 3), "", "")
				page = append(page, Decision{timeOf(key), parts[0], parts[1], parts[2]})
			}
		}
		return nil
	})
	return page, more, err
}
