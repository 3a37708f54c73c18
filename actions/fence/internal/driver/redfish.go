package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish"
	"github.com/stmcginnis/gofish/common"
	"github.com/stmcginnis/gofish/redfish"

	"node-orchestrator.dev/orchestrator/actions/fence/internal/metadata"
)

var redfishDriver = Driver{
	Metadata: describe(
		option("ipport", metadata.Number, "443", "-u"),
		option("redfish_uri", metadata.Text, "/redfish/v1"),
		option("systems_uri", metadata.Text, ""),
		option("ssl", metadata.Flag, "1", "-z"),
		option("ssl_insecure", metadata.Flag, ""),
		option("ssl_secure", metadata.Flag, ""),
		option("gnutlscli_path", metadata.Text, ""),
	),
	refused:   []string{"password_script", "debug_file", "gnutlscli_path"},
	configure: configureRedfish,
}

func configureRedfish(c *Config, s settings) error {
	switch {
	case c.username == "" || c.password == "":
		return errors.New("options --username and --password are required")
	case s["ssl"] == "0":
		return errors.New("option --ssl cannot be turned off: Redfish always uses TLS")
	case s["ssl_secure"] != "" && s["ssl_insecure"] != "":
		return errors.New("options --ssl-secure and --ssl-insecure contradict each other")
	case !strings.HasPrefix(s["redfish_uri"], "/"):
		return errors.New("option --redfish-uri must be a path that starts with /")
	case s["systems_uri"] != "" && !strings.HasPrefix(s["systems_uri"], "/"):
		return errors.New("option --systems-uri must be a path that starts with /")
	}
	c.open = func(ctx context.Context) (session, error) { return openRedfish(ctx, c, s) }
	return nil
}

// redfishSession uses basic authentication, which leaves no session on the
// controller if we are killed. Its client is bound to the context that opened it.
type redfishSession struct {
	client    *gofish.APIClient
	transport *redfishTransport
	uri       string
	system    computerSystem
}

type link struct {
	URI string `json:"@odata.id"`
}

// computerSystem holds only what we use. gofish's own type rejects the whole
// reply when firmware gets the type of any of its many fields wrong.
type computerSystem struct {
	PowerState redfish.PowerState
	UUID       string
	Actions    struct {
		Reset struct {
			Target  string              `json:"target"`
			Allowed []redfish.ResetType `json:"ResetType@Redfish.AllowableValues"`
		} `json:"#ComputerSystem.Reset"`
	}
}

func openRedfish(ctx context.Context, c *Config, s settings) (session, error) {
	r := &redfishSession{transport: newRedfishTransport(c, s), uri: s["systems_uri"]}
	var err error
	r.client, err = gofish.ConnectContext(ctx, gofish.ClientConfig{
		Endpoint:   r.transport.endpoint(),
		HTTPClient: &http.Client{Transport: r.transport, CheckRedirect: keepMethod},
	})
	if err != nil {
		err = fmt.Errorf("connect: %w", explainRedfish(err))
	} else if r.uri == "" {
		r.uri, err = r.onlySystem()
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *redfishSession) onlySystem() (string, error) {
	root, err := get[struct{ Systems link }](r, common.DefaultServiceRoot)
	if err != nil {
		return "", fmt.Errorf("read the service root: %w", err)
	}
	if root.Systems.URI == "" {
		return "", errors.New("the service root lists no systems")
	}
	systems, err := get[struct {
		Members []link
		Count   int    `json:"Members@odata.count"`
		Next    string `json:"Members@odata.nextLink"`
	}](r, root.Systems.URI)
	switch {
	case err != nil:
		return "", fmt.Errorf("list the systems: %w", err)
	case len(systems.Members) == 0:
		return "", errors.New("the controller lists no systems")
	case len(systems.Members) > 1 || systems.Count > 1 || systems.Next != "":
		var uris []string
		for _, member := range systems.Members[:min(4, len(systems.Members))] {
			uris = append(uris, member.URI)
		}
		return "", fmt.Errorf("the controller has several systems, among them %s; choose one with --systems-uri", strings.Join(uris, ", "))
	}
	return systems.Members[0].URI, nil
}

func get[T any](r *redfishSession, uri string) (T, error) {
	var value T
	if !strings.HasPrefix(uri, "/") {
		return value, fmt.Errorf("the link %q is not a path on the controller", uri)
	}
	reply, err := r.client.Get(uri)
	if err != nil {
		return value, explainRedfish(err)
	}
	defer func() { _ = reply.Body.Close() }()
	if err := json.NewDecoder(reply.Body).Decode(&value); err != nil {
		return value, fmt.Errorf("decode %s: %w", uri, err)
	}
	return value, nil
}

func (r *redfishSession) state(context.Context) (state, error) {
	system, err := get[computerSystem](r, r.uri)
	if err != nil {
		return "", err
	}
	r.system = system
	switch redfish.PowerState(strings.TrimSpace(string(system.PowerState))) {
	case redfish.OffPowerState:
		return stateOff, nil
	case redfish.OnPowerState, redfish.PausedPowerState:
		return stateOn, nil
	case redfish.PoweringOnPowerState:
		return poweringOn, nil
	case redfish.PoweringOffPowerState:
		return poweringOff, nil
	default:
		return "", fmt.Errorf("%s has the unknown PowerState %q", r.uri, system.PowerState)
	}
}

func (r *redfishSession) set(_ context.Context, want state) error {
	reset, kind := r.system.Actions.Reset, redfish.ForceOffResetType
	if want == stateOn {
		kind = redfish.OnResetType
		if !slices.Contains(reset.Allowed, kind) && slices.Contains(reset.Allowed, redfish.ForceOnResetType) {
			kind = redfish.ForceOnResetType
		}
	}
	if !strings.HasPrefix(reset.Target, "/") {
		return fmt.Errorf("%w: %s has no reset action on this controller", errNotSent, r.uri)
	}
	r.transport.posted.Store(false)
	reply, err := r.client.Post(reset.Target, struct{ ResetType redfish.ResetType }{kind})
	if err == nil {
		_ = reply.Body.Close()
		return nil
	}
	switch status := statusOf(err); {
	case !r.transport.posted.Load():
		return fmt.Errorf("%w: %w", errNotSent, explainRedfish(err))
	case status == 0 || status == http.StatusBadGateway || status == http.StatusGatewayTimeout:
		return fmt.Errorf("%w: %w", errReplyLost, explainRedfish(err))
	}
	return explainRedfish(err)
}

func (r *redfishSession) uuid(context.Context) string { return r.system.UUID }

func (r *redfishSession) close() { r.transport.inner.CloseIdleConnections() }
