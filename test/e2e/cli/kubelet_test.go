package cli

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
)

// kubelet serves port-forwards to the API server. Its pods' loopback is this machine's.
type kubelet struct {
	mu sync.Mutex
	// sent is all that clients have sent to pods.
	sent bytes.Buffer
}

func (l lab) startKubelet(node string) *kubelet {
	k, mux := &kubelet{}, http.NewServeMux()
	mux.HandleFunc("/portForward/{namespace}/{pod}", k.forward)
	server := httptest.NewTLSServer(mux)
	l.Cleanup(server.Close)
	_, err := l.cluster.Core.Nodes().PatchStatus(l.Context(), node, fmt.Appendf(nil,
		`{"status":{"addresses":[{"type":"InternalIP","address":"127.0.0.1"}],"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`,
		server.Listener.Addr().(*net.TCPAddr).Port))
	l.must(err)
	return k
}

func (k *kubelet) Write(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sent.Write(p)
}

func (k *kubelet) traffic() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sent.String()
}

func (k *kubelet) forward(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return // Handshake has answered.
	}
	opened := make(chan httpstream.Stream, 2)
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replySent <-chan struct{}) error {
		go func() {
			<-replySent
			opened <- stream
		}()
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	streams := map[string]httpstream.Stream{}
	for range cap(opened) {
		select {
		case stream := <-opened:
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-conn.CloseChan():
			return
		}
	}
	data, complaints := streams[corev1.StreamTypeData], streams[corev1.StreamTypeError]
	if r.PathValue("namespace") != sandbox.Namespace || r.PathValue("pod") != leaderPod {
		_, _ = fmt.Fprintf(complaints, "nothing listens in pod %s", r.PathValue("pod"))
	} else if target, err := net.Dial("tcp", "127.0.0.1:"+data.Headers().Get(corev1.PortHeader)); err != nil {
		_, _ = io.WriteString(complaints, err.Error())
	} else {
		go func() {
			_, _ = io.Copy(target, io.TeeReader(data, k))
			_ = target.Close()
		}()
		_, _ = io.Copy(data, target)
	}
	_ = data.Close()
	_ = complaints.Close()
	<-conn.CloseChan()
}
