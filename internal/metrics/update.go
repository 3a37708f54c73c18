package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"node-orchestrator.dev/orchestrator/fsm/update"
)

// Updates is what the update workflow shows at one scrape.
type Updates struct {
	// Hosts are the nodes that have an agent.
	Hosts []Host
	// Halted says, for each policy, whether its rollout is halted.
	Halted map[string]bool
}

// Host is one node that has an agent.
type Host struct {
	Name   string
	Node   update.Node
	Record update.Record
}

// brupopState is the nearest of the states that brupop's dashboards know.
func (h Host) brupopState() string {
	switch h.Record.State {
	case update.Preparing, update.Performing, update.Excluding, update.Draining:
		return "StagedAndPerformedUpdate"
	case update.Rebooting, update.Verifying:
		return "RebootedIntoUpdate"
	case update.Soaking:
		return "MonitoringUpdate"
	}
	if h.Record.Data.Setbacks > 0 {
		return "ErrorReset"
	}
	return "Idle"
}

// WatchUpdates shows the rollouts, and keeps the names and labels of brupop's
// and kured's metrics. read returns nothing on a standby, so a sum over replicas is right.
func (m *Metrics) WatchUpdates(read func() Updates) {
	versions := prometheus.NewDesc("brupop_hosts_version", "Nodes with an agent, by the version that they run.", []string{"bottlerocket_version"}, nil)
	states := prometheus.NewDesc("brupop_hosts_state", "Nodes with an agent, by the nearest of brupop's states.", []string{"state"}, nil)
	required := prometheus.NewDesc("kured_reboot_required", "1 if the node's agent reports an update.", []string{"node"}, nil)
	halted := prometheus.NewDesc(prefix+"rollout_halted", "1 while the policy's rollout is halted.", []string{"policy"}, nil)
	m.Registry.MustRegister(collector{[]*prometheus.Desc{versions, states, required, halted}, func(out chan<- prometheus.Metric) {
		now := read()
		values := map[*prometheus.Desc]map[string]float64{versions: {}, states: {}, required: {}, halted: {}}
		for _, host := range now.Hosts {
			if host.Node.Running != "" {
				values[versions][host.Node.Running]++
			}
			values[states][host.brupopState()]++
			values[required][host.Name] = oneIf(host.Node.Markers.Available == "true")
		}
		for policy, is := range now.Halted {
			values[halted][policy] = oneIf(is)
		}
		for desc, byLabel := range values {
			for label, value := range byLabel {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, label)
			}
		}
	}})
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
