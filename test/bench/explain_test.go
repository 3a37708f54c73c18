package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	update "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/admin/view"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/store"
)

const chassisTemplate = `
apiVersion: fence-agents-remediation.medik8s.io/v1alpha1
kind: FenceAgentsRemediationTemplate
metadata: {name: fence}
spec: {template: {spec: {agent: fence_builtin_redfish, sharedparameters: %s, nodeparameters: {--systems-uri: %s}}}}
`

const pausedRollout = `
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: all}
spec: {selector: {}, pause: {by: bench, reason: every node is to wait}}
`

// BenchmarkExplainAmong5000Nodes times the admin API's answers, and the commands, with
// 100,000 history entries. Every node has a fence device, is under a health check and
// waits for an update. Each status is built anew. With -short, all is a fiftieth the size.
func BenchmarkExplainAmong5000Nodes(b *testing.B) {
	nodes, entries, samples := 5000, 100_000, 20
	if testing.Short() {
		nodes, entries, samples = nodes/50, entries/50, 2
	}
	ctx, c := b.Context(), sandbox.ForTest(b, sandbox.Options{CRDs: []string{"deploy/crds"}})
	name := func(i int) string { return fmt.Sprintf("node-%04d", i%nodes) }
	must := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	must(inParallel(nodes, 16, func(i int) error {
		_, err := c.Core.Nodes().Create(ctx, outdatedNode(name(i), i/40), metav1.CreateOptions{})
		return err
	}))
	// The devices are listed and never asked.
	chassis, systems := bmc.NewRedfish(bmc.NewMachine("chassis")), map[string]string{}
	b.Cleanup(chassis.Close)
	for i := range nodes {
		systems[name(i)] = "/redfish/v1/Systems/" + name(i)
	}
	shared, sharedErr := json.Marshal(chassis.Params())
	each, eachErr := json.Marshal(systems)
	must(errors.Join(sharedErr, eachErr, c.Apply(ctx, fmt.Appendf(nil, chassisTemplate, shared, each))))
	replica, err := c.NewReplica(sandbox.ReplicaOptions{Args: []string{"--device-check-interval=0"}})
	must(err)
	must(fillHistory(replica.DataDir, entries, name))
	must(replica.Start())
	must(replica.WaitReady(ctx))
	watchPool(b, c, "all", nodes, 5*time.Minute, false)
	must(c.Apply(ctx, []byte(pausedRollout)))
	for queued := 0; queued < nodes; queued += 500 {
		// By the metrics, so that the first answer that is timed is the first of all.
		sandbox.Eventually(b, func(ctx context.Context) error {
			time.Sleep(time.Second)
			metrics, err := replica.Metrics(ctx)
			if err == nil && waitingNodes(metrics) < min(nodes, queued+500) {
				err = fmt.Errorf("%d nodes are in line", waitingNodes(metrics))
			}
			return err
		})
	}

	get := func(path, want string) {
		body, err := replica.Admin(ctx, path)
		if must(err); !strings.Contains(string(body), want) {
			b.Fatalf("want %q in %.2000s", want, body)
		}
	}
	run := func(want string, args ...string) {
		command, err := c.Command(ctx, args...)
		must(err)
		output, err := command.CombinedOutput()
		if err != nil || !strings.Contains(string(output), want) {
			b.Fatalf("%v: want %q in %.2000s", err, want, output)
		}
	}
	counts, err := json.Marshal(map[view.State]int{view.Outdated: nodes})
	must(err)
	answers := []struct {
		name string
		ask  func(sample int)
	}{
		{"explain", func(i int) { get("/api/v1/nodes/"+name(i*163), "was fenced and rebooted") }},
		{"first-view", func(int) { get("/", "<html"); get("/api/v1/status", string(counts)) }},
		{"explain-command", func(i int) { run("was fenced and rebooted", "explain", name(i*163)) }},
	}
	took := map[string][]time.Duration{}
	for b.Loop() {
		for i := range samples {
			for _, answer := range answers {
				start := time.Now()
				answer.ask(i)
				took[answer.name] = append(took[answer.name], time.Since(start))
			}
			time.Sleep(600 * time.Millisecond) // longer than a status is reused
		}
	}
	get("/api/v1/status", fmt.Sprintf(`"devices":{"total":%d,`, nodes))
	b.ReportMetric(0, "ns/op")
	for name, times := range took {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-median-ms")
		b.ReportMetric(times[len(times)-1].Seconds()*1000, name+"-max-ms")
	}
}

func inParallel(n, workers int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func outdatedNode(name string, rack int) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"pool": "all", sandbox.RackLabel: fmt.Sprint("rack-", rack), update.InterfaceVersionLabel: "2.0.0"},
			Annotations: map[string]string{
				update.WantedAnnotation: "stabilize", update.ActiveAnnotation: "stabilize", update.StateAnnotation: "ready", update.AvailableKey: "true",
				update.OperatorVersionAnnotation: "1.0.0", update.PlatformVersionAnnotation: "1.0.0",
				update.RunningVersionAnnotation: "1.20.3", update.OfferedVersionAnnotation: "1.21.0",
			},
		},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}, NodeInfo: corev1.NodeSystemInfo{BootID: name},
		},
	}
}

// waitingNodes reads how many update machines have gone from Idle to Waiting.
func waitingNodes(metrics string) (n int) {
	for line := range strings.Lines(metrics) {
		if series, value, _ := strings.Cut(line, " "); strings.Contains(series, "transitions_total") &&
			strings.Contains(series, `to="Waiting"`) && strings.Contains(series, `workflow="update"`) {
			var count int
			_, _ = fmt.Sscan(value, &count) // What is no number counts for nothing.
			n += count
		}
	}
	return n
}

// fillHistory gives the nodes, in turn, remediations of ten entries each, two of them the check's.
func fillHistory(dir string, entries int, name func(int) string) error {
	s, err := store.Open(dir, store.Options{})
	if err != nil {
		return err
	}
	steps := []store.Transition{
		{From: "Pending", To: "Fencing", Effect: "power off", Reason: "attempt 1 of 5: power off through fence_builtin_redfish at 127.0.0.1"},
		{To: "Confirming", Effect: "confirm off", Result: "power off: ok: Powered off", Reason: "checking that the machine is off"},
		{To: "Releasing", Effect: "release workloads", Result: "confirm off: ok (off)", Reason: "the machine is off; releasing the node's workloads"},
		{To: "PoweringOn", Effect: "power on", Result: "release workloads: ok: deleted 30 pods", Reason: "powering the machine on"},
		{To: "Restoring", Effect: "confirm on", Result: "power on: ok: Powered on", Reason: "checking that the machine is on"},
		{To: "Succeeded", Result: "confirm on: ok (on)", Reason: "the node was fenced and its workloads were released"},
		{To: "CleaningUp", Effect: "remove taints", Reason: "the remediation is being deleted; removing its taints"},
		{To: "Removed", Result: "remove taints: ok", Reason: "the taints are removed"},
	}
	runs := entries / (len(steps) + 2)
	err = inParallel(runs, 512, func(i int) error {
		node, at := name(i), time.Now().Add(time.Duration(i-runs)*time.Minute)
		check := store.Transition{Time: at, Workflow: "health", Key: "all", To: "Acting", Effect: "create " + node}
		create, remove := check, check
		create.Reason, remove.Reason = node+" has been failing: creating a FenceAgentsRemediation from fence", node+" has recovered: deleting its remediations"
		run := []store.Transition{create}
		for seq, t := range steps {
			t.Time, t.Workflow, t.Key, t.UID, t.Node, t.Seq = at, "remediation", "default/"+node, fmt.Sprint("uid-", i), node, uint64(seq+1)
			run = append(run, t)
		}
		for _, t := range append(run, remove) {
			if err := s.Append(&t); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, s.Close())
}
