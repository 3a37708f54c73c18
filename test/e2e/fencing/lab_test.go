// Package fencing_test drives the built binary against a real API server, real
// fence agents and simulated BMCs, whose own logs are the judge.
package fencing_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fencing "node-orchestrator.dev/orchestrator/api/fencing/v1alpha1"
	own "node-orchestrator.dev/orchestrator/api/v1alpha1"
	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/internal/testbed/bmc"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/workflow/remediation"
)

const (
	namespace = "default"
	// heartbeat is for machines whose Lease matters: slow, so that a loaded test machine keeps up with it.
	heartbeat = 10 * time.Second
)

var serial atomic.Int64

// lab is a cluster, a directory of agents and, usually, one replica.
type lab struct {
	*sandbox.Cluster
	agents  string
	replica *sandbox.Replica
}

func newLab(t *testing.T, options sandbox.Options) *lab {
	t.Helper()
	l := &lab{Cluster: sandbox.ForTest(t, options), agents: t.TempDir()}
	for _, agent := range []string{"fence_redfish", "fence_ipmilan"} {
		installed := filepath.Join("/usr/sbin", agent)
		_, err := os.Stat(installed)
		must(t, err)
		must(t, os.Symlink(installed, filepath.Join(l.agents, agent)))
	}
	return l
}

func (l *lab) start(t *testing.T, options sandbox.ReplicaOptions) *sandbox.Replica {
	t.Helper()
	options.Args = append([]string{"--agent-dir", l.agents}, options.Args...)
	replica, err := l.StartReplica(t.Context(), options)
	must(t, err)
	l.replica = replica
	return replica
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// victim is a machine with one pod, and the remediation that a test makes for it.
type victim struct {
	*sandbox.Machine
	t   *testing.T
	lab *lab
	cr  *fencing.FenceAgentsRemediation
}

// healthy adds a machine whose remediation, not yet applied, uses the built-in Redfish driver.
func (l *lab) healthy(t *testing.T, options sandbox.MachineOptions) *victim {
	t.Helper()
	options.Name = fmt.Sprintf("node-%d", serial.Add(1))
	machine, err := l.AddMachine(t.Context(), options)
	must(t, err)
	_, err = machine.AddPod(t.Context(), namespace, options.Name)
	must(t, err)
	return &victim{Machine: machine, t: t, lab: l, cr: &fencing.FenceAgentsRemediation{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: options.Name},
		Spec: fencing.FenceAgentsRemediationSpec{
			Agent: "fence_builtin_redfish", SharedParameters: machine.Redfish.Params(), RetryInterval: "100ms",
		},
	}}
}

func (l *lab) failed(t *testing.T) *victim {
	t.Helper()
	v := l.healthy(t, sandbox.MachineOptions{})
	must(t, v.Fail(t.Context()))
	return v
}

func (v *victim) set(params map[string]string) { maps.Copy(v.cr.Spec.SharedParameters, params) }

func (v *victim) apply() {
	v.t.Helper()
	_, err := v.lab.Remediations(namespace).Create(v.t.Context(), v.cr, metav1.CreateOptions{})
	must(v.t, err)
}

func (v *victim) get(ctx context.Context) (*fencing.FenceAgentsRemediation, error) {
	return v.lab.Remediations(namespace).Get(ctx, v.cr.Name, metav1.GetOptions{})
}

func (v *victim) patch(body string) {
	v.t.Helper()
	_, err := v.lab.Remediations(namespace).Patch(v.t.Context(), v.cr.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{})
	must(v.t, err)
}

func (v *victim) annotate(key, value string) {
	v.t.Helper()
	v.patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func (v *victim) secret(name string, data map[string]string) {
	v.t.Helper()
	_, err := v.lab.Core.Secrets(namespace).Create(v.t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}, metav1.CreateOptions{})
	must(v.t, err)
}

// await waits for a condition with that status and reason, and returns its message.
func (v *victim) await(conditionType string, status metav1.ConditionStatus, reason string) (message string) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		cr, err := v.get(ctx)
		if err != nil {
			return err
		}
		c := meta.FindStatusCondition(cr.Status.Conditions, conditionType)
		if c == nil || c.Status != status || c.Reason != reason {
			return fmt.Errorf("%s is %+v, want %s/%s; checkpoint %s", conditionType, c, status, reason, cr.Annotations[own.CheckpointAnnotation])
		}
		message = c.Message
		return nil
	})
	return message
}

func (v *victim) awaitState(states ...fsm.State) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		cr, err := v.get(ctx)
		if err != nil {
			return err
		}
		if record := remediation.RecordOf(cr); record == nil || !slices.Contains(states, record.State) {
			return fmt.Errorf("want state %v; checkpoint %s", states, cr.Annotations[own.CheckpointAnnotation])
		}
		return nil
	})
}

func (v *victim) awaitSuccess() {
	v.t.Helper()
	v.await(fencing.ConditionSucceeded, metav1.ConditionTrue, "RemediationFinishedSuccessfully")
}

func (v *victim) awaitPower() {
	v.t.Helper()
	v.await(fencing.ConditionPowerRestored, metav1.ConditionTrue, "PoweredOn")
}

// awaitFenced waits for the end of a good run, and checks it against the BMC.
func (v *victim) awaitFenced() {
	v.t.Helper()
	v.awaitSuccess()
	v.awaitPower()
	v.wantTransitions(bmc.Off, bmc.On)
	v.wantPod(false)
}

func (v *victim) awaitEvents(reasons ...string) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		events, err := v.lab.Core.Events("").List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + v.Name})
		if err != nil {
			return err
		}
		for _, reason := range reasons {
			if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
				return e.Reason == reason && strings.HasPrefix(e.Message, "[remediation] ")
			}) {
				return fmt.Errorf("no event %s", reason)
			}
		}
		return nil
	})
}

func (v *victim) reach(pause *bmc.Pause) {
	v.t.Helper()
	sandbox.Eventually(v.t, func(context.Context) error {
		select {
		case <-pause.Reached():
			return nil
		default:
			return fmt.Errorf("the command has not arrived; the BMC saw %v", v.Log().Commands())
		}
	})
}

// awaitReads waits until the BMC has been asked for its state n more times.
func (v *victim) awaitReads(n int) {
	v.t.Helper()
	want := v.StatusReads() + n
	sandbox.Eventually(v.t, func(context.Context) error {
		if v.StatusReads() < want {
			return fmt.Errorf("%d status reads, want %d", v.StatusReads(), want)
		}
		return nil
	})
}

func (v *victim) delete() {
	v.t.Helper()
	must(v.t, v.lab.Remediations(namespace).Delete(v.t.Context(), v.cr.Name, metav1.DeleteOptions{}))
}

func (v *victim) awaitGone() {
	v.t.Helper()
	sandbox.Eventually(v.t, func(ctx context.Context) error {
		cr, err := v.get(ctx)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		return fmt.Errorf("the remediation is still there; checkpoint %s", cr.Annotations[own.CheckpointAnnotation])
	})
}

// remove deletes the remediation and checks that it leaves no taint behind.
func (v *victim) remove() {
	v.t.Helper()
	v.delete()
	v.awaitGone()
	v.wantTaints()
}

func (v *victim) wantTransitions(want ...bmc.Action) {
	v.t.Helper()
	if got := v.Log().Transitions(); !slices.Equal(got, want) {
		v.t.Fatalf("the power went %v, want %v\n%s", got, want, v.Log())
	}
}

func (v *victim) wantCommands(want ...bmc.Action) {
	v.t.Helper()
	if got := v.Log().Commands(); !slices.Equal(got, want) {
		v.t.Fatalf("the BMC was told %v, want %v", got, want)
	}
}

func (v *victim) wantPod(present bool) {
	v.t.Helper()
	_, err := v.lab.Core.Pods(namespace).Get(v.t.Context(), v.Name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		must(v.t, err)
	}
	if (err == nil) != present {
		v.t.Fatalf("pod present: %v, want %v", err == nil, present)
	}
}

// wantTaints checks the node's taints, apart from those that Kubernetes sets for its conditions.
func (v *victim) wantTaints(keys ...string) {
	v.t.Helper()
	node, err := v.lab.Core.Nodes().Get(v.t.Context(), v.Name, metav1.GetOptions{})
	must(v.t, err)
	var got []string
	for _, taint := range node.Spec.Taints {
		if taint.Key != corev1.TaintNodeNotReady && taint.Key != corev1.TaintNodeUnreachable {
			got = append(got, taint.Key)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(keys))) {
		v.t.Fatalf("taints are %v, want %v", got, keys)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in: %s", part, text)
		}
	}
}

// script installs an agent with the usual actions, whose shell body finds the
// action in $action, the password in $password and a folder of its own in $dir.
func (v *victim) script(body string) (dir string) {
	v.t.Helper()
	dir = v.t.TempDir()
	v.cr.Spec.Agent = "fence_" + v.Name
	v.cr.Spec.SharedParameters = map[string]string{"--plug": v.Name}
	text := `#!/bin/sh
dir='` + dir + `'
action=$2
[ $# -gt 0 ] || while IFS='=' read -r name value; do
	value=${value#\"}; value=${value%\"}
	case $name in action) action=$value ;; password) password=$value ;; esac
done
if [ "$action" = metadata ]; then
	echo '<resource-agent name="fence_script"><parameters>'
	for p in action plug password; do
		echo "<parameter name=\"$p\"><getopt mixed=\"--$p=[$p]\"/><content type=\"string\"/></parameter>"
	done
	echo '</parameters><actions><action name="on"/><action name="off"/><action name="reboot"/><action name="status"/></actions></resource-agent>'
	exit 0
fi
` + body + "\n"
	must(v.t, os.WriteFile(filepath.Join(v.lab.agents, v.cr.Spec.Agent), []byte(text), 0o755))
	return dir
}

// awaitLines waits until a script has written at least n lines to a file, and returns them.
func awaitLines(t *testing.T, path string, n int) (lines []string) {
	t.Helper()
	sandbox.Eventually(t, func(context.Context) error {
		text, err := os.ReadFile(path)
		if lines = strings.Fields(string(text)); err == nil && len(lines) < n {
			err = fmt.Errorf("%s has %d lines, want %d", path, len(lines), n)
		}
		return err
	})
	return lines
}

func awaitDead(t *testing.T, pids []string) {
	t.Helper()
	sandbox.Eventually(t, func(context.Context) error {
		for _, pid := range pids {
			if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z") {
				return fmt.Errorf("process %s lives: %s", pid, stat)
			}
		}
		return nil
	})
}

type scenario struct {
	name string
	run  func(*testing.T, *lab)
}

// together runs several scenarios at once, however few tests may run in parallel: they mostly wait.
func (l *lab) together(t *testing.T, scenarios ...scenario) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 6)
	for _, s := range scenarios {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(s.name, func(t *testing.T) { s.run(t, l) })
		})
	}
	running.Wait()
}
