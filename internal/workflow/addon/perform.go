package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"node-orchestrator.dev/orchestrator/actions/apply"
	"node-orchestrator.dev/orchestrator/fsm"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
	"node-orchestrator.dev/orchestrator/internal/addon/pack"
	"node-orchestrator.dev/orchestrator/internal/addon/render"
)

// effect is one attempt at a step. It makes the writes that are due, and waits for nothing.
type effect struct {
	*session
	build *build
	run   machine.Run
	step  int
	// held says that the record holds node updates back for this step.
	held bool
}

// Perform implements engine.Ports.
func (w *Workflow) Perform(ctx context.Context, key string, record machine.Record) fsm.Result {
	// Caches wake; live reads authorise.
	addon, err := w.API.GetAddon(ctx, key)
	if err != nil {
		return fsm.Result{Outcome: fsm.Failed, Code: machine.CodeRetry, Detail: shorten(err.Error(), maxMessage)}
	}
	if addon == nil || string(addon.UID) != record.UID {
		return fsm.Result{Outcome: fsm.NotRun, Detail: "the Addon is gone"}
	}
	if stored := RecordOf(addon); stored != nil && (stored.Epoch > record.Epoch || stored.Seq > record.Seq) {
		return fsm.Result{Outcome: fsm.NotRun, Detail: "another leader has moved on"}
	}
	s, err := w.begin(key, addon)
	if err != nil {
		return fsm.Result{Outcome: fsm.Failed, Code: reasonRejected, Detail: err.Error()}
	}
	s.busy.Store(true)
	defer s.busy.Store(false)

	e := &effect{session: s, run: record.Data.Run, step: record.Effect.Step, held: holds(record.Data, record.Effect.Step) && s.holding()}
	switch err := e.perform(ctx, record.Data); {
	case err == nil:
		return fsm.Result{Outcome: fsm.OK}
	case ctx.Err() != nil:
		return fsm.Result{Outcome: fsm.Unknown, Detail: "it was stopped"}
	default:
		problem := s.problem(err)
		return fsm.Result{Outcome: fsm.Failed, Code: problem.Reason, Detail: problem.Message}
	}
}

func (e *effect) perform(ctx context.Context, data machine.Data) (err error) {
	if e.step == machine.Remove {
		objects, err := e.remaining(ctx)
		if err != nil {
			return err
		}
		return e.dismiss(ctx, objects)
	}
	if e.build, err = e.pinnedBuild(ctx, e.run, nil); err != nil {
		return err
	}
	switch e.step {
	case machine.Converge:
		return e.converge(ctx, everything)
	case machine.Repair:
		return e.converge(ctx, e.repairScope(data))
	case machine.Prune:
		objects, err := e.dropped(ctx, e.build)
		if err != nil {
			return err
		}
		return e.dismiss(ctx, objects)
	}
	have, err := e.supply(ctx, e.build, true)
	if err != nil {
		return err
	}
	tasks, err := e.renderStep(ctx, e.build, have, e.run, e.step)
	if err != nil {
		return err
	}
	for _, task := range tasks {
		if err := e.task(ctx, tasks, task); err != nil {
			return fmt.Errorf("task %s: %w", task.Task, err)
		}
	}
	return nil
}

// renderStep renders a step from the cluster as its earlier steps have left it.
func (s *session) renderStep(ctx context.Context, b *build, have supplies, run machine.Run, step int) ([]*render.Task, error) {
	outline, err := s.tasksOf(ctx, b, run, step)
	if err != nil {
		return nil, err
	}
	r, err := s.liveRenderer(ctx, b, have)
	if err != nil {
		return nil, err
	}
	tasks := make([]*render.Task, len(outline))
	for i, task := range outline {
		if tasks[i], err = r.Task(ctx, task.Position, s.runID(run)); err != nil {
			return nil, rendered(ctx, err)
		}
	}
	return tasks, nil
}

// runID is the same in every process, so that applying a step again changes nothing.
func (s *session) runID(run machine.Run) string {
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s %d %d", s.addon.UID, run.Serial, run.Started.Unix())).String()
}

func (e *effect) task(ctx context.Context, step []*render.Task, task *render.Task) error {
	switch task.Kind {
	case pack.Pipe:
		return e.pipe(ctx, task.Pipe)
	case pack.KudoOperator:
		return e.child(ctx, task.Child)
	case pack.Dummy:
		if task.Spec.WantErr && task.Spec.Fatal {
			return finalf("the Dummy task fails for good, as it is told to")
		}
		if task.Spec.WantErr {
			return errors.New("the Dummy task fails, as it is told to")
		}
	}
	for _, o := range task.Objects {
		var err error
		switch {
		case task.Kind == pack.Delete:
			err = e.delete(ctx, apply.RefOf(o), reapplied(step, task, o))
		case kindOf(o) == jobKind || kindOf(o) == "Pod":
			err = e.start(ctx, e.forApply(o))
		case mentions(step[:slices.Index(step, task)], pack.Delete, o):
			err = e.put(ctx, e.marked(e.forApply(o)))
		default:
			err = e.put(ctx, e.forApply(o))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// put applies an object, unless that would roll a DaemonSet without the hold.
func (e *effect) put(ctx context.Context, o *object) error {
	if !e.held {
		rolls, err := e.objects.RollsDaemonSet(ctx, o)
		if err != nil {
			return err
		}
		if rolls {
			return fmt.Errorf("%s would roll, so the ledger is asked first", apply.RefOf(o))
		}
	}
	return e.write(ctx, o)
}

// delete spares an object that this same attempt has already deleted and made anew.
func (e *effect) delete(ctx context.Context, ref apply.Ref, reapplied bool) error {
	if reapplied {
		if found, err := e.objects.Get(ctx, ref); err != nil || e.attemptOf(e.run, e.step).made(found) {
			return err
		}
	}
	if err := e.Leader.Leading(); err != nil {
		return err
	}
	_, err := e.objects.Delete(ctx, ref)
	return err
}
