package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"node-orchestrator.dev/orchestrator/internal/admin"
)

// AdminConfig is the settings of the admin port.
type AdminConfig struct{}

// advertised is what the leader writes on its Lease, for the commands to find its admin port.
func (s *service) advertised() map[string]string { return nil }

// port is a listener and what it serves.
type port struct {
	listener net.Listener
	handler  http.Handler
}

// listen binds both ports, so that a taken one is reported before anything starts.
func (s *service) listen() ([]port, error) {
	diagrams := map[string]string{}
	for _, w := range s.workflows {
		name, table := w.table()
		diagrams[name] = table.Mermaid()
	}
	probes, err := net.Listen("tcp", s.MetricsAddr)
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	api, err := net.Listen("tcp", s.AdminAddr)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--admin-addr: %w", err), probes.Close())
	}
	s.Log.Info("listening", "metrics", probes.Addr().String(), "admin", api.Addr().String())
	return []port{{probes, s.probes()}, {api, admin.Handler(s.store, diagrams, s.checker.Report)}}, nil
}

func (s *service) probes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.Registry, promhttp.HandlerOpts{}))
	// Liveness never depends on the API server: a restart in its absence would kill a reboot halfway.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready() {
			http.Error(w, "the caches are still being filled from the API server", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok")
	})
	return mux
}

func (p port) serve(ctx context.Context) error {
	server := &http.Server{Handler: p.handler, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
