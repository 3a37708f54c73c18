package bmc

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
)

const (
	rootURI     = "/redfish/v1"
	systemsURI  = rootURI + "/Systems"
	sessionsURI = rootURI + "/SessionService/Sessions"
	resetPath   = "/Actions/ComputerSystem.Reset"
)

var resetTypes = map[string]Action{
	"On": On, "ForceOn": On,
	"ForceOff": Off, "GracefulShutdown": Off,
	"ForceRestart": Restart, "GracefulRestart": Restart, "PowerCycle": Restart,
}

// Redfish is a Redfish controller on loopback, with a self-signed certificate.
type Redfish struct {
	machines []*Machine
	server   *httptest.Server
	ctx      context.Context
	cancel   context.CancelFunc

	mu       sync.Mutex
	sessions map[string]string // ID by token
	serial   int
}

// NewRedfish serves one or more machines as the systems of one controller.
// The first machine's Latency, Hang and Unreachable apply to the whole controller.
func NewRedfish(first *Machine, more ...*Machine) *Redfish {
	r := &Redfish{machines: append([]*Machine{first}, more...), sessions: map[string]string{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())

	mux := http.NewServeMux()
	mux.HandleFunc("GET "+rootURI, r.root)
	mux.HandleFunc("GET "+rootURI+"/{$}", r.root)
	mux.HandleFunc("POST "+sessionsURI, r.login)
	mux.HandleFunc("DELETE "+sessionsURI+"/{id}", r.authorised(r.logout))
	mux.HandleFunc("GET "+systemsURI, r.authorised(r.systems))
	for _, m := range r.machines {
		mux.HandleFunc("GET "+SystemURI(m), r.authorised(r.system(m)))
		mux.HandleFunc("POST "+SystemURI(m)+resetPath, r.authorised(r.reset(m)))
	}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !first.admit(r.ctx) {
			panic(http.ErrAbortHandler)
		}
		mux.ServeHTTP(w, req)
	}))
	// Clients that refuse the certificate or get killed are routine here.
	r.server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	r.server.StartTLS()
	return r
}

// SystemURI returns the path of a machine's system, the value for --systems-uri.
func SystemURI(m *Machine) string { return systemsURI + "/" + m.Name }

// Params returns a new map of fence parameters, keyed as in a FenceAgentsRemediation.
// It turns certificate checks off and names no system.
func (r *Redfish) Params() map[string]string {
	return map[string]string{
		"--ip":           "127.0.0.1",
		"--ipport":       strconv.Itoa(r.server.Listener.Addr().(*net.TCPAddr).Port),
		"--username":     Username,
		"--password":     Password,
		"--ssl-insecure": "",
	}
}

// URL returns https://127.0.0.1:port.
func (r *Redfish) URL() string { return r.server.URL }

// CertificatePEM returns the certificate, which is valid for 127.0.0.1 and is its own authority.
func (r *Redfish) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.server.Certificate().Raw})
}

// OpenSessions returns the number of sessions that no client has closed.
func (r *Redfish) OpenSessions() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.sessions)
}

// Close stops the controller, and ends hung and paused requests.
func (r *Redfish) Close() {
	r.cancel()
	r.server.CloseClientConnections()
	r.server.Close()
}

func (r *Redfish) authorised(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		_, inSession := r.sessions[req.Header.Get("X-Auth-Token")]
		r.mu.Unlock()
		if user, password, _ := req.BasicAuth(); !inSession && (user != Username || password != Password) {
			refuse(w, http.StatusUnauthorized, "no valid credentials")
			return
		}
		next(w, req)
	}
}

func (r *Redfish) login(w http.ResponseWriter, req *http.Request) {
	var body struct{ UserName, Password string }
	if err := json.NewDecoder(req.Body).Decode(&body); err != nil || body.UserName != Username || body.Password != Password {
		refuse(w, http.StatusUnauthorized, "no valid credentials")
		return
	}
	token := rand.Text()
	r.mu.Lock()
	r.serial++
	id := strconv.Itoa(r.serial)
	r.sessions[token] = id
	r.mu.Unlock()
	w.Header().Set("X-Auth-Token", token)
	w.Header().Set("Location", sessionsURI+"/"+id)
	reply(w, http.StatusCreated, link{sessionsURI + "/" + id})
}

func (r *Redfish) logout(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for token, id := range r.sessions {
		if id == req.PathValue("id") {
			delete(r.sessions, token)
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func (r *Redfish) root(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, serviceRoot{
		link: link{rootURI}, RedfishVersion: "1.6.0",
		Systems: link{systemsURI}, Links: map[string]link{"Sessions": {sessionsURI}},
	})
}

func (r *Redfish) systems(w http.ResponseWriter, _ *http.Request) {
	c := collection{link: link{systemsURI}, Count: len(r.machines)}
	for _, m := range r.machines {
		c.Members = append(c.Members, link{SystemURI(m)})
	}
	reply(w, http.StatusOK, c)
}

func (r *Redfish) system(m *Machine) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		state := "Off"
		if m.status(r.ctx) {
			state = "On"
		}
		reply(w, http.StatusOK, computerSystem{
			link: link{SystemURI(m)}, ID: m.Name, Name: m.Name, UUID: m.UUID, PowerState: state,
			Actions: map[string]resetAction{"#ComputerSystem.Reset": {SystemURI(m) + resetPath, allowedResets}},
		})
	}
}

func (r *Redfish) reset(m *Machine) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		var body struct{ ResetType string }
		if err := json.NewDecoder(req.Body).Decode(&body); err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		action, known := resetTypes[body.ResetType]
		if !known {
			refuse(w, http.StatusBadRequest, fmt.Sprintf("unknown ResetType %q", body.ResetType))
			return
		}
		if status := m.command(r.ctx, action); status != 0 {
			refuse(w, status, "simulated failure of the reset")
			return
		}
		w.WriteHeader(http.StatusNoContent)
	}
}
