package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// success is the first sight of Succeeded=True on a remediation.
type success struct {
	at              time.Time
	resourceVersion string
}

// outcomes follows the remediations of the trial's namespace.
type outcomes struct {
	mu        sync.Mutex
	succeeded map[string]success
	changed   chan struct{}
	// version is the last that the watch has delivered.
	version string
}

// remediationEvent is the little that we decode of a watch event, to leave the processor to the contender.
type remediationEvent struct {
	Object struct {
		Metadata struct{ Name, ResourceVersion string }
		Status   struct {
			Conditions []struct {
				Type, Reason, Message string
				Status                metav1.ConditionStatus
			}
		}
	}
}

func (t *trial) watchOutcomes(ctx context.Context) (*outcomes, error) {
	o := &outcomes{succeeded: map[string]success{}, changed: make(chan struct{}, 1), version: "0"}
	watch := func() (io.ReadCloser, error) {
		return t.cluster.Core.RESTClient().Get().AbsPath("/apis", fencing.GroupVersion.String(), "namespaces", namespace, remediationResource).
			SetHeader("Accept", "application/json").Param("watch", "true").Param("resourceVersion", o.version).Stream(ctx)
	}
	stream, err := watch()
	if err != nil {
		return nil, err
	}
	go func() {
		// The API server ends a watch that falls behind, as one may in a burst.
		err := o.follow(stream)
		for errors.Is(err, io.EOF) {
			if stream, err = watch(); err == nil {
				err = o.follow(stream)
			}
		}
		t.abort(err)
	}()
	return o, nil
}

// follow returns when a remediation fails or the watch ends.
func (o *outcomes) follow(stream io.ReadCloser) error {
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var event remediationEvent
		if err := decoder.Decode(&event); err != nil {
			return fmt.Errorf("the watch of the remediations ended: %w", err)
		}
		meta := event.Object.Metadata
		o.version = meta.ResourceVersion
		for _, c := range event.Object.Status.Conditions {
			switch {
			case c.Type != fencing.ConditionSucceeded:
			case c.Status == metav1.ConditionFalse:
				return fmt.Errorf("the remediation of %s failed: %s: %s", meta.Name, c.Reason, c.Message)
			case c.Status == metav1.ConditionTrue:
				o.note(meta.Name, success{time.Now(), meta.ResourceVersion})
			}
		}
	}
}

func (o *outcomes) note(node string, s success) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, seen := o.succeeded[node]; seen {
		return
	}
	o.succeeded[node] = s
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// await returns the last of the nodes' successes. It gives up when none at all has come for a long time.
func (o *outcomes) await(ctx context.Context, nodes ...string) (last success, err error) {
	patience := sandbox.Patience + time.Duration(len(nodes))*time.Second/2
	for len(nodes) > 0 {
		o.mu.Lock()
		s, done := o.succeeded[nodes[0]]
		o.mu.Unlock()
		if done {
			if nodes = nodes[1:]; s.at.After(last.at) {
				last = s
			}
			continue
		}
		select {
		case <-o.changed:
		case <-ctx.Done():
			return last, ctx.Err()
		case <-time.After(patience):
			return last, fmt.Errorf("the remediation of %s has not succeeded; -keep saves the logs", nodes[0])
		}
	}
	return last, nil
}
