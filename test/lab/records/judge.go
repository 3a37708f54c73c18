package records

import (
	"errors"
	"fmt"
	"time"
)

// What Judge can find.
var (
	ErrOverlap = errors.New("two writers overlapped")
	ErrLost    = errors.New("the numbers do not follow each other")
)

// Log is a stretch of a volume's records, oldest first.
type Log []Record

// Judge returns an error if a writer wrote after its successor had read the volume, or if a record is missing.
func (l Log) Judge() error {
	replaced := map[string]bool{}
	for i := 1; i < len(l); i++ {
		before, r := l[i-1], l[i]
		if r.Writer != before.Writer {
			replaced[before.Writer] = true
		}
		switch {
		case replaced[r.Writer], r.Writer != before.Writer && r.Number <= before.Number:
			return fmt.Errorf("%w: %s wrote record %d after %s wrote %d", ErrOverlap, r.Node, r.Number, before.Node, before.Number)
		case r.Number != before.Number+1:
			return fmt.Errorf("%w: %d from %s comes after %d from %s", ErrLost, r.Number, r.Node, before.Number, before.Node)
		}
	}
	return nil
}

// Handover is a change of writer.
type Handover struct {
	Last, First Record // of the old writer and of the new
}

// Downtime is how long nothing was written.
func (h Handover) Downtime() time.Duration { return h.First.Seen.Sub(h.Last.Seen) }

// Handovers returns every change of writer.
func (l Log) Handovers() []Handover {
	var all []Handover
	for i := 1; i < len(l); i++ {
		if l[i].Writer != l[i-1].Writer {
			all = append(all, Handover{l[i-1], l[i]})
		}
	}
	return all
}
