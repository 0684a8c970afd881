package inspect

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/pavlo-v-chernykh/keystore-go/v4"

	"github.com/deadbolt-sandbox/deadbolt/internal/policy"
)

// The files that Trust.Write makes.
const (
	bundleFile = "bundle.pem"
	addedFile  = "added.pem"
	javaFile   = "bundle.jks"
)

// bundleVariables each name a file that replaces some tool's roots.
func bundleVariables() []string {
	return []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE",
		"CARGO_HTTP_CAINFO", "DENO_CERT", "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
		"CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", "HTTPLIB2_CA_CERTS", "npm_config_cafile",
	}
}

// Trust holds the certificates, in DER, that count as roots during a run.
type Trust struct {
	system, extra [][]byte
	systemFile    string
	getenv        func(string) string
}

// LoadTrust reads the host's roots and the extra ones. getenv gives the
// environment in which deadbolt was started.
func LoadTrust(extra []policy.Entry, getenv func(string) string, notice func(string)) (*Trust, error) {
	t := &Trust{getenv: getenv}
	for _, file := range [...]string{
		getenv("SSL_CERT_FILE"), getenv("NIX_SSL_CERT_FILE"),
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if t.system, _ = readCertificates(file); t.system != nil { // each system has one of them
			t.systemFile = file
			break
		}
	}
	for _, entry := range extra {
		certificates, err := readCertificates(entry.Value)
		for i := 0; err == nil && i < len(certificates); i++ {
			_, err = x509.ParseCertificate(certificates[i])
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // settings are shared between machines
			notice(fmt.Sprintf("%s: %s: %s does not exist, and is left out", entry.Source, entry.Source.Key, entry.Value))
		case err != nil:
			return nil, fmt.Errorf("%s: %s: %s: %w", entry.Source, entry.Source.Key, entry.Value, err)
		}
		t.extra = append(t.extra, certificates...)
	}
	return t, nil
}

// Roots returns what servers are verified against, which it parses on first use.
func (t *Trust) Roots() func() *x509.CertPool {
	return sync.OnceValue(func() *x509.CertPool {
		pool := x509.NewCertPool()
		// The system's pool knows the macOS keychain, but obeys this process's
		// environment, which an agent may have set.
		if os.Getenv("SSL_CERT_FILE") == t.getenv("SSL_CERT_FILE") && os.Getenv("SSL_CERT_DIR") == t.getenv("SSL_CERT_DIR") {
			if system, err := x509.SystemCertPool(); err == nil {
				pool = system
			}
		}
		pool.AppendCertsFromPEM(encodePEM(slices.Concat(t.system, t.extra)))
		return pool
	})
}

// Write puts into dir the files that make programs trust a, and returns the
// variables that point at them. getenv gives the command's own variables, so
// that what it trusted before stays trusted.
func (t *Trust) Write(dir string, a *Authority, getenv func(string) string) (env []string, err error) {
	// A file that cannot be read was of no use to its tool either.
	own, _ := readCertificates(getenv("NODE_EXTRA_CA_CERTS"))
	added := slices.Concat([][]byte{a.root.Raw}, t.extra, own)
	all := slices.Concat(added, t.system)
	seen := map[string]bool{"": true, t.systemFile: true}
	for _, name := range bundleVariables() {
		if file := getenv(name); !seen[file] {
			own, _ = readCertificates(file)
			all, seen[file] = append(all, own...), true
		}
	}
	all = unique(all)
	java, err := encodeJKS(all)
	if err != nil {
		return nil, err
	}
	for name, data := range map[string][]byte{bundleFile: encodePEM(all), addedFile: encodePEM(added), javaFile: java} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o444); err != nil {
			return nil, err
		}
	}
	for _, name := range bundleVariables() {
		env = append(env, name+"="+filepath.Join(dir, bundleFile))
	}
	// Without a password Java skips the store's checksum, so none is given.
	options := javaOption("-Djavax.net.ssl.trustStore=" + filepath.Join(dir, javaFile))
	return append(env,
		"NODE_EXTRA_CA_CERTS="+filepath.Join(dir, addedFile),
		"JAVA_TOOL_OPTIONS="+strings.TrimSpace(getenv("JAVA_TOOL_OPTIONS")+" "+options+" -Djavax.net.ssl.trustStoreType=JKS"),
	), nil
}

// javaOption quotes for the JVM, which knows quotes but no escapes.
func javaOption(option string) string {
	if !strings.ContainsAny(option, " \t\n'\"") {
		return option
	}
	return `"` + strings.ReplaceAll(option, `"`, `"'"'"`) + `"`
}

func unique(certificates [][]byte) [][]byte {
	seen := map[string]bool{}
	return slices.DeleteFunc(certificates, func(der []byte) bool {
		repeated := seen[string(der)]
		seen[string(der)] = true
		return repeated
	})
}

// roomFor returns a buffer that need not grow to hold the certificates in any
// encoding. Fresh memory is most of what writing them costs.
func roomFor(certificates [][]byte) []byte {
	size := 0
	for _, der := range certificates {
		size += len(der)*3/2 + 128
	}
	return make([]byte, 0, size)
}

// encodePEM is pem.Encode without its allocations for each certificate.
func encodePEM(certificates [][]byte) []byte {
	const bytesInLine = 48
	text := roomFor(certificates)
	for _, der := range certificates {
		text = append(text, "-----BEGIN CERTIFICATE-----\n"...)
		for line := range slices.Chunk(der, bytesInLine) {
			text = append(base64.StdEncoding.AppendEncode(text, line), '\n')
		}
		text = append(text, "-----END CERTIFICATE-----\n"...)
	}
	return text
}

func encodeJKS(certificates [][]byte) ([]byte, error) {
	store := keystore.New()
	for i, der := range certificates {
		entry := keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: der}}
		if err := store.SetTrustedCertificateEntry(strconv.Itoa(i), entry); err != nil {
			return nil, err
		}
	}
	data := bytes.NewBuffer(roomFor(certificates))
	err := store.Store(data, []byte("changeit")) // what tools try for Java's own store
	return data.Bytes(), err
}

// readCertificates takes nothing else from a PEM file, which may hold a key too.
func readCertificates(file string) (certificates [][]byte, err error) {
	rest, err := ReadFile(file)
	if err != nil {
		return nil, err
	}
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	if certificates == nil {
		return nil, errors.New("it holds no PEM certificate")
	}
	return certificates, nil
}

// ReadFile reads a file of certificates or secrets. It refuses what is not a
// small regular file, and never waits on a FIFO.
func ReadFile(name string) ([]byte, error) {
	const largest = 4 << 20
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > largest {
		return nil, fmt.Errorf("%s is not a regular file of at most 4 MiB", name)
	}
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = content.ReadFrom(io.LimitReader(file, largest))
	return content.Bytes(), err
}
