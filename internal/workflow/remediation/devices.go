package remediation

import (
	"context"
	"errors"
	"sync"
	"time"

	"node-orchestrator.dev/orchestrator/actions/fence"
	"node-orchestrator.dev/orchestrator/fsm"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
)

// reuseDevice is how long a resolved device serves further commands without
// its Secrets being read again.
const reuseDevice = 500 * time.Millisecond

// resolved holds, in memory only, each running remediation's latest device.
type resolved struct {
	mu    sync.Mutex
	byKey map[string]resolvedDevice
}

type resolvedDevice struct {
	fence.Device
	uid string
	at  time.Time
}

func (r *resolved) put(key string, device resolvedDevice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey == nil {
		r.byKey = map[string]resolvedDevice{}
	}
	r.byKey[key] = device
}

func (r *resolved) get(key string) resolvedDevice {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byKey[key]
}

func (r *resolved) forget(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byKey, key)
}

// open returns the device that the job's command goes to.
func (j job) open(ctx context.Context) (fence.Device, error) {
	last := j.resolved.get(j.key)
	known := last.uid == j.record.UID && last.Agent == j.plan.Agent && last.Fingerprint == j.plan.Device
	if age := j.Clock.Now().Sub(last.at); known && (age >= 0 && age < reuseDevice || j.afterSuccess()) {
		return last.Device, nil
	}
	device, err := j.resolve(ctx)
	// Deleting a namespace, or a file of manifests, takes the Secret along with
	// the remediation. That must not keep the machine off.
	restoring := j.effect.Kind == machine.PowerOn || j.effect.Kind == machine.ConfirmOn || j.effect.Kind == machine.WatchPower
	if _, broken := errors.AsType[*fence.Problem](err); broken && known && restoring {
		return last.Device, nil
	}
	return device, err
}

// afterSuccess reports the reading that follows a command which the device has
// accepted, and so with credentials that have just been proved.
func (j job) afterSuccess() bool {
	switch d := j.record.Data; j.record.From {
	case machine.Fencing:
		return j.effect.Kind == machine.ConfirmOff && d.Last == fsm.OK
	case machine.PoweringOn:
		return j.effect.Kind == machine.ConfirmOn && j.effect.Patience > 0 && !d.OnFailed
	}
	return false
}

func (j job) resolve(ctx context.Context) (fence.Device, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	cr := j.Caches.Remediation(j.key)
	if cr == nil || string(cr.UID) != j.record.UID {
		var err error
		if cr, err = j.API.GetRemediation(ctx, j.key); err != nil {
			return fence.Device{}, err
		}
	}
	if cr == nil || string(cr.UID) != j.record.UID {
		return fence.Device{}, errWithdrawn
	}
	for {
		device, err := j.device(ctx, cr, j.target.Name, j.plan)
		// After a restart the agent has yet to describe itself, and Resolve waits only briefly.
		if !errors.Is(err, fence.ErrLoading) || j.Clock.Sleep(ctx, poll/10) != nil {
			return device, err
		}
	}
}
