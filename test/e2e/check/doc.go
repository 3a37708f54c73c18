// Package check tests `orchestrator check` and the admission webhook, with the built binary and a real API server.
package check
