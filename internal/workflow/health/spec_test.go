package health

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
)

func TestParseNamesWhatIsWrong(t *testing.T) {
	const template, step = "remediationTemplate: {kind: KickTemplate, name: a}", "timeout: 1m, remediationTemplate: {kind: KickTemplate, name: a}"
	for want, text := range map[string]string{
		"selector":                      "minHealthy: 1, selector: {matchExpressions: [{key: a, operator: Near}]}, " + template,
		"exactly one of minHealthy":     template,
		"minHealthy is \"101%\"":        "minHealthy: 101%, " + template,
		"maxUnhealthy is \"9999999999":  "maxUnhealthy: '99999999999', " + template,
		"healthyDelay is":               "minHealthy: 1, healthyDelay: 9999999h, " + template,
		"exactly one of remediationTem": "minHealthy: 1, escalatingRemediations: [{" + step + "}], " + template,
		"two steps use a KickTemplate":  "minHealthy: 1, escalatingRemediations: [{order: 1, " + step + "}, {order: 2, " + step + "}]",
		"use minHealthy":                "maxUnhealthy: 1, remediationTemplate: {kind: MachineDeletionRemediationTemplate}",
	} {
		var in healthapi.NodeHealthCheckSpec
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &in); err != nil {
			t.Fatal(err)
		}
		if _, err := parse(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func nodeWith(conditions ...corev1.NodeCondition) *corev1.Node {
	return &corev1.Node{Status: corev1.NodeStatus{Conditions: conditions}}
}

func TestTheFirstConditionToLastDecides(t *testing.T) {
	now := time.Unix(1e9, 0)
	w := &Workflow{Now: func() time.Time { return now }}
	s := spec{rules: []rule{{"Ready", "False", time.Hour}, {"Deadlock", "True", time.Minute}, {"Absent", "Unknown", 0}}}
	got := w.examine(s, nodeWith(
		corev1.NodeCondition{Type: "Ready", Status: "False", LastTransitionTime: metav1.NewTime(now.Add(-time.Minute))},
		corev1.NodeCondition{Type: "Deadlock", Status: "True", LastTransitionTime: metav1.NewTime(now)}))
	if want := (symptoms{true, now.Add(-time.Minute), now.Add(time.Minute), true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := w.examine(s, nodeWith(corev1.NodeCondition{Type: "Ready", Status: "Unknown"})); got.failing {
		t.Errorf("another status matches: %+v", got)
	}
}

func TestRule12AConditionFromTheFutureLastsOnlyItsDuration(t *testing.T) {
	first := time.Unix(1e9, 0)
	now := first
	w, s := &Workflow{Now: func() time.Time { return now }}, spec{rules: []rule{{"Ready", "False", time.Minute}}}
	node := nodeWith(corev1.NodeCondition{Type: "Ready", Status: "False", LastTransitionTime: metav1.NewTime(now.Add(5 * time.Hour))})
	for range 3 {
		if due := w.examine(s, node).due; !due.Equal(first.Add(time.Minute)) {
			t.Fatalf("at %s it is due at %s", now, due)
		}
		now = now.Add(3 * time.Hour)
	}
}

func TestOnlyARelevantChangeOfANodeMatters(t *testing.T) {
	before := nodeWith(corev1.NodeCondition{Type: "Ready", Status: "True"})
	after := before.DeepCopy()
	after.ResourceVersion, after.Spec.Taints = "2", []corev1.Taint{{Key: "other"}}
	if Matters(before, after) {
		t.Error("a new version with another's taint matters")
	}
	if after.Status.Conditions[0].Status = "False"; !Matters(before, after) {
		t.Error("a failure does not matter")
	}
}

func TestSuffixedNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 53) + "." + strings.Repeat("b", 199)
	seen := map[string]bool{}
	for _, name := range []string{suffixedName(long, "x"), suffixedName(long, "y"), suffixedName(long[:252], "x"), suffixedName("n", "x")} {
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 || len(name) > 63 || seen[name] {
			t.Errorf("%s: %v", name, problems)
		}
		seen[name] = true
	}
}
