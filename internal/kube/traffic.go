package kube

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lanes is how many requests are under way at once. More finish no sooner,
	// and past a connection's limit of streams each costs a TLS handshake.
	lanes = 32
	// laneTime is how long a request keeps its lane, so that those which hang,
	// as on an admission webhook that died with its node, do not stop the rest.
	laneTime = time.Second
	// crowdMemory bridges the gaps within a burst.
	crowdMemory = 250 * time.Millisecond
)

// Traffic sends requests in the order of their arrival, a few at a time, so
// that a burst queues here and not, until it times out, in the API server.
type Traffic struct {
	next  http.RoundTripper
	taken chan struct{}
	// waiting counts the queue, and waited is when a request last left it.
	waiting atomic.Int32
	waited  atomic.Pointer[time.Time]
}

func newTraffic(next http.RoundTripper) *Traffic {
	return &Traffic{next: next, taken: make(chan struct{}, lanes)}
}

// RoundTrip implements http.RoundTripper. A watch gives its lane back once it has begun.
func (t *Traffic) RoundTrip(request *http.Request) (*http.Response, error) {
	if !t.enter(request.Context().Done()) {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, request.Context().Err()
	}
	leave := sync.OnceFunc(func() { <-t.taken })
	defer leave()
	defer time.AfterFunc(laneTime, leave).Stop()
	return t.next.RoundTrip(request)
}

func (t *Traffic) enter(cancelled <-chan struct{}) bool {
	select {
	case t.taken <- struct{}{}:
		return true
	default:
	}
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	select {
	case t.taken <- struct{}{}:
		t.waited.Store(new(time.Now()))
		return true
	case <-cancelled:
		return false
	}
}

// Crowded reports that requests are queuing, or were a moment ago. Work that can wait should.
func (t *Traffic) Crowded() bool {
	waited := t.waited.Load()
	return t.waiting.Load() > 0 || waited != nil && time.Since(*waited) < crowdMemory
}

// WrappedRoundTripper lets client-go find the connections underneath, to close idle ones.
func (t *Traffic) WrappedRoundTripper() http.RoundTripper { return t.next }
