//go:build lab

package scenarios_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

const updatePolicy = `
apiVersion: node-orchestrator.dev/v1alpha1
kind: NodeUpdatePolicy
metadata: {name: all}
spec: {selector: {}}
`

func TestOSUpdateThroughTheAgentsContainer(t *testing.T) {
	defer closeLab() // It no longer has the default values.
	play(t, workers, func(r *round) {
		must(r.T, r.InstallChart(r.ctx, "agent.enabled=true", "agent.platform=linux"))
		must(r.T, r.Apply(r.ctx, []byte(updatePolicy)))
		boots := func() map[string]string {
			all := map[string]string{}
			for _, m := range r.Machines {
				all[m.Name] = strings.TrimSpace(r.run(m, "cat /proc/sys/kernel/random/boot_id"))
			}
			return all
		}
		m, before := r.Witness.Machine(), boots()

		// A package manager leaves this, and a reboot clears it.
		r.run(m, "touch /var/run/reboot-required")
		_, err := r.Witness.AwaitMove(r.ctx, r.first)
		must(r.T, err)
		r.wait("the node to report a new boot", func(ctx context.Context) error {
			node, err := m.Node(ctx)
			if err == nil && node.Status.NodeInfo.BootID == before[m.Name] {
				return fmt.Errorf("%s has not rebooted", m.Name)
			}
			return err
		})
		r.command("kubectl", "wait", "nodeupdatepolicy", "all", "--for=condition=UpToDate", "--timeout=8m")
		r.command("kubectl", "wait", "nodeupdatepolicy", "all", "--for=condition=Halted=False", "--timeout=0")
		r.finish(nil)
		for name, boot := range boots() {
			if rebooted := boot != before[name]; rebooted != (name == m.Name) {
				r.Errorf("%s had the update; %s rebooted: %t", m.Name, name, rebooted)
			}
		}
	})
}
