package remediation

import (
	"cmp"
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"node-orchestrator.dev/orchestrator/actions/fence"
	"node-orchestrator.dev/orchestrator/fsm"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
)

// This file holds the effects that talk to the fence device.

// defaultLeaseDuration is the kubelet's, for a Lease that states none.
const defaultLeaseDuration = 40 * time.Second

var actions = map[machine.Kind]fence.Action{machine.PowerOff: fence.Off, machine.Reboot: fence.Reboot, machine.PowerOn: fence.On}

var outcomes = map[fence.Outcome]fsm.Outcome{fence.OK: fsm.OK, fence.Failed: fsm.Failed, fence.Unknown: fsm.Unknown, fence.NotRun: fsm.NotRun}

// command sends off, reboot or on.
func (j job) command(ctx context.Context) fsm.Result {
	if err := j.yield(ctx); err != nil {
		return ended(fsm.NotRun, err)
	}
	device, err := j.open(ctx)
	if err != nil {
		return ended(fsm.NotRun, err)
	}
	return resultOf(j.Devices.Run(ctx, fence.Command{Device: device, Action: actions[j.effect.Kind], Timeout: j.plan.Timeout, Guard: j.guard}))
}

// guard runs at the last moment before a power command. A device takes no
// fencing token, so the age of our Lease is checked last of all.
func (j job) guard(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if err := j.stillWanted(ctx); err != nil {
		return err
	}
	var err error
	if j.effect.Kind == machine.PowerOn {
		_, err = j.bootID(ctx)
	} else {
		err = j.taint(ctx)
	}
	if err = cmp.Or(err, j.handsOff(ctx)); err != nil {
		return err
	}
	return j.Leader.Leading()
}

func resultOf(run fence.Result) fsm.Result {
	result := fsm.Result{Outcome: outcomes[run.Outcome], Detail: run.Output}
	switch {
	case run.Err != nil:
		return ended(result.Outcome, run.Err)
	case run.Outcome == fence.OK && run.Power == fence.PowerOn:
		result.Code, result.Detail = machine.CodeOn, ""
	case run.Outcome == fence.OK && run.Power == fence.PowerOff:
		result.Code, result.Detail = machine.CodeOff, ""
	case run.TimedOut && run.Untouched:
		result.Code = machine.CodeUnanswered
	case run.TimedOut:
		result.Code = machine.CodeTimedOut
	case run.Untouched && run.Outcome != fence.OK && run.Outcome != fence.NotRun:
		result.Code = machine.CodeUntouched
	}
	return result
}

// read asks for the power state until it is the one hoped for or the effect's
// patience is over, and returns the last answer.
func (j job) read(ctx context.Context, hope string) fsm.Result {
	device, err := j.open(ctx)
	if ctx.Err() != nil {
		return cutShort()
	}
	if err != nil {
		return ended(fsm.NotRun, err)
	}
	var last fsm.Result
	// A device that has just taken the off will answer, and a release waits for that.
	urgent := j.effect.Kind == machine.ConfirmOff && j.afterSuccess()
	err = j.repeat(ctx, j.effect.Patience, func() bool {
		last = resultOf(j.Devices.Run(ctx, fence.Command{Device: device, Action: fence.Status, Timeout: j.plan.Timeout, Urgent: urgent}))
		urgent = false
		return last.Code == hope
	})
	if err != nil && last.Code != hope {
		return cutShort()
	}
	return last
}

// confirmOff sees the device off, and asks whether the kubelet could still be alive.
func (j job) confirmOff(ctx context.Context) fsm.Result {
	result := j.read(ctx, machine.CodeOff)
	if result.Code != machine.CodeOff {
		return result
	}
	lease, err := j.lease(ctx)
	switch {
	case err != nil:
		return offUnproven(err)
	case lease != nil && j.Clock.Now().Sub(lease.Spec.RenewTime.Time) < durationOf(lease):
		result.Code, result.Detail = machine.CodeLeaseFresh, renewalOf(lease)
	}
	return result
}

// watchLease gives a living kubelet the time to renew its Lease. If it does,
// the device that we switched off is not this node's.
func (j job) watchLease(ctx context.Context) fsm.Result {
	lease, err := j.lease(ctx)
	renewed := func() bool { return err == nil && lease != nil && renewalOf(lease) != j.effect.Renewal }
	if err == nil && lease != nil && !renewed() {
		if j.repeat(ctx, renewalPeriod(lease), func() bool { lease, err = j.lease(ctx); return renewed() || err != nil }) != nil {
			return cutShort()
		}
	}
	switch {
	case err != nil:
		// If we cannot reach the API server, perhaps the kubelet could not either.
		return offUnproven(err)
	case renewed():
		return fsm.Result{Outcome: fsm.OK, Code: machine.CodeAlive}
	}
	return j.read(ctx, machine.CodeOff)
}

// renewalPeriod is the time within which a kubelet renews: a quarter of the duration, plus some jitter.
func renewalPeriod(lease *coordinationv1.Lease) time.Duration {
	period := min(durationOf(lease), 10*defaultLeaseDuration) / 4
	return period + period/10 + poll/2
}

func offUnproven(err error) fsm.Result {
	result := ended(fsm.Failed, err)
	result.Code, result.Detail = machine.CodeLeaseUnread, "cannot read the node's Lease: "+result.Detail
	return result
}

// lease returns the node's Lease, or nil if it has none that was ever renewed.
func (j job) lease(ctx context.Context) (*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	lease, err := j.API.GetNodeLease(ctx, j.target.Name)
	if lease == nil || lease.Spec.RenewTime == nil {
		return nil, err
	}
	return lease, nil
}

func renewalOf(lease *coordinationv1.Lease) string {
	return lease.Spec.RenewTime.UTC().Format(time.RFC3339Nano)
}

func durationOf(lease *coordinationv1.Lease) time.Duration {
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		return time.Duration(*seconds) * time.Second
	}
	return defaultLeaseDuration
}
