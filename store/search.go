package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"

	bolt "go.etcd.io/bbolt"
)

// Search is a HistoryQuery that may run backwards, and whose work is bounded.
type Search struct {
	HistoryQuery
	// Newest starts at the newest end. After then leaves out that ID and the later ones.
	Newest bool
	// Until leaves out transitions after that time.
	Until time.Time
	// Mentions leaves out the transitions that hold that text in none of their fields.
	// It is a quick sieve, which may let others through.
	Mentions string
	// Examine is the most entries to look at. Zero means no limit.
	Examine int
}

// Search returns a page of transitions. Unless it has reached the end, next is
// the After of the following page, even if this one is short.
func (s *Store) Search(q Search) (page []Transition, next uint64, err error) {
	sieve := plainPart(cmp.Or(q.Mentions, q.Workflow))
	err = s.view(func(tx *bolt.Tx) error {
		h, err := openHistory(tx)
		if err != nil || !q.Newest && q.After >= h.last {
			return err
		}
		first, err := h.start(q.Since)
		if err != nil {
			return err
		}
		id, step, seek := max(first, q.After+1), int64(1), h.candidate
		if q.Newest {
			// Without an After, this wraps around to the largest ID.
			id, step, seek = min(h.last, q.After-1), -1, h.candidateBefore
		}
		var last uint64
		for examined := 0; ; examined, last, id = examined+1, id, id+uint64(step) {
			if id, err = seek(&q.HistoryQuery, id); err != nil || id < first || id > h.last {
				return err
			}
			if q.Examine > 0 && examined == q.Examine {
				next = last
				return nil
			}
			s.touch(tx, 1)
			key := historyKey(id)
			value := h.entries.Get(key)
			if body, err := unseal(key, value); err == nil && !bytes.Contains(body, sieve) {
				continue
			}
			t, err := decodeTransition(key, value)
			if err != nil {
				return err
			}
			if !q.admits(&t) {
				continue
			}
			if q.Limit > 0 && len(page) == q.Limit {
				next = page[len(page)-1].ID
				return nil
			}
			page = append(page, t)
		}
	})
	if err != nil {
		return nil, 0, err
	}
	return page, next, nil
}

func (q *Search) admits(t *Transition) bool {
	return matches(q.Workflow, t.Workflow) && matches(q.Key, t.Key) && matches(q.Node, t.Node) &&
		!t.Time.Before(q.Since) && (q.Until.IsZero() || !t.Time.After(q.Until))
}

// candidateBefore returns the last ID up to id that may match q, or zero.
func (h *history) candidateBefore(q *HistoryQuery, id uint64) (uint64, error) {
	var beyond []byte
	switch {
	case q.Workflow != "" && q.Key != "":
		beyond = machineTerm(q.Workflow, q.Key).key(id + 1)
	case q.Node != "":
		beyond = nodeTerm(q.Node).key(id + 1)
	default:
		return id, nil
	}
	c := h.index.Cursor()
	before := c.Prev
	if after, _ := c.Seek(beyond); after == nil {
		before = c.Last
	}
	key, value := before()
	if key == nil {
		return 0, nil
	}
	if _, err := unseal(key, value); err != nil {
		return 0, err
	}
	if bytes.Compare(key, beyond) >= 0 {
		return 0, damaged("the index is out of order at %x", key)
	}
	if !bytes.HasPrefix(key, beyond[:8]) {
		return 0, nil
	}
	return binary.BigEndian.Uint64(key[8:]), nil
}

// Retention returns the bounds of the history.
func (s *Store) Retention() (entries int, age time.Duration) {
	return s.options.MaxHistory, s.options.MaxAge
}
