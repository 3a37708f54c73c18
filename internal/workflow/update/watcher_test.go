package update

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	api "node-orchestrator.dev/orchestrator/api/update/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/internal/engine"
)

// restingNode is in pool a, and is up to date.
func restingNode(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: "uid", Labels: map[string]string{"pool": "a"},
		Annotations: map[string]string{
			api.WantedAnnotation: "stabilize", api.ActiveAnnotation: "stabilize", api.StateAnnotation: "ready", api.AvailableKey: "false",
			api.OperatorVersionAnnotation: "1.0.0-alpha", api.PlatformVersionAnnotation: "1.0.0-alpha", api.RunningVersionAnnotation: "1.20.0",
		},
	}}
	node.Status.Conditions, node.Status.NodeInfo.BootID = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}, "boot"
	return node
}

func poolPolicy(pool string) *Policy {
	policy := &Policy{ObjectMeta: metav1.ObjectMeta{Name: pool, UID: types.UID(pool), Generation: 1}}
	policy.Spec.Selector.MatchLabels = map[string]string{"pool": pool}
	return policy
}

// pools has the policies a and b, and notes the passes that are asked for.
type pools struct {
	Caches
	pinned string
	shown  api.NodeUpdatePolicyStatus
	woken  []string
}

func (p *pools) Policies() []*Policy {
	a := poolPolicy("a")
	a.Spec.Version, a.Status = p.pinned, p.shown
	return []*Policy{a, poolPolicy("b")}
}

func (*pools) Node(name string) *corev1.Node { return restingNode(name) }

func (p *pools) Wake(key string)                     { p.woken = append(p.woken, key) }
func (p *pools) Deleted(key string)                  { p.Wake(key) }
func (p *pools) Changed(key string, _ engine.Object) { p.Wake(key) }

func TestAChangeWakesOnlyWhatItConcerns(t *testing.T) {
	const forB = `{"format":1,"uid":"uid","state":"Soaking","data":{"attempt":{"policyUID":"b"}}}`
	annotate := func(key, value string) func(*corev1.Node) {
		return func(n *corev1.Node) { n.Annotations[key] = value }
	}
	fail := func(n *corev1.Node) { n.Status.Conditions = nil }
	for name, c := range map[string]struct {
		checkpoint, pinned string
		change             func(*corev1.Node)
		want               string
	}{
		"a taint":             {change: func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "k"}} }},
		"a counted fence":     {change: annotate(own.FencesAnnotation, "now"), checkpoint: forB},
		"not Ready":           {change: fail, want: "a"},
		"another pool":        {change: func(n *corev1.Node) { n.Labels["pool"] = "b" }, want: "a b"},
		"an update":           {change: annotate(api.AvailableKey, "true"), want: "n a"},
		"garbage":             {change: annotate(api.StateAnnotation, "?"), want: "n a"},
		"an abort":            {change: annotate(own.AbortAnnotation, ""), want: "n a"},
		"a stray pin":         {change: annotate(api.PinnedVersionAnnotation, "1.2.3"), want: "n a"},
		"a missing pin":       {change: fail, pinned: "1.2.3", want: "n a"},
		"under way for b":     {change: fail, checkpoint: forB, want: "n a b"},
		"a removed record":    {change: func(n *corev1.Node) { delete(n.Annotations, own.CheckpointAnnotation) }, checkpoint: forB, want: "n a b"},
		"an unreadable one":   {change: annotate(own.CheckpointAnnotation, "{"), want: "n a"},
		"a quorum's approval": {change: annotate(own.ApproveQuorumRiskAnnotation, ""), want: "a"},
	} {
		p, before := &pools{pinned: c.pinned}, restingNode("n")
		if c.checkpoint != "" {
			before.Annotations[own.CheckpointAnnotation] = c.checkpoint
		}
		after := before.DeepCopy()
		c.change(after)
		(&Watcher{Caches: p, Reader: &Reader{}, Nodes: p, Rollouts: p, WakeRollout: p.Wake}).NodeChanged("n", before, after)
		if got := strings.Join(p.woken, " "); got != c.want {
			t.Errorf("%s wakes %q, want %q", name, got, c.want)
		}
	}
}

func TestFencingPassesByARolloutThatHasNothingToDo(t *testing.T) {
	for _, c := range []struct {
		generation  int64
		first, want string
	}{{1, "", "b"}, {1, "Idle", "b"}, {1, "Waiting", "a a a b"}, {1, "Draining", "a a a b"}, {0, "", "a a a b"}} {
		p := &pools{shown: api.NodeUpdatePolicyStatus{ObservedGeneration: c.generation}}
		if c.first != "" {
			p.shown.Nodes = []api.NodeStatus{{Name: "other", State: c.first}}
		}
		w, failed := &Watcher{Caches: p, Reader: &Reader{}, Nodes: p, Rollouts: p, WakeRollout: p.Wake}, restingNode("n")
		failed.Status.Conditions = nil
		w.NodeChanged("n", restingNode("n"), failed)
		w.FencingChanged("n")
		w.Reconsider()
		if got := strings.Join(p.woken, " "); got != c.want {
			t.Errorf("with %+v it wakes %q", c, got)
		}
	}
}

// BenchmarkPlan is the work of a pass over 5,000 nodes that are up to date, or all wait.
func BenchmarkPlan(b *testing.B) {
	for state, available := range map[string]string{"Idle": "false", "Waiting": "true"} {
		b.Run(state, func(b *testing.B) {
			scene := Scene{Policies: []*Policy{poolPolicy("a")}, Fenced: func(string) bool { return false }, Now: time.Now()}
			for i := range 5000 {
				node := restingNode(fmt.Sprintf("node-%04d", i*7919%5000))
				node.Annotations[api.AvailableKey] = available
				node.Annotations[own.CheckpointAnnotation] = `{"format":1,"uid":"uid","state":"` + state + `"}`
				scene.Nodes = append(scene.Nodes, node)
			}
			var r Reader
			b.ReportAllocs()
			for b.Loop() {
				if status := r.Inspect(scene)[0].Status; status.Selected != 5000 {
					b.Fatal(status.Selected)
				}
			}
		})
	}
}
