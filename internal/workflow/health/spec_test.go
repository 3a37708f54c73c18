package health

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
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
