//go:build lab

package scenarios_test

import (
	"encoding/json"
	"errors"
	"net/netip"
	"strings"
	"testing"

	"node-orchestrator.dev/orchestrator/test/lab/records"
)

func TestNoRouteOut(t *testing.T) {
	l := useLab(t, workers)
	list := func(args ...string) (entries []struct {
		Dst, Ifname string
		Linkinfo    struct {
			Kind string `json:"info_kind"`
		}
	}) {
		out, err := l.Command(t.Context(), append([]string{"ip", "-json", "-details"}, args...)...)
		must(t, err)
		must(t, json.Unmarshal([]byte(out), &entries))
		if len(entries) == 0 {
			t.Fatalf("ip %v lists nothing", args)
		}
		return entries
	}
	// Neither a bridge nor a tap has an end in another namespace.
	for _, link := range list("link", "show", "up") {
		if kind := link.Linkinfo.Kind; link.Ifname != "lo" && kind != "bridge" && kind != "tun" {
			t.Errorf("the lab has the link %s, of the kind %q", link.Ifname, kind)
		}
	}
routes:
	for _, route := range list("-4", "route", "show", "table", "all") {
		first, _, _ := strings.Cut(route.Dst, "/")
		address, _ := netip.ParseAddr(first) // "default" is in no range.
		for _, own := range []string{"127.0.0.0/8", "192.0.2.0/24", "198.51.100.0/24", "198.18.0.0/16"} {
			if netip.MustParsePrefix(own).Contains(address) {
				continue routes
			}
		}
		t.Errorf("the lab has a route to %s", route.Dst)
	}
	for _, m := range l.Machines {
		if out, err := m.Run(t.Context(), "ip route show default; ip -6 route show default"); err != nil || out != "" {
			t.Errorf("the default routes of %s: %q, %v", m.Name, out, err)
		}
	}
}

// This is the control for all scenarios: a release without a fence does end in two writers, and the records show it.
func TestWithoutFencingTheWitnessHasTwoWriters(t *testing.T) {
	play(t, workers, func(r *round) {
		m := r.Witness.Machine()
		r.command("orchestrator", "pause", "--reason", "a test of the lab")
		must(r.T, m.Disconnect())
		const taint = "node.kubernetes.io/out-of-service:NoSchedule"
		r.command("kubectl", "taint", "node", m.Name, taint)
		r.command("kubectl", "delete", "pod", "witness-0", "--force")
		_, err := r.Witness.AwaitMove(r.ctx, r.first)
		must(r.T, err)
		r.awaitRecords(10)
		if err := r.log().Judge(); !errors.Is(err, records.ErrOverlap) {
			r.Errorf("the judge says %v", err)
		}

		m.SetPower(false)
		must(r.T, m.Reconnect())
		m.SetPower(true)
		r.command("kubectl", "taint", "node", m.Name, taint+"-")
		r.awaitHeartbeat(m)
		must(r.T, r.Settle(r.ctx))
		r.command("orchestrator", "resume")
	})
}
