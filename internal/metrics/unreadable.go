package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"node-orchestrator.dev/orchestrator/informers"
)

// WatchUnreadable shows the objects that cannot be decoded. list must name each only once.
func (m *Metrics) WatchUnreadable(list func() []informers.UnreadableError) {
	desc := prometheus.NewDesc(prefix+"object_unreadable", "1 for each object that cannot be decoded, and so is not acted on.",
		[]string{"kind", "object_namespace", "name"}, nil)
	m.Registry.MustRegister(collector{[]*prometheus.Desc{desc}, func(out chan<- prometheus.Metric) {
		for _, object := range list() {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, 1, object.Kind, object.Namespace, object.Name)
		}
	}})
}
