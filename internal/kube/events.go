package kube

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
)

// eventDelay lets the requests that an event announces reach the API server first.
const eventDelay = 200 * time.Millisecond

// EventSink writes events to the cluster, each a moment after it was raised.
func (c *Clients) EventSink() record.EventSink {
	return unhurried{&coreclient.EventSinkImpl{Interface: c.Core.Events("")}}
}

type unhurried struct{ record.EventSink }

func (u unhurried) Create(event *corev1.Event) (*corev1.Event, error) {
	time.Sleep(min(eventDelay, time.Until(event.LastTimestamp.Add(eventDelay))))
	return u.EventSink.Create(event)
}
