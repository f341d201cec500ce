//go:build linux

package network

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
)

// ownLoopback names the servers that the command starts itself, as a test suite does.
const ownLoopback = "localhost,127.0.0.1,0.0.0.0,::1"

// caFile is where the proxy's certificate stands inside.
const caFile = "/etc/umwelt-ca.pem"

// bundles are the system's lists of authorities. GnuTLS and others read them,
// whatever the variables say.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"}

// proxyAddress is what the variables name. Servers under test rarely want its port.
func proxyAddress() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 31280)
}

// Withholds says that a variable of the host's must not be passed on, granted or
// not: the host's proxy is out of reach inside, and its URL may hold a password.
func Withholds(name string) bool {
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"}, strings.ToUpper(name))
}

// Env returns NAME=value pairs that replace any others. The placeholders of secrets are among them.
func (n *Network) Env() []string {
	pairs := egress.Placeholders(n.view)
	if !n.isOpen {
		return pairs
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		pairs = append(pairs, name+"=http://"+proxyAddress().String())
	}
	if !egress.MeansHostLoopback(n.view) {
		pairs = append(pairs, "NO_PROXY="+ownLoopback, "no_proxy="+ownLoopback)
	}
	for name := range strings.FieldsSeq("SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO") {
		pairs = append(pairs, name+"="+caFile)
	}
	return append(pairs, "NODE_USE_ENV_PROXY=1")
}

// Paths returns every path for which [Network.File] may have a stand-in.
func Paths() []string {
	return append([]string{"/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", caFile}, bundles...)
}

// File returns what stands inside in place of a file of the host's.
func (n *Network) File(path string) ([]byte, bool) {
	switch {
	case path == "/etc/hosts":
		return []byte("127.0.0.1 localhost umwelt\n::1 localhost\n"), true
	case path == "/etc/nsswitch.conf":
		return []byte("passwd: files\ngroup: files\nhosts: files\n"), true
	case path == "/etc/resolv.conf":
		return []byte("\n"), true
	case n.isOpen && (path == caFile || slices.Contains(bundles, path)):
		proxy, err := n.proxy()
		if err != nil {
			return nil, false
		}
		return proxy.CA(), true
	}
	return nil, false
}
