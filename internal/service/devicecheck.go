package service

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	health "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/remediation"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/devicecheck"
	"node-orchestrator.dev/orchestrator/internal/workflow/health/cluster"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
)

// assembleChecker wires the device checks, and the cache of NodeHealthChecks that they share with the health workflow.
func (s *service) assembleChecker() {
	s.checks = informers.New(s.clients.Health, cluster.Resource, &health.NodeHealthCheck{}, s.Log, informers.Options[*health.NodeHealthCheck]{})
	templates := informers.New(s.clients.Fencing, devicecheck.Resource, &devicecheck.Template{}, s.Log, informers.Options[*devicecheck.Template]{})
	fences := &fences{nodes: map[string]bool{}}
	source := &devicecheck.Cluster{
		Clients: s.clients, Namespace: s.Namespace, TemplateCache: templates, CheckCache: s.checks, NodeCache: s.nodes, Unfinished: fences.snapshot,
	}
	s.checker = &devicecheck.Checker{
		Caches: yielding{source, s.fencingRival}, API: source, Devices: s.devices, Events: s.events, Log: s.Log,
		Interval: s.DeviceCheckInterval, Passive: !slices.Contains(s.Workflows, "remediation"),
	}
	if s.checker.Passive && !slices.Contains(s.Workflows, "health") {
		return // Its caches stay empty, so it has nothing to do.
	}
	s.caches = append(s.caches, s.checks, templates)
	s.metrics.WatchDevices(s.checker.Report)

	templates.OnChange(func(string, *devicecheck.Template, *devicecheck.Template) { s.checker.Changed() })
	s.checks.OnChange(func(_ string, before, after *health.NodeHealthCheck) {
		if before == nil || after == nil || before.Generation != after.Generation || before.UID != after.UID {
			s.checker.Changed()
		}
	})
	s.nodes.OnChange(func(_ string, before, after *corev1.Node) {
		if before == nil || after == nil || !maps.Equal(before.Labels, after.Labels) || before.Status.NodeInfo.SystemUUID != after.Status.NodeInfo.SystemUUID {
			s.checker.Changed()
		}
	})
	s.remediations.crs.OnChange(func(_ string, before, after *remediation.CR) {
		for _, cr := range []*remediation.CR{before, after} {
			if cr == nil {
				continue
			}
			if node := remediation.NodeOf(cr); fences.set(node, s.remediations.crs.OnNode(node)) {
				s.checker.FenceChanged(node)
			}
		}
	})
}

// yielding hides the templates while FAR runs, since their status and their devices are then its own.
type yielding struct {
	devicecheck.Caches
	rival func() string
}

func (y yielding) Templates() []*devicecheck.Template {
	if y.rival() != "" {
		return nil
	}
	return y.Caches.Templates()
}

// fences is the answer to devicecheck.Caches.Fences, kept up to date because it is asked for often.
type fences struct {
	mu    sync.Mutex
	nodes map[string]bool
}

// set takes all of a node's remediations, and reports whether they change the answer.
func (f *fences) set(node string, crs []*remediation.CR) bool {
	var unfinished, using bool
	for _, cr := range crs {
		state := machine.Pending
		if record := remediation.RecordOf(cr); record != nil {
			state = record.State
		}
		switch state {
		case machine.Succeeded, machine.Failed, machine.CleaningUp, machine.Removed:
		case machine.Invalid, machine.Waiting, machine.AwaitingRestore:
			unfinished = true // These may last for days, which must not stop the checks of a whole switch.
		default:
			unfinished, using = true, true
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	wasUsing, wasUnfinished := f.nodes[node]
	if f.nodes[node] = using; !unfinished {
		delete(f.nodes, node)
	}
	return using != wasUsing || unfinished != wasUnfinished
}

func (f *fences) snapshot() map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.nodes)
}
