package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// authority is the cluster's certificate authority.
type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newAuthority() (a authority, err error) {
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err == nil {
		a.cert, err = cert.NewSelfSignedCACert(cert.Config{CommonName: "lab", NotBefore: time.Now().Add(-time.Hour)}, a.key)
	}
	return a, err
}

func (a authority) bundle() []byte { return encodeCertificate(a.cert.Raw) }

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}

// issue returns a certificate followed by its key, for a client and for a server at the given addresses.
func (a authority) issue(user, group string, addresses ...string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: []string{group}}, NotBefore: a.cert.NotBefore, NotAfter: a.cert.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	for _, address := range addresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return append(encodeCertificate(der), keyPEM...), err
}

// kubeconfig takes an identity from issue.
func (a authority) kubeconfig(addr string, identity []byte) ([]byte, error) {
	return clientcmd.Write(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{"lab": {Server: "https://" + addr, CertificateAuthorityData: a.bundle()}},
		AuthInfos:      map[string]*clientapi.AuthInfo{"lab": {ClientCertificateData: identity, ClientKeyData: identity}},
		Contexts:       map[string]*clientapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	})
}
