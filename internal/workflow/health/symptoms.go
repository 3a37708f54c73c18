package health

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// symptoms is what a node's conditions say under a check's rules.
type symptoms struct {
	failing    bool
	since, due time.Time
	// notReady says that one of the matches is a Ready condition other than True.
	notReady bool
}

func (w *Workflow) examine(s spec, node *corev1.Node) (found symptoms) {
	var changed time.Time
	for _, c := range node.Status.Conditions {
		for _, r := range s.rules {
			if c.Type == r.kind && c.LastTransitionTime.After(changed) {
				changed = c.LastTransitionTime.Time
			}
			if c.Type != r.kind || c.Status != r.status {
				continue
			}
			at := w.sightings.began(node.Name, c, w.Now())
			if due := at.Add(r.duration); !found.failing || due.Before(found.due) {
				found.due = due
			}
			if !found.failing || at.Before(found.since) {
				found.since = at
			}
			found.failing = true
			found.notReady = found.notReady || c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		}
	}
	if !found.failing {
		found.since = changed
	}
	return found
}

// sightings remembers when we first saw a condition that is dated ahead of our
// clock, so that a wrong clock cannot stretch a duration. It holds at most one
// entry for each condition of each node, for one term.
type sightings struct {
	mu   sync.Mutex
	seen map[conditionKey]sighting
}

type conditionKey struct {
	node string
	kind corev1.NodeConditionType
}

type sighting struct{ dated, at time.Time }

func (s *sightings) began(node string, c corev1.NodeCondition, now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	key, dated := conditionKey{node, c.Type}, c.LastTransitionTime.Time
	if first, found := s.seen[key]; found && first.dated.Equal(dated) && !first.at.After(now) {
		return first.at
	}
	if !dated.After(now) {
		return dated
	}
	if s.seen == nil {
		s.seen = map[conditionKey]sighting{}
	}
	s.seen[key] = sighting{dated, now}
	return now
}
