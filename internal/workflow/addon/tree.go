package addon

import (
	"cmp"
	"slices"
	"strings"

	addons "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
)

// closingPhase shows the steps that follow a plan. No package can have this name, and it is shown only until it is complete.
const closingPhase = "(revision)"

func strategy(serial bool) string {
	if serial {
		return "serial"
	}
	return "parallel"
}

// shownShape reads a run's plan from the status, for when its package is not at hand.
func (s *subject) shownShape(run machine.Run) machine.Plan {
	shown := s.addon.Status.Plan
	if shown == nil || shown.Run != run.Serial {
		return machine.Plan{}
	}
	shape := machine.Plan{Serial: shown.Strategy == strategy(true)}
	for _, phase := range shown.Phases {
		if phase.Name == closingPhase {
			continue
		}
		p := machine.Phase{Name: phase.Name, Serial: phase.Strategy == strategy(true)}
		for _, step := range phase.Steps {
			p.Steps = append(p.Steps, step.Name)
		}
		shape.Phases = append(shape.Phases, p)
	}
	return shape
}

func (s *subject) tree(run machine.Run, shape machine.Plan, revision string) *addons.PlanStatus {
	plan := &addons.PlanStatus{
		Name: cmp.Or(run.Plan, "(none)"), Status: addons.InProgress, Run: run.Serial, Trigger: string(run.Trigger), Revision: revision,
		Strategy: strategy(shape.Serial), Started: stamp(run.Started), Finished: stamp(run.Finished),
	}
	if run.Failure != nil {
		plan.Status, plan.Message = addons.FatalError, run.Failure.Message
	} else if run.Complete() {
		plan.Status = addons.Complete
	}
	index := 0
	for _, phase := range shape.Phases {
		shown := addons.PhaseStatus{Name: phase.Name, Strategy: strategy(phase.Serial)}
		for _, name := range phase.Steps {
			shown.Steps = append(shown.Steps, s.stepStatus(run, shape, index, name))
			index++
		}
		shown.Status = summarise(shown.Steps)
		plan.Phases = append(plan.Phases, shown)
	}
	closing := addons.PhaseStatus{Name: closingPhase, Strategy: strategy(true)}
	for _, step := range run.Closing() {
		closing.Steps = append(closing.Steps, s.stepStatus(run, shape, step, shape.StepName(step)))
	}
	if closing.Status = summarise(closing.Steps); closing.Status != addons.Complete && !slices.ContainsFunc(plan.Phases,
		func(p addons.PhaseStatus) bool { return p.Status != addons.Complete }) {
		plan.Phases = append(plan.Phases, closing)
	}
	return plan
}

func (s *subject) stepStatus(run machine.Run, shape machine.Plan, index int, name string) addons.StepStatus {
	step := addons.StepStatus{Name: name, Status: addons.Pending}
	a, seen := run.Attempt(index), s.facts.Steps[index]
	switch {
	case slices.Contains(run.Done, index):
		step.Status = addons.Complete
	case run.Failure != nil && slices.Contains(run.Failure.Steps, index):
		step.Status, step.Reason = addons.FatalError, run.Failure.Reason
		step.Message = strings.TrimPrefix(run.Failure.Message, "step "+shape.StepName(index)+": ")
	case a != nil && a.Problem != machine.Problem{}:
		step.Status, step.Reason, step.Message, step.Deadline = addons.Error, a.Problem.Reason, a.Problem.Message, stamp(a.Deadline.At)
	case a != nil:
		step.Status, step.Reason, step.Message, step.Deadline = addons.InProgress, seen.Reason, seen.Message, stamp(a.Deadline.At)
	case run.Running() && seen.Rolls && s.facts.Blocked != "":
		step.Reason, step.Message = reasonHeldBack, s.facts.Blocked
	}
	return step
}

// summarise gives a phase its status. As in KUDO, only a step shows ERROR.
func summarise(steps []addons.StepStatus) addons.ExecutionStatus {
	counts := map[addons.ExecutionStatus]int{}
	for _, step := range steps {
		counts[step.Status]++
	}
	switch {
	case counts[addons.FatalError] > 0:
		return addons.FatalError
	case counts[addons.Complete] == len(steps):
		return addons.Complete
	case counts[addons.Pending] == len(steps):
		return addons.Pending
	}
	return addons.InProgress
}
