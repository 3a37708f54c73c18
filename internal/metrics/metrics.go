// Package metrics defines what /metrics shows. A series that has the name of a
// node or another object goes when that does, so their number follows the cluster's size.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"node-orchestrator.dev/orchestrator/fsm"
	"node-orchestrator.dev/orchestrator/store"
)

const prefix = "orchestrator_"

// Metrics is the process's registry, and the instruments that all workflows share.
type Metrics struct {
	Registry    *prometheus.Registry
	transitions *prometheus.CounterVec
	commits     prometheus.Histogram
}

// New returns the metrics of a process. It must be called before any workqueue is made.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registerWorkqueues(registry)
	return &Metrics{
		Registry: registry,
		transitions: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "transitions_total", Help: "Transitions that this replica has committed.",
		}, []string{"workflow", "from", "to"}),
		commits: promauto.With(registry).NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "store_commit_duration_seconds", Help: "Time that a durable write to the local database took.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 4, 8),
		}),
	}
}

// Transition counts one committed transition.
func (m *Metrics) Transition(workflow string, from, to fsm.State) {
	m.transitions.WithLabelValues(workflow, string(from), string(to)).Inc()
}

// StoreCommit times one write to the store.
func (m *Metrics) StoreCommit(took time.Duration) { m.commits.Observe(took.Seconds()) }

// Gauge registers a gauge that is read at each scrape.
func (m *Metrics) Gauge(name, help string, read func() float64) {
	promauto.With(m.Registry).NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, read)
}

// WatchStore shows the store's size, and its machines by workflow and state.
func (m *Metrics) WatchStore(s *store.Store, tables map[string]*fsm.Table) {
	m.Gauge("store_size_bytes", "Size of the local database file.", func() float64 { return float64(s.Stats().FileBytes) })
	m.Gauge("store_history_entries", "Transitions kept in the local history.", func() float64 { return float64(s.Stats().History) })
	machines := prometheus.NewDesc(prefix+"machines", "State machines, by workflow and state.", []string{"workflow", "state"}, nil)
	m.Registry.MustRegister(collector{[]*prometheus.Desc{machines}, func(out chan<- prometheus.Metric) {
		for workflow, table := range tables {
			stored, _, err := s.Machines(store.MachineQuery{Workflow: workflow})
			if err != nil {
				out <- prometheus.NewInvalidMetric(machines, err)
				return
			}
			counts := map[fsm.State]float64{}
			for _, machine := range stored {
				counts[fsm.State(machine.State)]++
			}
			for _, state := range table.States() {
				out <- prometheus.MustNewConstMetric(machines, prometheus.GaugeValue, counts[state], workflow, string(state))
			}
		}
	}})
}

// collector computes its metrics at each scrape, so that they cannot drift from the truth.
type collector struct {
	descs   []*prometheus.Desc
	collect func(chan<- prometheus.Metric)
}

func (c collector) Collect(out chan<- prometheus.Metric) { c.collect(out) }

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}
