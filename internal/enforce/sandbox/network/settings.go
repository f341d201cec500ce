//go:build linux

package network

import (
	"encoding/pem"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
)

const (
	// caFile holds the proxy's certificate alone, for a program that adds it to a list of its own.
	caFile = "/etc/umwelt-ca.pem"
	// bundleFile holds the host's authorities too, for TLS that is carried as plain TCP.
	bundleFile = "/etc/umwelt-ca-bundle.pem"
)

// bundles are the system's lists of authorities. GnuTLS and others read them,
// whatever the variables say.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"}

// proxyAddress is what the variables name. Servers under test rarely want its port.
func proxyAddress() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 31280)
}

// Withholds says that a variable of the host's must not be passed on, granted or
// not: the host's proxy is out of reach inside, and its URL may hold a password.
func Withholds(name string) bool { return outbound.IsProxyVariable(name) }

// Env returns NAME=value pairs that replace any others. The placeholders of secrets are among them.
func (n *Network) Env() []string {
	pairs := egress.Placeholders(n.view)
	if !n.isOpen {
		return pairs
	}
	set := func(names, value string) {
		for name := range strings.FieldsSeq(names) {
			pairs = append(pairs, name+"="+value)
		}
	}
	// A test suite talks to its own servers, and must find no proxy in between.
	direct := "127.0.0.1,0.0.0.0,::1"
	if !egress.NamesLocalhost(n.view) {
		direct = "localhost," + direct
	}
	set("NO_PROXY no_proxy", direct)
	// Node reads these only with NODE_USE_ENV_PROXY, which doubles the time that it takes to
	// start. It works without, as any client that ignores them does.
	set("HTTP_PROXY HTTPS_PROXY http_proxy https_proxy", "http://"+proxyAddress().String())
	set("NODE_EXTRA_CA_CERTS DENO_CERT", caFile)
	set("SSL_CERT_FILE NIX_SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT CARGO_HTTP_CAINFO AWS_CA_BUNDLE", bundleFile)
	return pairs
}

// Paths returns every path for which [Network.File] may have a stand-in.
func Paths() []string {
	return append([]string{"/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", caFile, bundleFile}, bundles...)
}

// File returns what stands inside in place of a file of the host's.
func (n *Network) File(path string) ([]byte, bool) {
	switch {
	case path == "/etc/hosts":
		return []byte("127.0.0.1 localhost umwelt\n::1 localhost\n"), true
	case path == "/etc/nsswitch.conf":
		return []byte("passwd: files\ngroup: files\nhosts: files dns\n"), true
	case path == "/etc/resolv.conf":
		at, err := n.resolverAt()
		if err != nil {
			n.client.Tell("no name can be looked up in the sandbox: " + err.Error())
			return []byte("\n"), true
		}
		return []byte("nameserver " + at.String() + "\nsearch .\n"), true
	case n.isOpen && (path == caFile || path == bundleFile || slices.Contains(bundles, path)):
		proxy, err := n.proxy()
		if err != nil {
			return nil, false
		}
		if path == caFile {
			return proxy.CA(), true
		}
		return append(proxy.CA(), hostAuthorities()...), true
	}
	return nil, false
}

// hostAuthorities returns the certificates that the host trusts, and no key that lies among them.
func hostAuthorities() (certificates []byte) {
	for _, path := range append([]string{os.Getenv("SSL_CERT_FILE")}, bundles...) {
		rest, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				certificates = append(certificates, pem.EncodeToMemory(block)...)
			}
		}
		break
	}
	return certificates
}
