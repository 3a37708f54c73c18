package kube

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowServer answers each request after a fixed time.
type slowServer struct {
	takes time.Duration
	began atomic.Int32
}

func (s *slowServer) RoundTrip(*http.Request) (*http.Response, error) {
	s.began.Add(1)
	time.Sleep(s.takes)
	return &http.Response{Body: http.NoBody}, nil
}

func send(ctx context.Context, traffic *Traffic) error {
	response, err := traffic.RoundTrip(new(http.Request).WithContext(ctx))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func TestABurstQueuesAndAHangingRequestLosesItsLane(t *testing.T) {
	for _, takes := range []time.Duration{10 * time.Millisecond, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			server := &slowServer{takes: takes}
			traffic := newTraffic(server)
			expect := func(after time.Duration, began int32, crowded bool) {
				t.Helper()
				time.Sleep(after)
				synctest.Wait()
				if server.began.Load() != began || traffic.Crowded() != crowded {
					t.Errorf("requests of %s: %d began, crowded %v; want %d, %v", takes, server.began.Load(), traffic.Crowded(), began, crowded)
				}
			}
			burst := func(n int) {
				for range n {
					go func() { _ = send(t.Context(), traffic) }()
				}
			}
			burst(crowd - 1)
			expect(0, crowd-1, false)
			burst(lanes + 2)
			expect(0, lanes, true)
			expect(min(takes, laneTime), lanes+crowd+1, true)
			expect(laneTime+crowdMemory, lanes+crowd+1, false)
			time.Sleep(takes)
		})
	}
}

func TestARequestCancelledInTheQueueIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &slowServer{takes: laneTime}
		traffic := newTraffic(server)
		for range lanes {
			go func() { _ = send(t.Context(), traffic) }()
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), laneTime/2)
		defer cancel()
		err := send(ctx, traffic)
		time.Sleep(laneTime)
		if !errors.Is(err, context.DeadlineExceeded) || server.began.Load() != lanes || traffic.Crowded() {
			t.Fatalf("error %v, %d began, crowded %v", err, server.began.Load(), traffic.Crowded())
		}
	})
}
