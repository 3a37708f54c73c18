package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/internal/admin/view"
	"node-orchestrator.dev/orchestrator/store"
)

const (
	// recalled is how many of a node's transitions are read, and shown how many are in its timeline.
	recalled, shown = 300, 50
	// A check speaks for all of its nodes, so its history is sieved for one node's name only this far back.
	checkDepth = 3000
	// An account keeps this many operations from the start of a run, and from its end.
	firstTried, lastTried = view.TriedBeforeGap, 6
)

// past is what the history says of one node, oldest first.
type past struct {
	own, checks []store.Transition
	observing   bool
}

func (e *Explainer) recall(s *scene, node string) (p past, err error) {
	p.observing = s.observing()
	if p.own, _, err = e.Store.Search(store.Search{HistoryQuery: store.HistoryQuery{Node: node, Limit: recalled}, Newest: true}); err != nil {
		return p, err
	}
	slices.Reverse(p.own)
	if len(p.own) == recalled {
		if p.own, err = e.withBeginning(p.own); err != nil {
			return p, err
		}
	}

	var searches []store.Search
	for _, c := range s.checks {
		searches = append(searches, store.Search{HistoryQuery: store.HistoryQuery{Workflow: healthFlow, Key: c.Check.Name}, Newest: true})
	}
	// The check that asked for the last remediation may be gone, or have said much since.
	if run := p.lastRun(remediationFlow); len(run) > 0 {
		began := run[0].Time
		searches = append(searches, store.Search{
			HistoryQuery: store.HistoryQuery{Workflow: healthFlow, Since: began.Add(-time.Minute)}, Until: began.Add(time.Minute),
		})
	}
	for _, search := range searches {
		search.Mentions, search.Examine, search.Limit = node, checkDepth, recalled
		page, _, err := e.Store.Search(search)
		if err != nil {
			return p, err
		}
		p.checks = append(p.checks, slices.DeleteFunc(page, func(t store.Transition) bool { return t.Node != "" || !mentions(t.Reason, node) })...)
	}
	slices.SortFunc(p.checks, byID)
	p.checks = slices.CompactFunc(p.checks, func(a, b store.Transition) bool { return a.ID == b.ID })
	return p, nil
}

// withBeginning adds the start of the run that latest begins in the middle of.
// A power-on that has been retried for hours must not push out why it all began.
func (e *Explainer) withBeginning(latest []store.Transition) ([]store.Transition, error) {
	first := latest[0]
	of := store.HistoryQuery{Workflow: first.Workflow, Key: first.Key, After: first.ID, Limit: 1}
	start, _, err := e.Store.Search(store.Search{HistoryQuery: of, Newest: true, Mentions: string(machine.Pending), Examine: 10 * checkDepth})
	if err != nil || len(start) == 0 || start[0].UID != first.UID {
		return latest, err
	}
	of.After, of.Limit = start[0].ID-1, 4*firstTried
	head, _, err := e.Store.History(of)
	return append(slices.DeleteFunc(head, func(t store.Transition) bool { return t.ID >= first.ID }), latest...), err
}

func byID(a, b store.Transition) int { return cmp.Compare(a.ID, b.ID) }

func (p past) timeline() []store.Transition {
	all := append(append([]store.Transition{}, p.own...), p.checks...)
	slices.SortFunc(all, byID)
	return all[max(0, len(all)-shown):]
}

func (p past) run(workflow, uid string) []store.Transition {
	return slices.DeleteFunc(slices.Clone(p.own), func(t store.Transition) bool { return t.Workflow != workflow || t.UID != uid })
}

func (p past) lastRun(workflow string) []store.Transition {
	for _, t := range slices.Backward(p.own) {
		if t.Workflow == workflow {
			return p.run(workflow, t.UID)
		}
	}
	return nil
}

// lastFence is the latest run that sent a power command, or nil.
func (p past) lastFence() []store.Transition {
	for _, t := range slices.Backward(p.own) {
		if t.Workflow == remediationFlow && t.To == string(machine.Fencing) {
			return p.run(remediationFlow, t.UID)
		}
	}
	return nil
}

// enrich adds what only the history knows: each operation, and the runs whose objects are gone.
func (p past) enrich(found []finding) []finding {
	for i := range found {
		if f := &found[i]; f.Workflow == remediationFlow && f.uid != "" {
			p.tell(f, p.run(remediationFlow, f.uid))
		}
	}
	// The last run may have come to nothing, and then the one before it is why the node was rebooted.
	for _, run := range [][]store.Transition{p.lastFence(), p.lastRun(remediationFlow)} {
		if len(run) == 0 || slices.ContainsFunc(found, func(f finding) bool { return f.uid == run[0].UID }) {
			continue
		}
		found = slices.DeleteFunc(found, func(f finding) bool { return f.Reason == noRemediation })
		at := slices.IndexFunc(found, func(f finding) bool { return f.Workflow == updateFlow })
		found = slices.Insert(found, at, p.pastRemediation(run))
	}
	return p.enrichUpdates(found)
}

func (p past) pastRemediation(run []store.Transition) finding {
	first := run[0]
	f := finding{uid: first.UID, Account: view.Account{
		Workflow: remediationFlow, Object: remediationKind + first.Key, Key: first.Key, Past: true, Since: first.Time,
		Reason: "Gone", Summary: "it was removed before it had ended",
	}}
	var fenced, on bool
	for _, t := range run {
		if t.To == string(machine.Fencing) && f.Device == "" {
			_, f.Device, _ = strings.Cut(t.Reason, " through ")
			f.Since = t.Time
		}
		fenced = fenced || t.To == string(machine.Releasing)
		on = on || t.Effect == string(machine.PowerOn) || t.Effect == string(machine.Reboot)
		if ended := t.To == string(machine.Succeeded) || t.To == string(machine.Failed); ended && t.From != t.To {
			f.Reason, f.Summary, f.State = t.To, t.Reason, t.To
		}
	}
	p.tell(&f, run)
	switch fenced = fenced || f.State == string(machine.Succeeded) && f.Device != ""; {
	case p.observing && f.Device != "":
		f.clause = "would have been fenced at " + stamp(f.Since)
	case fenced && on:
		f.clause = "was fenced and rebooted at " + stamp(f.Since)
	case fenced:
		f.clause = "was fenced and left off at " + stamp(f.Since)
	case f.Device != "":
		f.clause = "got a power command at " + stamp(f.Since) + " but was not fenced"
	default:
		f.clause = "had a remediation at " + stamp(f.Since) + " that sent no power command"
	}
	if f.Cause != "" {
		f.clause += ", " + f.Cause
	}
	return f
}

// tell fills in a remediation's cause and operations from its transitions.
func (p past) tell(f *finding, run []store.Transition) {
	if len(run) == 0 {
		return
	}
	f.Cause = cmp.Or(p.trigger(run), f.Cause)
	operations(f, run)
	for _, t := range run {
		switch effect, _, _ := strings.Cut(t.Result, ": "); machine.Kind(effect) {
		case machine.PowerOff, machine.Reboot, machine.PowerOn, machine.ConfirmOff, machine.ConfirmOn, machine.WatchPower:
			f.DeviceSaid = t.Result
		}
	}
}

// trigger finds who asked for a run.
func (p past) trigger(run []store.Transition) string {
	first := run[0]
	for _, t := range slices.Backward(p.checks) {
		if t.Time.Sub(first.Time).Abs() > time.Minute {
			continue
		}
		for part := range strings.SplitSeq(t.Reason, "; ") {
			if why, _, found := strings.Cut(part, ": creating a "); found && strings.HasPrefix(why, first.Node+" ") {
				return "requested by NodeHealthCheck " + t.Key + " (" + why + ")"
			}
		}
	}
	return ""
}

// operations pairs each effect with its result, which the next transition bears.
func operations(f *finding, run []store.Transition) {
	f.Tried = nil
	for i, t := range run {
		if t.Effect == "" || t.Event == "gone" {
			continue
		}
		a := view.Attempt{Time: t.Time, What: t.Effect}
		if i+1 < len(run) && run[i+1].Seq == t.Seq+1 {
			a.Result = strings.TrimPrefix(run[i+1].Result, t.Effect+": ")
		}
		f.Tried = append(f.Tried, a)
	}
	f.Tried, f.Omitted = shorten(f.Tried)
}

func shorten(tried []view.Attempt) (kept []view.Attempt, omitted int) {
	if omitted = len(tried) - firstTried - lastTried; omitted <= 0 {
		return tried, 0
	}
	return slices.Delete(tried, firstTried, firstTried+omitted), omitted
}
