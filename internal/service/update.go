package service

import (
	"context"
	"maps"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/fsm/disruption"
	"node-orchestrator.dev/orchestrator/fsm/rollout"
	machine "node-orchestrator.dev/orchestrator/fsm/update"
	"node-orchestrator.dev/orchestrator/informers"
	"node-orchestrator.dev/orchestrator/internal/drain"
	"node-orchestrator.dev/orchestrator/internal/engine"
	"node-orchestrator.dev/orchestrator/internal/gate"
	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/internal/metrics"
	"node-orchestrator.dev/orchestrator/internal/nodelease"
	"node-orchestrator.dev/orchestrator/internal/notice"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
	"node-orchestrator.dev/orchestrator/internal/workflow/update"
	"node-orchestrator.dev/orchestrator/internal/workflow/update/cluster"
)

const (
	updateWorkers  = 16
	rolloutWorkers = 4
)

// updates wires the update workflow: a machine for each node, and one for each policy.
type updates struct {
	*service
	cluster  *cluster.Cluster
	notices  *notice.Sender
	loop     *engine.Loop[machine.Data, machine.Facts, machine.Effect]
	rollouts *engine.Loop[rollout.Data, rollout.Facts, rollout.Effect]
}

func newUpdates(s *service) workflow {
	m, r := machine.Machine(), rollout.Machine()
	u := &updates{service: s, notices: notice.NewSender(s.clients.Core, s.Namespace, s.Log)}
	u.cluster = &cluster.Cluster{
		Clients: s.clients, NodeCache: s.nodes, Source: s.policy,
		PolicyCache: informers.New(s.clients.Own, cluster.Resource, &update.Policy{}, s.Log, informers.Options[*update.Policy]{}),
		Remediating: func(node string) bool { return len(s.remediations.crs.OnNode(node)) > 0 },
	}
	u.loop = &engine.Loop[machine.Data, machine.Facts, machine.Effect]{
		Journal: engine.Journal[machine.Data, machine.Facts, machine.Effect]{Machine: m, Store: s.store},
		Workers: updateWorkers, Log: s.Log.With("workflow", m.Name),
		Committed: func(previous, next machine.Record) { s.metrics.Transition(m.Name, previous.State, next.State) },
	}
	u.rollouts = &engine.Loop[rollout.Data, rollout.Facts, rollout.Effect]{
		Journal: engine.Journal[rollout.Data, rollout.Facts, rollout.Effect]{Machine: r, Store: s.store},
		Workers: rolloutWorkers, Log: s.Log.With("workflow", r.Name),
		Committed: func(previous, next rollout.Record) { s.metrics.Transition(r.Name, previous.State, next.State) },
	}
	s.updates, s.caches, s.tasks = u, append(s.caches, u.cluster.PolicyCache), append(s.tasks, u.notices.Run)
	s.metrics.WatchUpdates(u.census)

	s.nodes.OnChange(u.nodeChanged)
	u.cluster.PolicyCache.OnChange(u.policyChanged)
	s.remediations.crs.OnChange(func(_ string, before, after *remediation.CR) {
		for _, cr := range []*remediation.CR{before, after} {
			if cr == nil || before != nil && after != nil && before.UID == after.UID {
				continue
			}
			if node := s.nodes.Get(remediation.NodeOf(cr)); node != nil && update.Involved(node) {
				u.loop.Wake(node.Name)
			}
			u.reconsider()
		}
	})
	return u
}

func (u *updates) nodeChanged(name string, before, after *corev1.Node) {
	if before != nil && after != nil && before.UID == after.UID && update.Read(before) == update.Read(after) &&
		maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations) {
		return // A heartbeat.
	}
	switch {
	case (before == nil || !update.Involved(before)) && (after == nil || !update.Involved(after)):
	case after == nil:
		u.loop.Deleted(name)
	default:
		u.loop.Changed(name, update.ObjectOf(after))
	}
	u.reconsider()
}

func (u *updates) policyChanged(name string, before, after *update.Policy) {
	if after == nil {
		u.rollouts.Deleted(name)
	} else {
		u.rollouts.Changed(name, update.RolloutObjectOf(after))
	}
	// The start of a deletion raises the generation too.
	if before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
		for _, node := range u.involved() {
			u.loop.Wake(node)
		}
		u.reconsider()
	}
}

func (u *updates) involved() (names []string) {
	for _, node := range u.nodes.List() {
		if update.Involved(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (u *updates) policyNames() (names []string) {
	for _, policy := range u.cluster.Policies() {
		names = append(names, policy.Name)
	}
	return names
}

// reconsider wakes the rollouts, which wake their nodes.
func (u *updates) reconsider() {
	for _, name := range u.policyNames() {
		u.rollouts.Wake(name)
	}
}

func (u *updates) sweep() {
	u.loop.Sweep(func(name string) bool { return u.nodes.Get(name) != nil })
	u.rollouts.Sweep(func(name string) bool { return u.cluster.Policy(name) != nil })
}

func (u *updates) table() (string, *fsm.Table) {
	return u.loop.Journal.Machine.Name, u.loop.Journal.Machine.Table
}

func (u *updates) highestEpoch() uint64 {
	_, epoch := update.ClaimsOf(u.nodes.List())
	for _, policy := range u.cluster.Policies() {
		if record := update.RolloutRecordOf(policy); record != nil {
			epoch = max(epoch, record.Epoch)
		}
	}
	return epoch
}

func (u *updates) census() metrics.Updates {
	census := metrics.Updates{Halted: map[string]bool{}}
	if !u.elector.IsLeader() {
		return census
	}
	for _, node := range u.nodes.List() {
		if !update.Involved(node) {
			continue
		}
		host := metrics.Host{Name: node.Name, Node: update.Read(node)}
		if record := update.RecordOf(node); record != nil {
			host.Record = *record
		}
		census.Hosts = append(census.Hosts, host)
	}
	for _, policy := range u.cluster.Policies() {
		record := update.RolloutRecordOf(policy)
		census.Halted[policy.Name] = record != nil && record.State == rollout.Halted
	}
	return census
}

func (u *updates) lead(ctx context.Context, t term) error {
	drainer, err := drain.New(u.clients.Config, u.clients.HTTP)
	if err != nil {
		return err
	}
	w := &update.Workflow{
		Caches: u.cluster, API: u.cluster, Drainer: drainer, Gate: gate.Gate{Core: u.clients.Core, Namespace: u.Namespace},
		Leases: cluster.Leases{Client: nodelease.Client{Clients: u.clients, Namespace: nodelease.Namespace()}},
		Ledger: t.ledger, Leader: u.elector, Events: u.events, Notices: u.notices, Clock: kube.Clock{},
		WakeNode: u.loop.Wake, WakeRollout: u.rollouts.Wake, OwnNode: u.NodeName,
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return u.rollouts.Lead(ctx, t.ledger.Epoch(), update.Rollouts{Workflow: w}, u.policyNames)
	})
	group.Go(func() error {
		return u.loop.Lead(ctx, t.ledger.Epoch(), update.Nodes{Workflow: w}, func() []string {
			names := u.involved()
			// A claim is made before its commit, so its Node may be gone without a trace.
			for _, claim := range t.ledger.Claims() {
				if claim.Kind == disruption.Updates {
					names = append(names, claim.Holder)
				}
			}
			return names
		})
	})
	return group.Wait()
}
