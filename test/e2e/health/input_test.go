package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	healthapi "node-orchestrator.dev/orchestrator/api/health/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
)

func (s *scene) awaitDisabled(reason, message string) {
	s.Helper()
	s.awaitStatus(reason+": "+message, func(st status) bool {
		c := meta.FindStatusCondition(st.Conditions, healthapi.ConditionDisabled)
		return st.Phase == "Disabled" && c.Status == metav1.ConditionTrue && c.Reason == reason && strings.Contains(c.Message, message) &&
			*st.ObservedNodes == 0 && *st.HealthyNodes == 0
	})
}

func badTemplatesDisableAndHeal(s *scene) {
	const notFound, invalid = "RemediationTemplateNotFound", "RemediationTemplateInvalid"
	m := s.add(plain)
	s.fail(m)
	use := func(ref string) { s.applyCheck("1s", "minHealthy: 0", "remediationTemplate: "+ref) }

	use("{apiVersion: example.com/v1, kind: KickRemediationTemplate, name: kick}")
	s.awaitDisabled(notFound, "needs a namespace")
	use("{apiVersion: v1, kind: Secret, name: kick}")
	s.awaitDisabled(invalid, "must end in Template")
	use("{apiVersion: ../../v1, kind: PodTemplate, name: kick}")
	s.awaitDisabled(notFound, "group/version")
	s.kickTemplate("single", "")
	s.applyCheck("1s", "minHealthy: 0", strings.ReplaceAll(s.twoSteps(), "hard", "single"))
	s.awaitDisabled(invalid, healthapi.MultipleTemplatesAnnotation)
	s.untouched(m)

	// From here on the check is left alone, and must notice each repair by itself.
	use("{apiVersion: example.com/v1, kind: LateRemediationTemplate, name: late}")
	s.awaitDisabled(notFound, "no kind LateRemediationTemplate")
	s.installVendor("Late", "Cluster")
	s.awaitDisabled(notFound, "LateRemediationTemplate late does not exist")
	const template = `{"apiVersion": "example.com/v1", "kind": "LateRemediationTemplate", "metadata": {"name": "late"}, "spec": %s}`
	s.apply(template, `{"other": 1}`)
	s.awaitDisabled(invalid, "has no spec.template")
	s.awaitEvent("Disabled")
	s.apply(template, `{"template": {"spec": {}}}`)
	if made := s.awaitSteps(1)[0].Resource; made.Kind != "LateRemediation" || made.Name != m.Name || made.Namespace != "" {
		s.Errorf("the remediation is %+v", made)
	}
	if c := s.awaitCondition(healthapi.ConditionDisabled, metav1.ConditionFalse); c.Reason != "NodeHealthCheckEnabled" {
		s.Errorf("the condition is %+v", c)
	}
}

// invalidSpecs are refused by our CRD. The peer's admits them without its webhook, and they must then disable the check.
func invalidSpecs(s *scene) {
	m := s.add(plain)
	s.fail(m)
	template := s.kickTemplate("kick", "")
	step := func(order int, timeout, name string) string {
		return fmt.Sprintf("{order: %d, timeout: %s, remediationTemplate: %s}", order, timeout, s.ref(kick, name))
	}
	for _, c := range []struct{ message, duration, fields string }{
		{"exactly one of minHealthy and maxUnhealthy", "1s", "minHealthy: 0, maxUnhealthy: 1, " + template},
		{"exactly one of remediationTemplate and escalatingRemediations", "1s", "minHealthy: 0"},
		{"count", "1s", "minHealthy: -1, " + template},
		{"at least 60s", "1s", "minHealthy: 0, escalatingRemediations: [" + step(1, "5s", "kick") + "]"},
		{"order", "1s", "minHealthy: 0, escalatingRemediations: [" + step(1, "1m", "a") + ", " + step(1, "1m", "b") + "]"},
		{"duration", "99999999999h", "minHealthy: 0, " + template},
	} {
		err := s.cluster.Apply(s.Context(), s.manifest(s.name, c.duration, c.fields))
		if !s.admission {
			s.must(err)
			s.awaitDisabled("InvalidSpec", c.message)
		} else if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), c.message) {
			s.Errorf("%s: got %v, want a refusal about %q", c.fields, err, c.message)
		}
	}
	s.untouched(m)
	// NHC admits a quoted number and a count above the number of nodes, and then fails on both.
	s.applyCheck("1s", `maxUnhealthy: "3"`, template)
	s.awaitRemediations(kick, m, 1)
}

// valuesPastTheTypes are refused by our CRD. One that the peer's admits is named, and stops no other check.
func valuesPastTheTypes(s *scene) {
	m, bad := s.add(plain), s.as(s.name+"-bad")
	template := s.kickTemplate("kick", "")
	step := "minHealthy: 0, escalatingRemediations: [{order: %s, timeout: 1m, remediationTemplate: " + s.ref(kick, "kick") + "}]"
	for _, fields := range []string{
		fmt.Sprintf(step, "99999999999999999999"), fmt.Sprintf(step, "1.5"), "minHealthy: 1.5, " + template,
		"minHealthy: -9999999999, " + template, "minHealthy: 1e30, " + template, "maxUnhealthy: 9999999999, " + template,
	} {
		if err := s.cluster.Apply(s.Context(), s.manifest(bad.name, "1s", fields)); s.admission && err == nil {
			s.Errorf("%s is admitted", fields)
		}
	}
	if !s.admission {
		s.eventually(func(ctx context.Context) error {
			events, err := s.cluster.Core.Events("").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + bad.name})
			names := func(e corev1.Event) bool { return strings.Contains(e.Message, "spec.maxUnhealthy") }
			if err == nil && !slices.ContainsFunc(events.Items, names) {
				err = errors.New("no event names the field")
			}
			return err
		})
	}
	s.fail(m)
	s.applyCheck("1s", "minHealthy: 0", template)
	s.awaitRemediations(kick, m, 1)
}

func overlappingSelectors(s *scene) {
	machines := s.addMany(3, plain)
	checks := []*scene{s, s.as(s.name + "-twin"), s.as(s.name + "-other")}
	for i, template := range []string{s.kickTemplate("kick", ""), s.kickTemplate("kick", ""), s.kickTemplate("other", several)} {
		s.must(s.cluster.Apply(s.Context(), s.manifest(checks[i].name, "2s", "minHealthy: 0", template)))
		checks[i].awaitAllHealthy()
	}
	s.fail(machines...)
	made := 0
	for _, check := range checks {
		// A check has settled once it has each node's remediation, or says that another has.
		st := check.awaitStatus("every node to be dealt with", func(st status) bool {
			for _, node := range st.UnhealthyNodes {
				if len(node.Remediations) == 0 && !strings.Contains(st.Reason, node.Name+": the node already has KickRemediation") {
					return false
				}
			}
			return len(st.UnhealthyNodes) == len(machines)
		})
		for _, node := range st.UnhealthyNodes {
			made += len(node.Remediations)
		}
	}
	for _, m := range machines {
		if n := len(s.remediations(kick, m)); n != 1 || made != len(machines) {
			s.Errorf("%s has %d remediations, and the checks show %d in all", m.Name, n, made)
		}
		m.Recover()
	}
	for _, check := range checks {
		check.awaitAllHealthy()
	}
}

func damagedCheckpoint(s *scene) {
	m := s.add(plain)
	s.watchNodes("1s", "minHealthy: 0", s.kickTemplate("kick", ""))
	s.fail(m)
	made := s.awaitSteps(1)[0]
	s.annotateCheck(own.CheckpointAnnotation, `{"format":99}`)
	s.awaitDisabled("CheckpointUnreadable", "newer release")
	s.patch(s.checks(), s.name, `{"metadata":{"annotations":{"`+own.CheckpointAnnotation+`":null}}}`)
	s.awaitCondition(healthapi.ConditionDisabled, metav1.ConditionFalse)
	if again := s.awaitSteps(1)[0]; again.Resource.UID != made.Resource.UID {
		s.Errorf("the remediation was %+v and is %+v", made, again)
	}
}
