package nodeagent

import (
	"fmt"
	"io"
	"net/http"
)

const metricFormat = `# HELP kured_reboot_required Whether the host has an update that needs a reboot.
# TYPE kured_reboot_required gauge
kured_reboot_required{node=%q} %d
`

// Handler serves /healthz, which never depends on the API server, and /metrics.
func (a *Agent) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		value := 0
		if a.required.Load() {
			value = 1
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = fmt.Fprintf(w, metricFormat, a.config.NodeName, value)
	})
	return mux
}
