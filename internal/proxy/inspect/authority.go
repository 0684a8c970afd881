package inspect

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

const (
	// Apple's verifier rejects a server certificate that lasts over 398 days.
	lifetime  = 365 * 24 * time.Hour
	backdated = 24 * time.Hour
	maxLeaves = 1024
)

// Authority signs the certificates that the command sees.
type Authority struct {
	root  *x509.Certificate
	chain [][]byte // the root, and what else came in its file
	key   crypto.PrivateKey

	mu      sync.Mutex
	leafKey *ecdsa.PrivateKey
	leaves  map[string]*tls.Certificate
}

// NewAuthority makes an authority whose key exists only in this process's memory.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "deadbolt " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-backdated), NotAfter: time.Now().Add(lifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err := x509.ParseCertificate(der)
	return &Authority{root: root, chain: [][]byte{der}, key: key}, err
}

// LoadAuthority reads the user's own authority from two PEM files, which may be one.
func LoadAuthority(certFile, keyFile string) (*Authority, error) {
	certPEM, err := ReadFile(certFile)
	if err != nil {
		return nil, err
	}
	keyPEM, err := ReadFile(keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	root, err := x509.ParseCertificate(pair.Certificate[0])
	switch now := time.Now(); {
	case err != nil:
		return nil, err
	case !root.IsCA || root.KeyUsage != 0 && root.KeyUsage&x509.KeyUsageCertSign == 0:
		return nil, errors.New("the certificate may not sign others: it needs CA:TRUE and keyCertSign")
	case now.Before(root.NotBefore) || now.After(root.NotAfter):
		return nil, fmt.Errorf("the certificate is valid only from %s to %s", root.NotBefore.Format(time.DateOnly), root.NotAfter.Format(time.DateOnly))
	}
	return &Authority{root: root, chain: pair.Certificate, key: pair.PrivateKey}, nil
}

// certificate returns a server certificate for a normalised host.
func (a *Authority) certificate(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil {
		return leaf, nil
	}
	if a.leaves == nil || len(a.leaves) >= maxLeaves {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		a.leafKey, a.leaves = key, map[string]*tls.Certificate{}
	}
	der, err := x509.CreateCertificate(rand.Reader, leafTemplate(host), a.root, a.leafKey.Public(), a.key)
	if err != nil {
		return nil, err
	}
	a.leaves[host] = &tls.Certificate{Certificate: append([][]byte{der}, a.chain...), PrivateKey: a.leafKey}
	return a.leaves[host], nil
}

func leafTemplate(host string) *x509.Certificate {
	leaf := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"deadbolt"}},
		NotBefore: time.Now().Add(-backdated), NotAfter: time.Now().Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	switch address := net.ParseIP(host); {
	case host == policy.Localhost || host == "127.0.0.1" || host == "::1":
		leaf.DNSNames, leaf.IPAddresses = []string{policy.Localhost}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	case address != nil:
		leaf.IPAddresses = []net.IP{address}
	default:
		leaf.DNSNames = []string{host}
	}
	return leaf
}
