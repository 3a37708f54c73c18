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
	// crowd is how many requests at once make a burst, and crowdMemory bridges the gaps within one.
	crowd       = 8
	crowdMemory = 250 * time.Millisecond
)

// Traffic sends requests in the order of their arrival, a few at a time, so
// that a burst queues here and not, until it times out, in the API server.
type Traffic struct {
	next  http.RoundTripper
	taken chan struct{}
	// crowded is when a request last found a crowd.
	crowded atomic.Pointer[time.Time]
}

func newTraffic(next http.RoundTripper) *Traffic {
	return &Traffic{next: next, taken: make(chan struct{}, lanes)}
}

// RoundTrip implements http.RoundTripper. A watch gives its lane back once it has begun.
func (t *Traffic) RoundTrip(request *http.Request) (*http.Response, error) {
	select {
	case t.taken <- struct{}{}:
	case <-request.Context().Done():
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, request.Context().Err()
	}
	if len(t.taken) >= crowd {
		t.crowded.Store(new(time.Now()))
	}
	leave := sync.OnceFunc(func() { <-t.taken })
	defer leave()
	defer time.AfterFunc(laneTime, leave).Stop()
	return t.next.RoundTrip(request)
}

// Crowded reports that many requests are under way, or were a moment ago. Work that can wait should.
func (t *Traffic) Crowded() bool {
	crowded := t.crowded.Load()
	return len(t.taken) >= crowd || crowded != nil && time.Since(*crowded) < crowdMemory
}

// WrappedRoundTripper lets client-go find the connections underneath, to close idle ones.
func (t *Traffic) WrappedRoundTripper() http.RoundTripper { return t.next }
