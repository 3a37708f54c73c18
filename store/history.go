package store

import (
	"bytes"
	"encoding/binary"
	"time"

	bolt "go.etcd.io/bbolt"
)

// pruneStep is the most that one append drops. It is above one so that a
// backlog shrinks, and small so that no commit is slow.
const pruneStep = 8

// history is the log within one transaction. Entries leave only from the old
// end and the newest always stays, so IDs run from first to last without a gap
// and are never reused.
type history struct {
	entries, index *bolt.Bucket
	first, last    uint64
	watermark      int64
}

func openHistory(tx *bolt.Tx) (h history, err error) {
	h = history{entries: tx.Bucket([]byte(historyBucket)), index: tx.Bucket([]byte(indexBucket)), first: 1}
	// Entries are only appended, so room left in a page would never be used.
	h.entries.FillPercent, h.index.FillPercent = 1, 0.9
	c := h.entries.Cursor()
	key, value := c.First()
	if key == nil {
		return h, nil
	}
	if _, _, err := splitTransition(key, value); err != nil {
		return h, err
	}
	h.first = binary.BigEndian.Uint64(key)
	key, value = c.Last()
	if h.watermark, _, err = splitTransition(key, value); err != nil {
		return h, err
	}
	h.last = binary.BigEndian.Uint64(key)
	return h, nil
}

func (h *history) count() int64 { return int64(h.last + 1 - h.first) }

func (h *history) get(id uint64) (Transition, error) {
	key := historyKey(id)
	return decodeTransition(key, h.entries.Get(key))
}

func (h *history) append(t *Transition, entry []byte) error {
	h.last++
	h.watermark = max(h.watermark, t.Time.UnixMilli())
	for _, key := range indexKeys(t, h.last) {
		if err := h.index.Put(key, seal(key, nil)); err != nil {
			return err
		}
	}
	key := historyKey(h.last)
	body := binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(entry)), uint64(h.watermark))
	return h.entries.Put(key, seal(key, append(body, entry...)))
}

func (h *history) prune(keep int, cutoff time.Time) error {
	for n := 0; n < pruneStep && h.first < h.last; n++ {
		t, err := h.get(h.first)
		if err != nil {
			return err
		}
		if h.count() <= int64(keep) && !t.Time.Before(cutoff) {
			return nil
		}
		for _, key := range indexKeys(&t, t.ID) {
			if err := h.index.Delete(key); err != nil {
				return err
			}
		}
		if err := h.entries.Delete(historyKey(t.ID)); err != nil {
			return err
		}
		h.first++
	}
	return nil
}

// start returns an ID before which no entry is as late as since.
func (h *history) start(since time.Time) (uint64, error) {
	low, high := h.first, h.last+1
	for !since.IsZero() && low < high {
		middle := low + (high-low)/2
		key := historyKey(middle)
		watermark, _, err := splitTransition(key, h.entries.Get(key))
		if err != nil {
			return 0, err
		}
		if watermark < since.UnixMilli() {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, nil
}

// candidate returns the first ID from id on that may match q, or one past last.
func (h *history) candidate(q *HistoryQuery, id uint64) (uint64, error) {
	var want []byte
	switch {
	case q.Workflow != "" && q.Key != "":
		want = machineTerm(q.Workflow, q.Key).key(id)
	case q.Node != "":
		want = nodeTerm(q.Node).key(id)
	default:
		return id, nil
	}
	key, value := h.index.Cursor().Seek(want)
	if key == nil {
		return h.last + 1, nil
	}
	if _, err := unseal(key, value); err != nil {
		return 0, err
	}
	if bytes.Compare(key, want) < 0 {
		return 0, damaged("the index is out of order at %x", key)
	}
	if !bytes.HasPrefix(key, want[:8]) {
		return h.last + 1, nil
	}
	return binary.BigEndian.Uint64(key[8:]), nil
}
