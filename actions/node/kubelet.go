package node

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// connectTimeout allows for two lost packets. A kernel accepts at once, however starved its kubelet is.
const connectTimeout = 3500 * time.Millisecond

// nodeUserPrefix starts the name in a kubelet's certificate, if the cluster has signed it.
const nodeUserPrefix = "system:node:"

// dialKubelet connects directly, whatever proxy is set. It returns nil unless the connection is accepted.
func dialKubelet(ctx context.Context, node *corev1.Node) net.Conn {
	port := node.Status.DaemonEndpoints.KubeletEndpoint.Port
	for _, address := range node.Status.Addresses {
		ip, err := netip.ParseAddr(address.Address)
		if address.Type != corev1.NodeInternalIP || err != nil || port <= 0 {
			continue
		}
		dialer := net.Dialer{Timeout: connectTimeout}
		if conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(ip, uint16(port)).String()); err == nil {
			return conn
		}
	}
	return nil
}

// KubeletAccepts reports that something accepts connections on the port of the node's kubelet. That may be a proxy.
func (Actions) KubeletAccepts(ctx context.Context, node *corev1.Node) bool {
	conn := dialKubelet(ctx, node)
	if conn != nil {
		_ = conn.Close() // Nothing was sent.
	}
	return conn != nil
}

// KubeletAnswers reports that the node's kubelet itself is alive. Once a connection
// is accepted, it waits that long for an answer. It sends no credentials.
func (Actions) KubeletAnswers(ctx context.Context, node *corev1.Node, patience time.Duration) bool {
	conn := dialKubelet(ctx, node)
	if conn == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	// Most kubelets sign their own certificate, and an impostor can only prevent a release.
	secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	if secure.Handshake() != nil {
		return false
	}
	subject := secure.ConnectionState().PeerCertificates[0].Subject.CommonName
	if name, signed := strings.CutPrefix(subject, nodeUserPrefix); signed && name != node.Name {
		return false // Another node has been given the address.
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+conn.RemoteAddr().String()+"/healthz", nil)
	if err != nil || request.Write(secure) != nil {
		return false
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(secure, http.DefaultMaxHeaderBytes)), request)
	if err != nil {
		// A proxy that ends TLS itself would have given up on a dead machine by now.
		return errors.Is(ctx.Err(), context.DeadlineExceeded)
	}
	cancel() // Closing the body would otherwise read it to its end.
	_ = response.Body.Close()
	return response.StatusCode < http.StatusBadGateway || response.StatusCode > http.StatusGatewayTimeout
}
