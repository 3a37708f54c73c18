package driver

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/stmcginnis/gofish/common"
)

const maxReply = 1 << 20

// redfishTransport keeps credentials on one host, bounds replies, and notes
// whether a power command may have left.
type redfishTransport struct {
	config *Config
	root   string
	inner  *http.Transport
	posted atomic.Bool
}

func newRedfishTransport(c *Config, s settings) *redfishTransport {
	return &redfishTransport{config: c, root: s["redfish_uri"], inner: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: c.loginTimeout}).DialContext,
		TLSHandshakeTimeout:    2 * c.loginTimeout,
		ResponseHeaderTimeout:  c.powerTimeout * 2,
		MaxResponseHeaderBytes: 64 << 10,
		TLSClientConfig:        &tls.Config{InsecureSkipVerify: s["ssl_insecure"] != ""}, //nolint:gosec // The user's explicit choice.
	}}
}

func (t *redfishTransport) endpoint() string {
	return (&url.URL{Scheme: "https", Host: t.config.address()}).String()
}

func (t *redfishTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	port := req.URL.Port()
	if port == "" {
		port = "443"
	}
	if req.URL.Scheme != "https" || !strings.EqualFold(req.URL.Hostname(), t.config.host) || port != strconv.Itoa(t.config.port) {
		return nil, errors.New("refusing to follow a link away from the controller")
	}
	ctx := req.Context()
	if err := Expired(ctx); err != nil {
		return nil, err
	}
	// A command gets a new connection. If an idle one turned out to be closed,
	// we could not tell whether the command had arrived.
	if req.Method == http.MethodPost {
		t.inner.CloseIdleConnections()
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
			if Expired(req.Context()) != nil {
				_ = info.Conn.Close()
				return
			}
			t.posted.Store(true)
		}})
	}
	req = req.Clone(ctx)
	req.Close = false // gofish asks for a handshake per request, which is slow on a BMC.
	req.SetBasicAuth(t.config.username, t.config.password)
	req.Header.Set("OData-Version", "4.0")
	if req.Response == nil && req.URL.Path == common.DefaultServiceRoot && t.root+"/" != common.DefaultServiceRoot {
		req.URL.Path = t.root // gofish knows only the standard root.
	}
	reply, err := t.inner.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply+1))
	_ = reply.Body.Close()
	if err != nil {
		return nil, err
	}
	if len(body) > maxReply {
		return nil, errors.New("the reply is larger than 1 MiB")
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return reply, nil
}

// keepMethod stops the redirects that would turn a command into a successful GET.
func keepMethod(req *http.Request, via []*http.Request) error {
	if req.Method != via[0].Method || len(via) > 5 {
		return http.ErrUseLastResponse
	}
	return nil
}

// statusOf returns the HTTP status behind err, or 0 if there was no reply.
func statusOf(err error) int {
	if reply, ok := errors.AsType[*common.Error](err); ok {
		return reply.HTTPReturnedStatusCode
	}
	return 0
}

func explainRedfish(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; trust its issuer or set --ssl-insecure", err)
	}
	switch status := statusOf(err); status {
	case 0:
		return err
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w: HTTP %d", errLogin, status)
	default:
		// The body goes first: only the end of a long message is kept, and
		// cutting it here could split a secret before it is redacted.
		return fmt.Errorf("%w (HTTP %d %s)", err, status, http.StatusText(status))
	}
}
