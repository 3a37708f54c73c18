package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"node-orchestrator.dev/orchestrator/actions/apply"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/internal/addon/render"
)

const (
	// attemptAnnotation names the run, the step and the retry that made something which runs once.
	attemptAnnotation = "node-orchestrator.dev/attempt"
	// specAnnotation is a digest of a Job's spec as it was rendered.
	specAnnotation = "node-orchestrator.dev/job-digest"
)

// attempt identifies a step's try. It survives a restart, and changes with an operator's retry.
type attempt struct {
	run           string
	step, retries int
}

func (s *session) attemptOf(run machine.Run, step int) attempt {
	return attempt{s.runID(run), step, run.Retries[step]}
}

func (a attempt) String() string { return fmt.Sprintf("%s/%d/%d", a.run, a.step, a.retries) }

func (a attempt) made(o *object) bool {
	return o != nil && o.GetAnnotations()[attemptAnnotation] == a.String()
}

func (a attempt) sameRun(o *object) bool {
	return o != nil && strings.HasPrefix(o.GetAnnotations()[attemptAnnotation], a.run+"/")
}

func (e *effect) marked(o *object) *object {
	annotate(o, attemptAnnotation, e.attemptOf(e.run, e.step).String())
	return o
}

// start creates a Job or a Pod. One that is in the way is deleted, and the step is due again once it has gone.
func (e *effect) start(ctx context.Context, wanted *object) error {
	if kindOf(wanted) == jobKind {
		spec, err := json.Marshal(wanted.Object["spec"])
		if err != nil {
			return finalError{err}
		}
		annotate(wanted, specAnnotation, shortDigest(spec))
		// A Job that deleted itself before we had seen its end would be run again.
		least := int64(min(math.Ceil(e.stepDeadline().Seconds()), math.MaxInt32))
		if ttl, set, _ := unstructured.NestedInt64(wanted.Object, "spec", "ttlSecondsAfterFinished"); set && ttl < least {
			_ = unstructured.SetNestedField(wanted.Object, least, "spec", "ttlSecondsAfterFinished") // It has just been read there.
		}
	}
	found, err := e.objects.Get(ctx, apply.RefOf(wanted))
	switch {
	case err != nil:
		return err
	case found == nil || !e.objects.Owns(found):
	case found.GetDeletionTimestamp() != nil || e.attemptOf(e.run, e.step).made(found):
		return nil
	case e.outdated(found, wanted):
		return e.delete(ctx, apply.RefOf(found), false)
	case kindOf(wanted) == jobKind:
		return nil
	}
	return e.write(ctx, e.marked(wanted))
}

// outdated judges a Job or a Pod that another attempt has made.
func (e *effect) outdated(found, wanted *object) bool {
	health, this := apply.Readiness(found), e.attemptOf(e.run, e.step)
	digest, ours := found.GetAnnotations()[specAnnotation]
	switch {
	case health.Failed:
		return true
	case kindOf(found) != jobKind:
		return false
	case ours && digest != wanted.GetAnnotations()[specAnnotation] && !this.sameRun(found):
		return true
	case e.run.Trigger == machine.Requested && !this.sameRun(found):
		return true // Whoever asks for a backup wants a new one.
	}
	return this.retries > 0 && !health.Ready
}

// piped reports whether this run has stored all of a Pipe's files.
func (s *session) piped(ctx context.Context, pipe *render.Pipe, this attempt) (bool, error) {
	for _, file := range pipe.Files {
		if found, err := s.get(ctx, apply.RefOf(file.Object)); !this.sameRun(found) {
			return false, err
		}
	}
	return true, nil
}

func (s *session) observePipe(ctx context.Context, pipe *render.Pipe, this attempt) (machine.Observation, error) {
	pod := apply.RefOf(pipe.Pod)
	stored, err := s.piped(ctx, pipe, this)
	if err != nil {
		return machine.Observation{}, err
	}
	if stored {
		seen, err := s.absence(ctx, pod)
		if seen.Verdict == machine.Waiting {
			return done(), err // The pod's grace period holds nothing up.
		}
		return seen, err
	}
	seen, err := s.readiness(ctx, pod)
	if seen.Verdict == machine.Done {
		return due("%s has files to copy", pod), nil
	}
	return seen, err
}

// pipe takes a Pipe one stage further: start the pod; once it is ready, store its files and delete it.
func (e *effect) pipe(ctx context.Context, pipe *render.Pipe) error {
	ref, this := apply.RefOf(pipe.Pod), e.attemptOf(e.run, e.step)
	stored, err := e.piped(ctx, pipe, this)
	if err != nil {
		return err
	}
	pod, err := e.objects.Get(ctx, ref)
	switch {
	case err != nil:
		return err
	case stored:
	case pod == nil || !e.objects.Owns(pod):
		return e.write(ctx, e.marked(e.forApply(pipe.Pod)))
	case !this.made(pod):
	case !apply.Readiness(pod).Ready:
		return nil
	default:
		if err := e.copyFiles(ctx, pipe); err != nil {
			return err
		}
	}
	return e.delete(ctx, ref, false)
}

func (e *effect) copyFiles(ctx context.Context, pipe *render.Pipe) error {
	// What a pod generates is often a key, so errors must not quote it.
	e.hidden.strict = true
	for _, file := range pipe.Files {
		content, err := e.objects.ReadFile(ctx, apply.RefOf(pipe.Pod), render.PipeContainer, file.Path())
		if err != nil {
			return err
		}
		store, err := file.Store(content)
		if err != nil {
			return finalError{err}
		}
		if err := e.write(ctx, e.marked(e.forApply(store))); err != nil {
			return err
		}
	}
	return nil
}
