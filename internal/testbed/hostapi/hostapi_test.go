package hostapi_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"node-orchestrator.dev/orchestrator/internal/testbed/hostapi"
)

func TestWire(t *testing.T) {
	host, err := hostapi.Serve(filepath.Join(t.TempDir(), "s"), "1.20.3", func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", host.Socket())
	}}}
	// A call is a method, a path and perhaps a body.
	expect := func(call string, code int, parts ...string) {
		t.Helper()
		words := append(strings.Fields(call), "")
		request, err := http.NewRequestWithContext(t.Context(), words[0], "http://localhost"+words[1], strings.NewReader(words[2]))
		if err != nil {
			t.Fatal(err)
		}
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		for _, part := range append(parts, "") {
			if response.StatusCode != code || !strings.Contains(string(body), part) {
				t.Fatalf("%s: got %d %s, want %d with %s", call, response.StatusCode, body, code, part)
			}
		}
	}
	const status, refresh, prepare = "GET /updates/status", "POST /actions/refresh-updates", "POST /actions/prepare-update"
	const activate, deactivate, commit = "POST /actions/activate-update", "POST /actions/deactivate-update", "POST /tx/commit_and_apply?tx=a"

	expect(status, 404)
	expect(prepare, 409)
	expect(status, 200, `"update_state":"Idle"`, `"chosen_update":null`, `"most_recent_command":null`)

	host.Offer("1.21.0")
	host.SetCommandTime(time.Hour)
	expect(refresh, 204)
	expect(status, 423)
	expect(prepare, 423)
	expect("GET /os", 200, `"version_id":"1.20.3"`)
	host.SetCommandTime(0)
	expect(status, 200, `"Available"`, `"available_updates":["1.21.0","1.20.3"]`, `"cmd_type":"refresh","cmd_status":"Success"`)

	host.FailNext(hostapi.Refresh)
	expect(refresh, 204)
	expect(status, 200, `"Idle"`, `"chosen_update":{"arch":"x86_64","version":"1.21.0"`, `"Failed"`)
	expect(refresh, 204)
	expect(activate, 409)
	expect(prepare, 204)
	expect(deactivate, 409)

	expect(`PATCH /settings?tx=a {"updates":{"version-lock":"soon"}}`, 400)
	expect(commit, 422)
	expect(`PATCH /settings?tx=a {"updates":{"version-lock":"v1.20.3"}}`, 204)
	expect("GET /settings", 200, `"latest"`)
	expect(commit, 200)
	expect(refresh, 204)
	expect(status, 200, `"Staged"`, `"chosen_update":null`)
	expect(prepare, 404)

	expect(activate, 204)
	expect(prepare, 409)
	expect("POST /actions/reboot", 204)
	host.Boot(false)
	expect(status, 404)
	expect("GET /os", 200, `"version_id":"1.21.0"`)
}
