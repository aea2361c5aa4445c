package history

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
)

// FormatVersion is that of the files that this code writes, and the newest that it opens.
const FormatVersion = 1

var (
	metaBucket, gapsBucket, decisionsBucket = []byte("meta"), []byte("gaps"), []byte("decisions")
	// Besides these, the meta bucket has, under each tier's name, the time up to which it is rolled up.
	versionKey, lastKey = []byte("version"), []byte("last")
)

// Store is an open history. It is safe for concurrent use.
type Store struct {
	db        *bolt.DB
	retention time.Duration
}

// Open opens or creates a history that keeps its days and decisions for a time, of a day or more.
func Open(path string, retention time.Duration) (*Store, error) {
	if retention < day {
		return nil, fmt.Errorf("a retention of %s is too short; keep at least 24h", retention)
	}
	// Mapping the file anew would wait for a backup under way, so there is room from the start.
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: 10 * time.Second, InitialMmapSize: 8 << 30, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("opening %s, which only one collector may use: %w", path, err)
	}
	var version []byte
	_ = db.View(func(tx *bolt.Tx) error { // it fails only if the function does
		if meta := tx.Bucket(metaBucket); meta != nil {
			version = bytes.Clone(meta.Get(versionKey))
		}
		return nil
	})
	// An existing file is not written to, so that it can be read on a full disk.
	if version == nil {
		err = db.Update(create)
	} else if n, bad := strconv.Atoi(string(version)); bad != nil || n > FormatVersion {
		err = fmt.Errorf("it has format version %q, and this program knows only %d; run a newer one", version, FormatVersion)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return &Store{db, retention}, nil
}

func create(tx *bolt.Tx) error {
	for _, name := range [][]byte{metaBucket, gapsBucket, decisionsBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	for _, t := range tiers {
		parent, err := tx.CreateBucket([]byte(t.name))
		for _, d := range append([]Dimension{totalsName}, Dimensions...) {
			if err == nil {
				_, err = parent.CreateBucket([]byte(d))
			}
		}
		if err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(versionKey, []byte(strconv.Itoa(FormatVersion)))
}

// Close waits for the calls under way.
func (s *Store) Close() error { return s.db.Close() }

// Last returns the end of the newest sample, or the zero time, and the size of the file.
func (s *Store) Last() (last time.Time, size int64) {
	_ = s.db.View(func(tx *bolt.Tx) error { // a closed store has neither
		last, size = timeOf(tx.Bucket(metaBucket).Get(lastKey)), tx.Size()
		return nil
	})
	return last, size
}

// Backup writes a consistent copy of the file, while samples go on being added.
func (s *Store) Backup(w io.Writer) error {
	return s.db.View(func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}

// Append adds a sample, which must not begin before the last one ended.
func (s *Store) Append(p *Period) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		meta := tx.Bucket(metaBucket)
		last := timeOf(meta.Get(lastKey))
		if p.From.Before(last) {
			return fmt.Errorf("a sample from %s overlaps the last, which ends at %s", p.From, last)
		}
		var gap error
		if !last.IsZero() && p.From.Sub(last) >= time.Second {
			gap = tx.Bucket(gapsBucket).Put(keyOf(p.From), keyOf(last))
		}
		if err := errors.Join(gap, tiers[0].put(tx, p), meta.Put(lastKey, keyOf(p.To)), rollUp(tx, p.To)); err != nil {
			return err
		}
		if p.To.Truncate(time.Hour).Equal(last.Truncate(time.Hour)) {
			return nil
		}
		return s.prune(tx, p.To)
	})
}

// rollUp adds up the hours and days that have ended.
func rollUp(tx *bolt.Tx, now time.Time) error {
	meta := tx.Bucket(metaBucket)
	for i, t := range tiers[1:] {
		finer, done, end := tiers[i], timeOf(meta.Get([]byte(t.name))), now.Truncate(t.step)
		for done.Before(end) {
			key, _ := finer.bucket(tx, totalsName).Cursor().Seek(keyOf(done))
			if key == nil || !timeOf(key).Before(end) {
				break
			}
			start := timeOf(key).Truncate(t.step)
			p := NewPeriod(Span{start, start.Add(t.step)}, Dimensions...)
			if err := errors.Join(finer.addTo(tx, p.Span, p), t.put(tx, p)); err != nil {
				return err
			}
			done = p.To
		}
		if err := meta.Put([]byte(t.name), keyOf(end)); err != nil {
			return err
		}
	}
	return nil
}

// horizon is the time from which a tier is whole. It begins where a period of the next tier does.
func (s *Store) horizon(i int, now time.Time) time.Time {
	if i == len(tiers)-1 {
		return now.Add(-s.retention).Truncate(day)
	}
	return now.Add(-min(tiers[i].life, s.retention)).Truncate(tiers[i+1].step)
}

func (s *Store) prune(tx *bolt.Tx, now time.Time) error {
	oldest := s.horizon(len(tiers)-1, now)
	err := errors.Join(deleteBefore(tx.Bucket(gapsBucket), oldest), deleteBefore(tx.Bucket(decisionsBucket), oldest), trimDecisions(tx))
	for i, t := range tiers {
		for _, d := range append([]Dimension{totalsName}, Dimensions...) {
			err = errors.Join(err, deleteBefore(t.bucket(tx, string(d)), s.horizon(i, now)))
		}
	}
	return err
}

func deleteBefore(b *bolt.Bucket, t time.Time) error {
	var old [][]byte
	c := b.Cursor()
	for key, _ := c.First(); key != nil && timeOf(key).Before(t); key, _ = c.Next() {
		old = append(old, bytes.Clone(key))
	}
	for _, key := range old {
		if err := b.Delete(key); err != nil {
			return err
		}
	}
	return nil
}
