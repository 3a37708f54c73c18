package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// WatchRival shows whether a workflow stands back for the tool that it replaces.
func (m *Metrics) WatchRival(workflow string, running func() bool) {
	promauto.With(m.Registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: prefix + "workflow_blocked", Help: "1 while a workflow starts nothing because the tool that it replaces is running.",
		ConstLabels: prometheus.Labels{"workflow": workflow},
	}, func() float64 {
		if running() {
			return 1
		}
		return 0
	})
}
