package node

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func nodeAt(addr net.Addr) *corev1.Node {
	at := addr.(*net.TCPAddr)
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1"}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: at.IP.String()}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(at.Port)}},
	}}
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serve answers with that status and a certificate for that name, after the handshake has taken a while.
func serve(t *testing.T, name string, delay time.Duration, status int) net.Addr {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("credentials were sent")
		}
		if status == 0 {
			<-r.Context().Done()
			return
		}
		w.WriteHeader(status)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		Certificates:       []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { time.Sleep(delay); return nil, nil },
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr()
}

func TestR18OnlyTheKubeletsOwnAnswerIsASignOfLife(t *testing.T) {
	const long, short = time.Minute, 3 * time.Second
	closed, hangsUp := listen(t), listen(t)
	go func() {
		for conn, err := hangsUp.Accept(); err == nil; conn, err = hangsUp.Accept() {
			_ = conn.Close()
		}
	}()
	cases := map[string]struct {
		addr             net.Addr
		patience         time.Duration
		accepts, answers bool
	}{
		"a kubelet":                         {serve(t, "worker-1@1700000000", 0, http.StatusUnauthorized), long, true, true},
		"one with a signed certificate":     {serve(t, "system:node:worker-1", 0, http.StatusOK), long, true, true},
		"one that cannot authorise":         {serve(t, "worker-1", 0, http.StatusInternalServerError), long, true, true},
		"a starved one":                     {serve(t, "worker-1", connectTimeout+time.Second/2, http.StatusUnauthorized), long, true, true},
		"one that stalls after a handshake": {serve(t, "worker-1", 0, 0), short, true, true},
		"another node at its address":       {serve(t, "system:node:worker-2", 0, http.StatusUnauthorized), long, true, false},
		"a firewall's reject":               {closed.Addr(), long, false, false},
		"a proxy that hangs up":             {hangsUp.Addr(), long, true, false},
		"a proxy that stays silent":         {listen(t).Addr(), short, true, false},
		"a proxy that ends TLS":             {serve(t, "proxy", 0, http.StatusBadGateway), long, true, false},
		"no port":                           {&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, long, false, false},
	}
	_ = closed.Close() // Only now, so that none of the others is given its port.
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := nodeAt(c.addr)
			accepts, answers := Actions{}.KubeletAccepts(t.Context(), node), Actions{}.KubeletAnswers(t.Context(), node, c.patience)
			if accepts != c.accepts || answers != c.answers {
				t.Errorf("accepts %t and answers %t, want %t and %t", accepts, answers, c.accepts, c.answers)
			}
		})
	}
}
