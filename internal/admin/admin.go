// Package admin serves the read-only admin API and its index page.
package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"node-orchestrator.dev/orchestrator/internal/devicecheck/report"
	"node-orchestrator.dev/orchestrator/store"
)

type server struct {
	store    *store.Store
	diagrams map[string]string
	devices  report.Source
}

// Handler serves the machines and history in s. diagrams maps each workflow to
// its state diagram in Mermaid.
func Handler(s *store.Store, diagrams map[string]string, devices report.Source) http.Handler {
	a := &server{store: s, diagrams: diagrams, devices: devices}
	mux := http.NewServeMux()
	mux.Handle("/{$}", route(a.index, "workflow", "node", "state", "limit", "continue"))
	mux.Handle("/api/v1/machines", route(a.machines, "workflow", "node", "state", "limit", "continue"))
	mux.Handle("/api/v1/machines/{workflow}/{key...}", route(a.machine, "since", "limit", "continue"))
	mux.Handle("/api/v1/history", route(a.history, "node", "since", "limit", "continue"))
	mux.Handle("/api/v1/nodes/{name}", route(a.node, "since", "limit", "continue"))
	mux.Handle("/api/v1/devices", route(a.deviceList, "node", "limit", "continue"))
	mux.Handle("/api/v1/diagrams/{workflow}", route(a.diagram))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fail(w, refuse(http.StatusNotFound, "no route %.200q", r.URL.Path))
	})
	return mux
}

// A refusal is an error that is the client's doing.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func route(serve func(http.ResponseWriter, *http.Request, query) error, parameters ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.Header().Set("Allow", "GET, HEAD")
			fail(w, refuse(http.StatusMethodNotAllowed, "the admin API is read-only; make changes through the Kubernetes API"))
			return
		}
		q, err := parseQuery(r.URL.RawQuery, parameters)
		if err == nil {
			err = serve(w, r, q)
		}
		if err != nil {
			fail(w, err)
		}
	}
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if r, ok := errors.AsType[*refusal](err); ok {
		status = r.status
	}
	reply(w, status, struct {
		Error string `json:"error"`
	}{err.Error()})
}

func start(w http.ResponseWriter, status int, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	start(w, status, "application/json")
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	_ = e.Encode(body) // It fails only if the client has gone.
}

type list[T store.Machine | store.Transition | report.Device] struct {
	Items    []T    `json:"items"`
	Continue string `json:"continue,omitempty"`
}

// orEmpty makes an empty list encode as [] rather than null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func (a *server) machinePage(q query) (list[store.Machine], error) {
	after, err := q.afterMachine()
	if err != nil {
		return list[store.Machine]{}, err
	}
	page, next, err := a.store.Machines(store.MachineQuery{Workflow: q.workflow, Node: q.node, State: q.state, After: after, Limit: q.limit})
	return list[store.Machine]{orEmpty(page), tokens.EncodeToString([]byte(next))}, err
}

func (a *server) historyPage(q query, of store.HistoryQuery) (l list[store.Transition], err error) {
	if of.After, err = q.afterTransition(); err != nil {
		return l, err
	}
	of.Since, of.Limit = q.since, q.limit
	page, next, err := a.store.History(of)
	l.Items = orEmpty(page)
	if next != 0 {
		l.Continue = strconv.FormatUint(next, 10)
	}
	return l, err
}

// known tells a subject without history from one whose page is merely empty.
func (a *server) known(of store.HistoryQuery, format string, args ...any) error {
	of.Limit = 1
	page, _, err := a.store.History(of)
	if err == nil && len(page) == 0 {
		return refuse(http.StatusNotFound, format, args...)
	}
	return err
}

func (a *server) machines(w http.ResponseWriter, _ *http.Request, q query) error {
	page, err := a.machinePage(q)
	if err == nil {
		reply(w, http.StatusOK, page)
	}
	return err
}

func (a *server) history(w http.ResponseWriter, _ *http.Request, q query) error {
	page, err := a.historyPage(q, store.HistoryQuery{Node: q.node})
	if err == nil {
		reply(w, http.StatusOK, page)
	}
	return err
}

type machineReply struct {
	// Machine is null once the object is gone and only its history is left.
	Machine *store.Machine         `json:"machine"`
	History list[store.Transition] `json:"history"`
}

func (a *server) machine(w http.ResponseWriter, r *http.Request, q query) error {
	of := store.HistoryQuery{Workflow: r.PathValue("workflow"), Key: r.PathValue("key")}
	if of.Key == "" {
		return refuse(http.StatusNotFound, "the path needs a key after the workflow; /api/v1/machines lists them")
	}
	var body machineReply
	m, found, err := a.store.Get(of.Workflow, of.Key)
	if found {
		body.Machine = &m
	} else if err == nil {
		err = a.known(of, "workflow %.200q has no machine or history under key %.200q", of.Workflow, of.Key)
	}
	if err != nil {
		return err
	}
	if body.History, err = a.historyPage(q, of); err == nil {
		reply(w, http.StatusOK, body)
	}
	return err
}

type nodeReply struct {
	Name     string                 `json:"name"`
	Machines []store.Machine        `json:"machines"`
	History  list[store.Transition] `json:"history"`
	Devices  []report.Device        `json:"devices,omitzero"`
}

// node answers for any name, since a node that nothing has happened to has no
// record and cannot be told from one that does not exist.
func (a *server) node(w http.ResponseWriter, r *http.Request, q query) error {
	name := r.PathValue("name")
	history, err := a.historyPage(q, store.HistoryQuery{Node: name})
	if err != nil {
		return err
	}
	machines, _, err := a.store.Machines(store.MachineQuery{Node: name})
	if err == nil {
		reply(w, http.StatusOK, nodeReply{name, orEmpty(machines), history, a.devicesOf(name)})
	}
	return err
}

func (a *server) workflows() []string { return slices.Sorted(maps.Keys(a.diagrams)) }

func (a *server) diagram(w http.ResponseWriter, r *http.Request, _ query) error {
	text, ok := a.diagrams[r.PathValue("workflow")]
	if !ok {
		return refuse(http.StatusNotFound, "no workflow %.200q; there are %q", r.PathValue("workflow"), a.workflows())
	}
	start(w, http.StatusOK, "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, text)
	return nil
}
