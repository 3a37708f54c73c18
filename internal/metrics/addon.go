package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	machine "node-orchestrator.dev/orchestrator/fsm/addon"
)

// Addons holds the add-on workflow's instruments.
type Addons struct {
	plans   *prometheus.HistogramVec
	repairs prometheus.Counter
}

// NewAddons registers the add-on workflow's instruments.
func (m *Metrics) NewAddons() *Addons {
	with := promauto.With(m.Registry)
	a := &Addons{
		plans: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "addon_plan_duration_seconds", Help: "Time from the start of a plan to its end, by outcome.",
			Buckets: prometheus.ExponentialBuckets(1, 4, 7),
		}, []string{"outcome"}),
		repairs: with.NewCounter(prometheus.CounterOpts{
			Name: prefix + "addon_repairs_total", Help: "Repairs of drift and renewals of certificates that were begun.",
		}),
	}
	for _, outcome := range []string{"complete", "failed", "superseded"} {
		a.plans.WithLabelValues(outcome) // A rate needs the zero before the first one.
	}
	return a
}

// Transition measures what a committed transition has ended or begun.
func (a *Addons) Transition(previous, next machine.Record) {
	if previous.Data.Repair == nil && next.Data.Repair != nil {
		a.repairs.Inc()
	}
	was, is, outcome := previous.Data.Run, next.Data.Run, "failed"
	switch {
	case !was.Running() || is.Running() && is.Serial == was.Serial:
		return
	case is.Serial != was.Serial:
		outcome = "superseded"
	case is.Complete():
		outcome = "complete"
	}
	a.plans.WithLabelValues(outcome).Observe(next.At.Sub(was.Started).Seconds())
}
