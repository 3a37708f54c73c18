package chaos

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, verbs: [delete], resources: [{group: "", resources: [pods]}]}
`

// auditPodDeletions has the API server log when each pod was deleted. A watch would tell us too late.
func auditPodDeletions(t *testing.T) (log string, apiServerArgs []string) {
	dir := t.TempDir()
	log, policy := filepath.Join(dir, "audit.log"), filepath.Join(dir, "policy.yaml")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		t.Fatal(err)
	}
	return log, []string{"--audit-policy-file=" + policy, "--audit-log-path=" + log}
}

// podDeletions returns the arrival times of the requests that deleted each pod.
func (w *world) podDeletions(t *testing.T) map[string][]time.Time {
	data, err := os.ReadFile(w.auditLog)
	if err != nil {
		t.Fatal(err)
	}
	times := map[string][]time.Time{}
	for line := range strings.Lines(string(data)) {
		var event struct {
			ObjectRef                struct{ Name string }
			ResponseStatus           struct{ Code int }
			RequestReceivedTimestamp time.Time
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatal(err)
		}
		// A request whose sender died is logged as timed out, and may have deleted the pod all the same.
		if code := event.ResponseStatus.Code; code < 400 || code >= 500 {
			times[event.ObjectRef.Name] = append(times[event.ObjectRef.Name], event.RequestReceivedTimestamp)
		}
	}
	return times
}

func (w *world) judge(t *testing.T) {
	deletions := w.podDeletions(t)
	var cycles, offs, ons, violations int
	for _, h := range w.hosts {
		log := h.Log()
		cycles += log.Count(bmc.Transition, bmc.Off)
		offs += log.Count(bmc.Command, bmc.Off)
		ons += log.Count(bmc.Command, bmc.On)
		for _, r := range slices.Backward(h.rounds) {
			own := log[r.logStart:]
			log = log[:r.logStart]
			if found := violationsOf(own, r.pods, deletions); r.finished && len(found) > 0 {
				violations += len(found)
				t.Errorf("%s on %s: %s\n%s%s", r.name, h.Name, strings.Join(found, "; "), own, w.logLines(r.name))
			}
		}
		if len(log) > 0 {
			violations++
			t.Errorf("%s was touched with no remediation:\n%s", h.Name, log)
		}
	}
	t.Logf("the BMCs logged %d power cycles, from %d off and %d on commands; %d pods were deleted; %d violations",
		cycles, offs, ons, len(deletions), violations)
}

// violationsOf judges one remediation by its part of a BMC's log, which begins with the machine on.
func violationsOf(log bmc.Log, pods []string, deletions map[string][]time.Time) (found []string) {
	if got := log.Transitions(); !slices.Equal(got, []bmc.Action{bmc.Off, bmc.On}) {
		found = append(found, fmt.Sprintf("the power went %v, not off and on", got))
	}
	for _, pod := range pods {
		if len(deletions[pod]) == 0 {
			found = append(found, "pod "+pod+" was never deleted")
		}
		for _, at := range deletions[pod] {
			if !log.OffAt(at) {
				found = append(found, fmt.Sprintf("pod %s was deleted at %s with the power on", pod, at.Local().Format("15:04:05.000")))
			}
		}
	}
	return found
}

// logLines returns what the replicas logged about one remediation.
func (w *world) logLines(name string) string {
	about := regexp.MustCompile(`(?m)^.*/` + name + `\b.*$`)
	var b strings.Builder
	for _, r := range w.replicas {
		for _, line := range about.FindAllString(r.Log(), -1) {
			fmt.Fprintf(&b, "%s: %s\n", r.Name, line)
		}
	}
	return b.String()
}

func TestJudgeSeesEachViolation(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	power := func(actions ...bmc.Action) (log bmc.Log) {
		for i, a := range actions {
			log = append(log, bmc.Entry{Time: at(int64(10 * (i + 1))), Kind: bmc.Transition, Action: a})
		}
		return log
	}
	for _, c := range []struct {
		name    string
		log     bmc.Log
		deleted []time.Time
		want    int
	}{
		{"one cycle", power(bmc.Off, bmc.On), []time.Time{at(15)}, 0},
		{"two cycles", power(bmc.Off, bmc.On, bmc.Off, bmc.On), []time.Time{at(15)}, 1},
		{"left off", power(bmc.Off), []time.Time{at(15)}, 1},
		{"released early", power(bmc.Off, bmc.On), []time.Time{at(5)}, 1},
		{"released late", power(bmc.Off, bmc.On), []time.Time{at(25)}, 1},
		{"never released", power(bmc.Off, bmc.On), nil, 1},
	} {
		if got := violationsOf(c.log, []string{"p"}, map[string][]time.Time{"p": c.deleted}); len(got) != c.want {
			t.Errorf("%s: want %d violations, got %q", c.name, c.want, got)
		}
	}
}
