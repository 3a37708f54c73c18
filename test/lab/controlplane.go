package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox"
	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/binaries"
)

// adminAddr is where the lab's own clients reach the API servers.
const adminAddr = hostIP + ":6443"

// startControlPlane starts a member for each of names.
func (l *Lab) startControlPlane(ctx context.Context, names []string) (err error) {
	if l.authority, err = newAuthority(); err != nil {
		return err
	}
	addresses := []string{hostIP, serviceIP}
	var peers []string
	for i, name := range names {
		n := number(i + 1)
		addresses, peers = append(addresses, n.memberIP()), append(peers, name+"="+n.peerURL())
	}
	admin, err := l.authority.issue("admin", "system:masters", addresses...)
	if err != nil {
		return err
	}
	accounts, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{"ca.crt": l.authority.bundle(), "admin.pem": admin, "accounts.key": accounts} {
		if err := os.WriteFile(filepath.Join(l.Dir, name), data, 0o600); err != nil {
			return err
		}
	}
	for i, name := range names {
		m := &member{name: name, number: number(i + 1), dir: filepath.Join(l.Dir, name)}
		if m.clients, err = l.connect(m.dir, m.apiAddr(), admin); err != nil {
			return err
		}
		if err := m.configure(strings.Join(peers, ",")); err != nil {
			return err
		}
		l.members = append(l.members, m)
		l.onClose(m.stop)
		m.start()
	}
	if err := l.balance(serviceIP+":443", true); err != nil {
		return err
	}
	if err := l.balance(adminAddr, false); err != nil {
		return err
	}
	if l.Clients, err = l.connect(l.Dir, adminAddr, admin); err != nil {
		return err
	}
	return Wait(ctx, "the control plane", func(ctx context.Context) error {
		_, err := l.Core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// connect writes the file kubeconfig into dir, and returns its clients.
func (l *Lab) connect(dir, addr string, identity []byte) (none sandbox.Clients, err error) {
	text, err := l.authority.kubeconfig(addr, identity)
	if err != nil {
		return none, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	if err != nil {
		return none, err
	}
	config.QPS = -1
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return none, err
	}
	return sandbox.NewClients(config), os.WriteFile(filepath.Join(dir, "kubeconfig"), text, 0o600)
}

func (n number) peerURL() string { return fmt.Sprintf("http://%s:2380", n.memberIP()) }
func (n number) etcdURL() string { return fmt.Sprintf("http://%s:2379", n.memberIP()) }
func (n number) apiAddr() string { return n.memberIP() + ":6443" }

// configure leaves every period and deadline at Kubernetes' default. As with kubeadm, a member's programs talk only to each other.
func (m *member) configure(peers string) error {
	controller := []string{"--kubeconfig=kubeconfig", "--secure-port=0"}
	m.programs = map[string]*program{}
	for name, args := range map[string][]string{
		"etcd": {
			"--name=" + m.name, "--data-dir=etcd", "--log-level=warn", "--initial-cluster=" + peers,
			"--listen-client-urls=" + m.etcdURL(), "--advertise-client-urls=" + m.etcdURL(),
			"--listen-peer-urls=" + m.peerURL(), "--initial-advertise-peer-urls=" + m.peerURL(),
		},
		"kube-apiserver": {
			"--etcd-servers=" + m.etcdURL(), "--bind-address=" + m.memberIP(), "--advertise-address=" + m.memberIP(),
			"--tls-cert-file=../admin.pem", "--tls-private-key-file=../admin.pem", "--client-ca-file=../ca.crt",
			"--kubelet-client-certificate=../admin.pem", "--kubelet-client-key=../admin.pem",
			"--kubelet-certificate-authority=../ca.crt", "--kubelet-preferred-address-types=InternalIP",
			"--service-cluster-ip-range=" + serviceRange, "--service-account-issuer=https://localhost",
			"--service-account-key-file=../accounts.key", "--service-account-signing-key-file=../accounts.key",
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
			"--enable-aggregator-routing", // There is no kube-proxy to reach a webhook through.
		},
		"kube-controller-manager": append([]string{"--root-ca-file=../ca.crt", "--flex-volume-plugin-dir=flexvolume"}, controller...),
		"kube-scheduler":          controller,
	} {
		path, err := binaries.ControlPlane(name)
		if err != nil {
			return err
		}
		// The programs name themselves after their host, in Leases among other places.
		named := []string{"--uts", "sh", "-c", `hostname "$0" && exec "$@"`, m.name, path}
		m.programs[name] = &program{path: "unshare", args: append(named, args...), dir: m.dir, log: name + ".log"}
	}
	return nil
}
