// Package web is the page on the admin port.
package web

import (
	"io"
	"net/http"
)

const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Node orchestrator</title>
<h1>Node orchestrator</h1>
<p><a href="api/v1/status">status</a> | <a href="api/v1/history">history</a> | <a href="api/v1/openapi.yaml">OpenAPI</a></p>
`

// Handler serves the page's static files. It gets every GET and HEAD outside
// /api/, without a token, so they must hold no data. The admin server has set
// the security headers, whose policy allows no inline script or style.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(w, page)
	})
	return mux
}
