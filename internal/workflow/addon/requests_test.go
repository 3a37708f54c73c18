package addon

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "node-orchestrator.dev/orchestrator/api/addon/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	machine "node-orchestrator.dev/orchestrator/fsm/addon"
)

func TestARequestThatSaysNoIsNone(t *testing.T) {
	for name, test := range map[string]struct {
		annotations map[string]string
		want        machine.Request
	}{
		"abort=false":              {map[string]string{own.AbortAnnotation: "false"}, machine.Request{}},
		"retry=No":                 {map[string]string{own.RetryAnnotation: "No\n"}, machine.Request{}},
		"an empty abort":           {map[string]string{own.AbortAnnotation: ""}, machine.Request{Type: machine.Abort}},
		"a plan that is named off": {map[string]string{addons.RunAnnotation: "off"}, machine.Request{Type: machine.RunPlan, Value: "off"}},
		"a retry behind a declined abort": {
			map[string]string{own.AbortAnnotation: "false", own.RetryAnnotation: "true"}, machine.Request{Type: machine.Retry, Value: "true"},
		},
	} {
		if got := requestOf(&addons.Addon{ObjectMeta: metav1.ObjectMeta{Annotations: test.annotations}}); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
