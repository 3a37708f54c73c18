package kube

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

const (
	// eventDelay lets the requests that an event announces reach the API server first.
	eventDelay = 200 * time.Millisecond
	// eventPatience is how long an event waits for the end of a burst.
	eventPatience = 30 * time.Second
)

// EventSink writes events to the cluster, each a moment after it was raised.
func (c *Clients) EventSink() record.EventSink {
	return unhurried{&coreclient.EventSinkImpl{Interface: c.Core.Events("")}, c.Traffic}
}

type unhurried struct {
	record.EventSink
	traffic *Traffic
}

func (u unhurried) Create(event *corev1.Event) (*corev1.Event, error) {
	time.Sleep(min(eventDelay, time.Until(event.LastTimestamp.Add(eventDelay))))
	for u.traffic.Crowded() && time.Since(event.LastTimestamp.Time) < eventPatience {
		time.Sleep(eventDelay)
	}
	return u.EventSink.Create(event)
}
