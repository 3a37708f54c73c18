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

// This file tells remediations from their transitions.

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
		effect, result, _ := strings.Cut(t.Result, ": ")
		if said := operation(effect, result); said.What == readPower {
			f.DeviceSaid = "power is " + said.Result
			if result == said.Result {
				f.DeviceSaid = "reading the power state: " + result
			}
		} else if kind := machine.Kind(effect); kind == machine.PowerOff || kind == machine.Reboot || kind == machine.PowerOn {
			f.DeviceSaid = t.Result
		}
	}
}

const readPower = "read power"

// operation words an effect. A reading's "ok" says only that the device answered, and would mislead.
func operation(effect, result string) view.Attempt {
	switch machine.Kind(effect) {
	case machine.ConfirmOff, machine.ConfirmOn, machine.WatchPower:
		for _, state := range []string{machine.CodeOn, machine.CodeOff} {
			if strings.HasPrefix(result, "ok ("+state) {
				result = state
			}
		}
		effect = readPower
	}
	return view.Attempt{What: effect, Result: result}
}

// trigger finds who asked for a run.
func (p past) trigger(run []store.Transition) string {
	first := run[0]
	for _, t := range slices.Backward(p.checks) {
		if t.Time.Sub(first.Time).Abs() > time.Minute {
			continue
		}
		if why, _, found := strings.Cut(t.Reason, ": creating a "); found {
			return "requested by NodeHealthCheck " + t.Key + ": " + why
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
		var result string
		if i+1 < len(run) && run[i+1].Seq == t.Seq+1 {
			result = strings.TrimPrefix(run[i+1].Result, t.Effect+": ")
		}
		a := operation(t.Effect, result)
		a.Time = t.Time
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
