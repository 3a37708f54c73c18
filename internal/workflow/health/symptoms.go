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
			at := w.Witness.Began(node, c, w.Now())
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

// Sightings dates the nodes' conditions by our own clock, so that nobody else's
// can shorten or stretch a duration. It must be shown every version of every Node.
type Sightings struct {
	mu    sync.Mutex
	nodes map[string]sighting
}

// sighting is the last version of a Node, which the cache holds anyway, and when each of its conditions began.
type sighting struct {
	node  *corev1.Node
	began []time.Time
}

func (s sighting) index(node *corev1.Node, c corev1.NodeCondition) int {
	if s.node != nil && s.node.UID == node.UID {
		for i, known := range s.node.Status.Conditions {
			if sameCondition(known, c) {
				return i
			}
		}
	}
	return -1
}

func sameCondition(a, b corev1.NodeCondition) bool {
	return a.Type == b.Type && a.Status == b.Status && a.LastTransitionTime.Equal(&b.LastTransitionTime)
}

// Saw takes the next version of a Node, which is nil if that is gone.
func (s *Sightings) Saw(name string, node *corev1.Node, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if node == nil {
		delete(s.nodes, name)
		return
	}
	last, next := s.nodes[name], sighting{node, make([]time.Time, len(node.Status.Conditions))}
	for i, c := range node.Status.Conditions {
		switch known := last.index(node, c); {
		case known >= 0:
			next.began[i] = last.began[known]
		case last.node != nil:
			next.began[i] = now
		default:
			next.began[i] = now.Add(-lasted(c, now))
		}
	}
	if s.nodes == nil {
		s.nodes = map[string]sighting{}
	}
	s.nodes[name] = next
}

// lasted is how long a condition is known to have held, if we did not see it begin.
func lasted(c corev1.NodeCondition, now time.Time) time.Duration {
	age := now.Sub(c.LastTransitionTime.Time)
	// The control plane dates Unknown. The node dates the rest, and only its own clock can measure from there.
	if c.Status != corev1.ConditionUnknown && !c.LastHeartbeatTime.IsZero() {
		age = min(age, c.LastHeartbeatTime.Sub(c.LastTransitionTime.Time))
	}
	return max(age, 0)
}

// Began implements Witness.
func (s *Sightings) Began(node *corev1.Node, c corev1.NodeCondition, now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.nodes[node.Name]
	i := last.index(node, c)
	if i < 0 {
		return now // The caller is ahead of the watch, which will wake it.
	}
	if last.began[i].After(now) {
		last.began[i] = now // Our clock has been set back.
	}
	return last.began[i]
}
