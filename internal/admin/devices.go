package admin

import (
	"net/http"
	"slices"
	"strings"

	"node-orchestrator.dev/orchestrator/internal/devicecheck/report"
)

func (a *server) deviceList(w http.ResponseWriter, _ *http.Request, q query) error {
	token, err := tokens.DecodeString(q.token)
	node, template, ok := strings.Cut(string(token), "\x00")
	if err != nil || q.token != "" && !ok {
		return badParameter("continue", q.token, wantToken)
	}
	devices, checking := a.devices(q.node)
	if !checking {
		// An empty list would read as "nothing is wrong".
		return refuse(http.StatusServiceUnavailable, "only the leader checks devices, and this replica does not lead")
	}
	devices = slices.DeleteFunc(devices, func(d report.Device) bool { return d.Node < node || d.Node == node && d.Template <= template })
	page := list[report.Device]{Items: orEmpty(devices)}
	if len(devices) > q.limit {
		last := devices[q.limit-1]
		page = list[report.Device]{devices[:q.limit], tokens.EncodeToString([]byte(last.Node + "\x00" + last.Template))}
	}
	reply(w, http.StatusOK, page)
	return nil
}

// devicesOf is nil on a standby.
func (a *server) devicesOf(node string) []report.Device {
	devices, checking := a.devices(node)
	if !checking {
		return nil
	}
	return orEmpty(devices)
}
