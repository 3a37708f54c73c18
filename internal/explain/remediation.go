package explain

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/admin/view"
	"node-orchestrator.dev/orchestrator/internal/kube"
)

const (
	remediationKind = "FenceAgentsRemediation/"
	noRemediation   = "NoRemediation"
)

func (s *scene) remediation(name string, node *corev1.Node) (found []finding) {
	idle, isIdle := s.idle(remediationFlow)
	for _, r := range s.remediations[name] {
		key := informers.Key(r.CR)
		f := finding{Account: view.Account{Workflow: remediationFlow, Object: remediationKind + key, Key: key}, uid: string(r.UID)}
		if f.Cause = "requested by hand, or by another tool"; checkOf(r) != "" {
			f.Cause = "requested by NodeHealthCheck " + checkOf(r)
		}
		if r.Record != nil {
			describeRun(&f, r, name, node)
		} else {
			describeUnstarted(&f, r)
		}
		if isIdle && (r.Record == nil || r.Record.State != machine.Succeeded && r.Record.State != machine.Failed) {
			f.state, f.Reason, f.WaitingFor, f.Next = view.Waiting, idle.Reason, idle.Summary, ""
			f.clause = "has a remediation that we do not act on, because " + idle.Summary
		}
		found = append(found, f)
	}
	if len(found) > 0 {
		return found
	}
	if !isIdle {
		idle.Reason, idle.Summary = noRemediation, "it has no FenceAgentsRemediation"
	}
	return []finding{idle}
}

func checkOf(r Remediation) string {
	for _, owner := range r.OwnerReferences {
		if owner.Kind == "NodeHealthCheck" {
			return owner.Name
		}
	}
	return ""
}

func describeUnstarted(f *finding, r Remediation) {
	f.state, f.State, f.Reason, f.Since = view.Fencing, string(machine.Pending), "Pending", r.CreationTimestamp.Time
	f.Summary, f.clause = "it has not been looked at yet", "is about to be fenced"
	if c := meta.FindStatusCondition(r.Status.Conditions, fencing.ConditionProcessing); c != nil && c.Reason == "CheckpointUnreadable" {
		f.state, f.Reason, f.Summary, f.clause = view.Stuck, c.Reason, c.Message, "has a remediation whose checkpoint cannot be read"
		f.need(c.Reason, c.Message, r.kubectl("describe"))
	}
}

func (r Remediation) kubectl(verb string, more ...string) string {
	return shell("kubectl", append([]string{"-n", r.Namespace, verb, "fenceagentsremediation", r.Name}, more...)...)
}

func describeRun(f *finding, r Remediation, name string, node *corev1.Node) {
	record, d := r.Record, r.Record.Data
	f.State, f.Reason, f.Summary, f.Since = string(record.State), string(record.State), record.Reason, record.Since
	if f.Device = d.Plan.Agent; d.Plan.Address != "" {
		f.Device += " at " + d.Plan.Address
	}
	f.state, f.clause = view.Fencing, "is being fenced: "+record.Reason
	if f.Next = nextStep(record); record.Effect == nil {
		f.NextAt = d.Wait.At
	}

	switch {
	case record.State == machine.Invalid:
		f.state, f.Reason, f.clause = view.Stuck, d.Obstacle.Reason, "cannot be fenced: "+d.Obstacle.Message
		f.WaitingFor = "a person to mend the remediation or its Secret"
		f.need(f.Reason, f.clause, r.kubectl("edit"))
	case record.State == machine.Waiting:
		f.state, f.Reason, f.Summary, f.WaitingFor = view.Waiting, d.Obstacle.Reason, "the power command is held back", d.Obstacle.Message
		switch f.clause = "is not fenced yet: " + d.Obstacle.Message; f.Reason {
		case disruption.ReasonQuorumAtRisk:
			f.need(f.Reason, d.Obstacle.Message, r.kubectl("annotate", own.ApproveQuorumRiskAnnotation+"=true"))
		case "OwnNode":
			f.need(f.Reason, "cannot be fenced until a standby runs on another node", shell("kubectl", "get", "pods", "-A", "-o", "wide", "--field-selector", "spec.nodeName="+name))
		case "NodeRecovered":
			f.state = view.Recovering
		}
	case d.Indebted() && d.Stuck != "":
		f.state, f.Reason, f.clause = view.Stuck, "PowerOnStuck", "is not powered on again: "+d.Stuck
		f.need(f.Reason, d.Stuck+". Power-on is being retried; see to the machine, or give that up", r.kubectl("annotate", own.ForgivePowerOnAnnotation+"=true"))
	case record.State == machine.Succeeded, record.State == machine.Failed:
		describeEnd(f, r, name, node != nil && kube.Ready(node), node == nil)
	case record.State == machine.CleaningUp, record.State == machine.Removed:
		f.state, f.clause = view.Recovering, "is having its remediation removed"
	}
}

func describeEnd(f *finding, r Remediation, name string, ready, gone bool) {
	d, at := r.Record.Data, stamp(r.Record.Since)
	if f.Next = "the check deletes the remediation once the node is healthy, which lifts its taints"; checkOf(r) == "" {
		f.Next = "the node stays tainted until the remediation is deleted: " + r.kubectl("delete")
	}
	switch {
	case d.Success == "" && (ready || gone):
		f.state, f.Reason, f.clause = view.Recovering, d.Failure.Reason, "was not fenced: "+d.Failure.Message
	case d.Success == "":
		f.state, f.Reason, f.clause = view.Stuck, d.Failure.Reason, "could not be fenced: "+d.Failure.Message
		// A check that has given up on it has gone on to another step, or says so itself.
		if _, escalated := r.Annotations[fencing.TimedOutAnnotation]; escalated {
			f.state = view.Failing
		} else {
			f.need(f.Reason, f.clause, command("retry", name))
		}
	case !ready && (d.Power == machine.Forgiven || d.Power == machine.Unverified):
		f.state, f.clause = view.Off, "was fenced at "+at+" and may be left off: "+d.Stuck
	case !ready && d.Plan.Command == machine.PowerOff && !d.Plan.Restore:
		f.state, f.clause = view.Off, "was fenced at "+at+" and left off, as its remediation asks"
	case !ready:
		f.state, f.clause = view.Recovering, "was fenced at "+at+", and is not Ready yet"
	default:
		f.state, f.clause = view.Recovering, "was fenced at "+at+" and is Ready, but tainted while its remediation exists"
	}
	if d.Failure.Reason == machine.ReasonWrongDevice {
		f.state, f.attention = view.Stuck, nil
		f.need(d.Failure.Reason, d.Failure.Message, command("bmc", name))
	}
}

// nextStep says what follows if the present step goes well.
func nextStep(record *machine.Record) string {
	d := record.Data
	afterRelease := "finish, leaving the machine as it is"
	if d.Plan.Restore {
		afterRelease = "power the machine on"
	}
	switch record.State {
	case machine.Invalid:
		return "start by itself once that is mended"
	case machine.Waiting:
		return "fence the node once that has passed"
	case machine.Fencing:
		if d.Plan.Command == machine.Reboot || !d.Plan.Readable {
			return "release the workloads if the agent reports success"
		}
		return "check that the machine is off"
	case machine.Confirming, machine.WatchingLease:
		return "release the workloads once the machine is certainly off"
	case machine.AwaitingRetry, machine.AwaitingBoot:
		return fmt.Sprintf("attempt %d of %d", d.Attempts+1, cmp.Or(d.Plan.MaxAttempts, 1))
	case machine.Releasing, machine.AwaitingEviction:
		return afterRelease
	case machine.Quiescing:
		return "read the power state"
	case machine.PoweringOn:
		return "check that the machine is on"
	case machine.AwaitingRestore:
		return "try again to restore power"
	case machine.Restoring, machine.WatchingPower, machine.AwaitingReturn:
		return "finish"
	}
	return ""
}

// powerOf is what a run knows of the power, or nil if it has touched nothing.
func powerOf(record *machine.Record) *view.Power {
	if record == nil {
		return nil
	}
	p := &view.Power{State: "unknown", Source: remediationFlow, At: record.At}
	switch d := record.Data; {
	case d.Power == machine.Restored, record.State == machine.WatchingPower:
		p.State = "on"
	case d.Stuck == "" && (record.State == machine.PoweringOn || record.State == machine.Restoring):
	case d.SeenOff:
		p.State = "off"
	case !d.Touched && record.State != machine.Fencing:
		return nil
	}
	return p
}
