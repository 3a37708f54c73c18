package admin

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// The page is written without html/template, whose use of reflection stops the
// linker from dropping unused methods anywhere in the binary.
const indexTop = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Node orchestrator</title>
<h1>Node orchestrator</h1>
`

func (a *server) index(w http.ResponseWriter, r *http.Request, q query) error {
	page, err := a.machinePage(q)
	if err != nil {
		return err
	}
	var b strings.Builder
	b.WriteString(indexTop)
	fmt.Fprintf(&b, "<p>%s | %s", link("machines", "machines"), link("history", "history"))
	for _, workflow := range a.workflows() {
		fmt.Fprintf(&b, " | %s", link(workflow+" diagram", "diagrams/"+workflow))
	}
	b.WriteString("</p>\n<table cellpadding=\"4\">\n<tr align=\"left\"><th>Workflow<th>Key<th>Node<th>State<th>Since<th>Reason\n")
	for _, m := range page.Items {
		var node, since string
		if m.Node != "" {
			node = link(m.Node, "nodes/"+m.Node)
		}
		if !m.Since.IsZero() {
			since = m.Since.UTC().Format(time.RFC3339)
		}
		fmt.Fprintf(&b, "<tr><td>%s<td>%s<td>%s<td>%s<td>%s<td>%s\n", html.EscapeString(m.Workflow),
			link(m.Key, "machines/"+m.Workflow+"/"+m.Key), node, html.EscapeString(m.State), since, html.EscapeString(m.Reason))
	}
	b.WriteString("</table>\n")
	if len(page.Items) == 0 {
		b.WriteString("<p>No machines. A node gets one when something happens to it.</p>\n")
	}
	if page.Continue != "" {
		next := r.URL.Query()
		next.Set("continue", page.Continue)
		fmt.Fprintf(&b, "<p><a href=\"?%s\">Next page</a></p>\n", html.EscapeString(next.Encode()))
	}
	w.Header().Set("Content-Security-Policy", "default-src 'none'")
	start(w, http.StatusOK, "text/html; charset=utf-8")
	_, _ = fmt.Fprint(w, b.String())
	return nil
}

// link is relative, so that the page works behind a proxy that adds a prefix.
func link(text, route string) string {
	target := url.URL{Path: "api/v1/" + route}
	return `<a href="` + html.EscapeString(target.EscapedPath()) + `">` + html.EscapeString(text) + "</a>"
}
