package installing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/actions/apply"
	api "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
)

// history is the truth about one Addon.
type history struct {
	last machine.Record
	// committed holds the records, with whether the effect has started.
	committed map[[2]uint64]bool
	// stamps say what the spec was when a digest of inputs was first committed.
	stamps map[string]string
	// done holds the steps of the present run that any record has called done.
	done []int
	// jobs holds the Jobs that were made, by name, run and retry.
	jobs map[string]bool
	// overwritten holds the objects on which a late write has landed since their last timely one.
	overwritten map[string]bool
	// holdEnds is the true time of the deadline of the step that needs a hold.
	holdEnds time.Duration
	// amnesia says that the checkpoint was removed, and that the next leader had no copy of it.
	gone, amnesia bool
}

func (in *Installing) addonWritten(before, after *api.Addon) {
	switch {
	case before == nil:
		in.histories[string(after.UID)] = &history{
			last: machine.Record{State: machine.Machine().Table.Initial()}, committed: map[[2]uint64]bool{}, stamps: map[string]string{},
			jobs: map[string]bool{}, overwritten: map[string]bool{},
		}
	case after == nil:
		in.w.Say("world", "the Addon is gone")
		h := in.histories[string(before.UID)]
		if h.gone = true; h.last.State != machine.Removed && h.last.Data.Run.Serial > 0 {
			in.violate(h, "nothing-left-behind", "the Addon goes in state %s", h.last.State)
		}
		for _, o := range in.objects.List() {
			in.collect(o)
		}
	}
}

// violate reports a broken invariant, unless the Addon's history has been destroyed.
func (in *Installing) violate(h *history, invariant, format string, args ...any) {
	if !h.amnesia {
		in.w.Violate(invariant, format, args...)
	}
}

// checkCommit sees a checkpoint land on a. began is the start of the pass that made it.
func (s *ports) checkCommit(a *api.Addon, next machine.Record, began time.Duration) {
	h, run := s.histories[string(a.UID)], next.Data.Run
	last := h.last
	if next.Epoch == last.Epoch && next.Seq == last.Seq && next.At.Equal(last.At) {
		s.w.Say(s.p.Replica.Name, "puts the Addon's checkpoint back")
		return
	}
	s.w.Say(s.p.Replica.Name, "add-on: %s: %s", next.State, next.Reason)
	if next.Seq != last.Seq+1 || next.Epoch < last.Epoch || next.From != last.State {
		stored, _, _ := s.p.Replica.Disk.Get(machine.Machine().Name, Key)
		if !h.amnesia && !metav1.HasAnnotation(a.ObjectMeta, own.CheckpointAnnotation) && (stored.UID != last.UID || stored.Seq != last.Seq) {
			h.amnesia = true
			s.w.Limit("an Addon's checkpoint removed while the leader had no copy")
		}
		s.violate(h, "along-the-table", "record %d.%d from %s follows record %d.%d in %s", next.Epoch, next.Seq, next.From, last.Epoch, last.Seq, last.State)
	}
	s.w.Counts["add-on entered "+string(next.State)]++
	h.last, h.committed[[2]uint64{next.Epoch, next.Seq}] = next, false
	if until := next.Data.HoldUntil(); !until.Equal(last.Data.HoldUntil()) {
		h.holdEnds = began + until.Sub(next.At)
	}

	if run.Serial != last.Data.Run.Serial {
		s.w.Counts[CountRuns]++
		if h.done = nil; h.stamps[run.Inputs] == "" {
			h.stamps[run.Inputs] = stampOfSpec(a.Spec)
		}
	} else if was := last.Data.Run; run.Inputs != was.Inputs || run.ContentID != was.ContentID || run.Plan != was.Plan {
		s.violate(h, "one-pinned-revision", "run %d changes its inputs or its plan", run.Serial)
	}
	for _, index := range run.Done {
		if !slices.Contains(h.done, index) {
			h.done = append(h.done, index)
			s.checkDone(h, index, began)
		}
	}
	if next.Effect == nil {
		return
	}
	if slices.Contains(h.done, next.Effect.Step) {
		s.violate(h, "no-step-rerun", "%s is done, and is applied again", next.Effect.Name)
	}
	for _, index := range predecessors(run, next.Effect.Step) {
		if !slices.Contains(h.done, index) {
			s.violate(h, "steps-in-order", "%s is applied before step %d is done", next.Effect.Name, index)
		}
	}
}

func predecessors(run machine.Run, index int) (steps []int) {
	plan := plans[run.Plan]
	if index >= 0 {
		return plan[index].after
	}
	for i := 0; i < len(plan) && index != machine.Repair; i++ {
		steps = append(steps, i)
	}
	if index == machine.Prune {
		steps = append(steps, machine.Converge)
	}
	return steps
}

// checkDone demands that a step's object was ready, as the run renders it, while the pass looked.
func (in *Installing) checkDone(h *history, index int, began time.Duration) {
	if index < 0 {
		return
	}
	run := h.last.Data.Run
	stamp := h.stamps[run.Inputs]
	name := nameOf(plans[run.Plan][index].name, stamp)
	o := in.objects.Get(namespace + "/" + name)
	switch until, was := in.lastReady[name+" "+stamp]; {
	case o != nil && stampOf(o) == stamp && apply.Readiness(o).Ready, was && until >= began:
	case o != nil && h.overwritten[name]:
	default:
		in.violate(h, "done-is-true", "the step of %s is done, but no such object is ready at %s", name, stamp)
	}
}

func (in *Installing) checkEffect(e *effect) {
	id := [2]uint64{e.record.Epoch, e.record.Seq}
	switch started, committed := e.history.committed[id]; {
	case !committed:
		in.violate(e.history, "effect-follows-commit", "%s starts, but its record was never on the Addon", e.record.Effect)
	case started:
		in.violate(e.history, "effect-runs-once", "%s of record %d.%d starts again", e.record.Effect, id[0], id[1])
	}
	e.history.committed[id] = true
}

// checkApply sees the workflow ask for a write.
func (s *ports) checkApply(e *effect, o *object) {
	h, run, index := e.history, e.record.Data.Run, e.record.Effect.Step
	switch stamp := h.stamps[run.Inputs]; {
	case s.p.Leading() != nil:
		s.violate(h, "only-the-leader-acts", "%s is applied by a replica that does not lead", o.GetName())
	case stampOf(o) != stamp:
		s.violate(h, "one-pinned-revision", "%s is applied at %s in a run of %s", o.GetName(), stampOf(o), stamp)
	case index >= 0 && o.GetName() != nameOf(plans[run.Plan][index].name, stamp), index < 0 && o.GetKind() == job:
		s.violate(h, "steps-in-order", "%s is applied by %s", o.GetName(), e.record.Effect.Name)
	}
}

func (s *ports) checkDelete(e *effect, o *object) {
	h, index := e.history, e.record.Effect.Step
	stamp := h.stamps[e.record.Data.Run.Inputs]
	switch {
	case index == machine.Remove, index >= 0 && o.GetKind() == job:
	case index != machine.Prune || o.GetName() != nameOf("extra", otherVersion(stamp[:len(firstVersion)])):
		s.violate(h, "prune-only-the-dropped", "%s is deleted by %s of %s", o.GetName(), e.record.Effect.Name, stamp)
	}
}

// checkStored sees a write land. live is nil if it creates the object.
func (s *ports) checkStored(e *effect, live, next *object, heldUp bool) {
	h, run, name := e.history, e.record.Data.Run, next.GetName()
	s.w.Say(s.p.Replica.Name, "applies %s at %s", name, stampOf(next))
	if late := h.gone || h.last.Seq != e.record.Seq; heldUp && late {
		s.w.Limit("an add-on's write held up by a freeze or the network until after its attempt")
		if a := s.Addons.Get(Key); a != nil {
			s.histories[string(a.UID)].overwritten[name] = true
		}
		return
	}
	delete(h.overwritten, name)
	if id := fmt.Sprintf("%s %d %d", name, run.Serial, run.Retries[e.record.Effect.Step]); live == nil && next.GetKind() == job {
		if h.jobs[id] {
			s.violate(h, "no-step-rerun", "Job %s is made twice in run %d", name, run.Serial)
		}
		h.jobs[id] = true
	}
	if live != nil && next.GetKind() == daemonSet && differs(live, next) {
		s.checkRoll(h)
	}
}

// forgetJob lets a Job that a person has deleted be made again.
func (in *Installing) forgetJob(name string) {
	if a := in.Addons.Get(Key); a != nil {
		for id := range in.histories[string(a.UID)].jobs {
			if strings.HasPrefix(id, name+" ") {
				delete(in.histories[string(a.UID)].jobs, id)
			}
		}
	}
}
