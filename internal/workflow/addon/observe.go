package addon

import (
	"context"
	"fmt"
	"slices"

	"node-orchestrator.dev/orchestrator/actions/apply"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/internal/addon/pack"
	"node-orchestrator.dev/orchestrator/internal/addon/render"
)

const (
	daemonSetKind = "DaemonSet.apps"
	jobKind       = "Job.batch"
)

func done() machine.Observation { return machine.Observation{Verdict: machine.Done} }

func waiting(message string) machine.Observation {
	return machine.Observation{Verdict: machine.Waiting, Problem: machine.Problem{Reason: reasonNotReady, Message: message}}
}

func due(format string, values ...any) machine.Observation {
	return machine.Observation{Verdict: machine.Due, Problem: machine.Problem{Reason: reasonNotReady, Message: fmt.Sprintf(format, values...)}}
}

// worst looks at each item, and returns the first of the gravest observations.
func worst[T any](items []T, observe func(T) (machine.Observation, error)) (machine.Observation, error) {
	result := done()
	for _, item := range items {
		seen, err := observe(item)
		if err != nil {
			return seen, err
		}
		if seen.Verdict > result.Verdict {
			result = seen
		}
	}
	return result, nil
}

// observeStep looks at a step that has been applied.
func (s *subject) observeStep(ctx context.Context, run machine.Run, step int) (machine.Observation, error) {
	switch step {
	case machine.Converge:
		return s.observeConvergence(ctx, s.pinned)
	case machine.Prune:
		return done(), nil // A finalizer on something that is no longer used holds nothing up.
	case machine.Remove:
		objects, err := s.remaining(ctx)
		if err != nil {
			return machine.Observation{}, err
		}
		return worst(objects, func(o *object) (machine.Observation, error) { return deletion(o), nil })
	}
	tasks, err := s.tasksOf(ctx, s.pinned, run, step)
	if err != nil {
		return machine.Observation{}, err
	}
	return worst(tasks, func(task *render.Task) (machine.Observation, error) {
		switch task.Kind {
		case pack.Apply:
			return worst(task.Objects, func(o *object) (machine.Observation, error) { return s.readiness(ctx, apply.RefOf(o)) })
		case pack.Delete:
			return worst(task.Objects, func(o *object) (machine.Observation, error) {
				if reapplied(tasks, task, o) {
					return done(), nil
				}
				return s.absence(ctx, apply.RefOf(o))
			})
		case pack.Pipe:
			return s.observePipe(ctx, task.Pipe, s.attemptOf(run, step))
		case pack.KudoOperator:
			return s.observeChild(ctx, s.pinned, task.Child)
		}
		if !task.Spec.Done {
			return waiting(fmt.Sprintf("the Dummy task %s never finishes", task.Task)), nil
		}
		return done(), nil
	})
}

// tasksOf returns the outline of one step. A checkpoint can be edited, so the step may not exist.
func (s *session) tasksOf(ctx context.Context, b *build, run machine.Run, step int) ([]*render.Task, error) {
	if b == nil {
		return nil, finalf("the package of %s is not at hand", run.Title())
	}
	steps, err := s.outline(ctx, b, run.Plan)
	if err != nil {
		return nil, err
	}
	if step < 0 || step >= len(steps) {
		return nil, finalf("%s has no step %d", run.Title(), step)
	}
	return steps[step], nil
}

// reapplied reports whether a task of the step after deleter creates the object again.
func reapplied(tasks []*render.Task, deleter *render.Task, o *object) bool {
	return mentions(tasks[slices.Index(tasks, deleter)+1:], pack.Apply, o)
}

func mentions(tasks []*render.Task, kind pack.Kind, o *object) bool {
	id := identityOf(apply.RefOf(o))
	return slices.ContainsFunc(tasks, func(task *render.Task) bool {
		return task.Kind == kind && slices.ContainsFunc(task.Objects, func(other *object) bool { return identityOf(apply.RefOf(other)) == id })
	})
}

// readiness reads live, after the write, so it never judges by an earlier generation.
func (s *session) readiness(ctx context.Context, ref apply.Ref) (machine.Observation, error) {
	found, err := s.getStatus(ctx, ref)
	if found == nil {
		return due("%s does not exist", ref), err
	}
	switch health := apply.Readiness(found); {
	case health.Failed:
		return machine.Observation{}, finalf("%s", health.Reason)
	case !health.Ready:
		return waiting(health.Reason), nil
	}
	return done(), nil
}

func (s *session) absence(ctx context.Context, ref apply.Ref) (machine.Observation, error) {
	found, err := s.get(ctx, ref)
	if found == nil || !s.objects.Owns(found) {
		return done(), err
	}
	return deletion(found), nil
}

// rolls reports whether applying a step would replace a DaemonSet's pods. An
// error is left for the effect to meet, which asks again before it writes.
func (s *subject) rolls(ctx context.Context, run machine.Run, step int) bool {
	if step == machine.Converge {
		seen, _ := s.observeConvergence(ctx, s.pinned)
		return seen.Rolls
	}
	tasks, _ := s.tasksOf(ctx, s.pinned, run, step)
	isDaemonSet := func(o *object) bool { return kindOf(o) == daemonSetKind }
	if !slices.ContainsFunc(tasks, func(t *render.Task) bool { return t.Kind == pack.Apply && slices.ContainsFunc(t.Objects, isDaemonSet) }) {
		return false
	}
	have, err := s.supply(ctx, s.pinned, false)
	if err != nil {
		return false
	}
	if tasks, err = s.renderStep(ctx, s.pinned, have, run, step); err != nil {
		return false
	}
	for _, task := range tasks {
		for _, o := range task.Objects {
			if task.Kind != pack.Apply || !isDaemonSet(o) {
				continue
			}
			if rolls, err := s.objects.RollsDaemonSet(ctx, o); rolls || err == nil && mentions(tasks, pack.Delete, o) {
				return true
			}
		}
	}
	return false
}
