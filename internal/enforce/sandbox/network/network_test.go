//go:build linux

package network

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const world = `execs: [tool, curl, ssh]
hosts: [localhost]
projections: [{type: network, match: "*"}]
entities: [{type: secret, id: token, attributes: {source: "env:API_TOKEN", hosts: [api.test]}}]
`

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// eventually waits for what another goroutine is to bring about.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

// namespace makes sockets in a network namespace that has only a loopback.
func namespace(t *testing.T) Sockets {
	jobs, ready := make(chan func()), make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine
		ready <- unix.Unshare(unix.CLONE_NEWNET)
		for {
			select {
			case job := <-jobs:
				job()
			case <-t.Context().Done():
				return
			}
		}
	}()
	if err := <-ready; err != nil {
		testkit.Skip(t, "only root can make a network namespace by itself: "+err.Error())
	}
	sockets := func(domain, typ, protocol int) (socket *os.File, err error) {
		done := make(chan struct{})
		select {
		case jobs <- func() { socket, err = hostSockets(domain, typ, protocol); close(done) }:
			<-done
			return socket, err
		case <-t.Context().Done():
			return nil, net.ErrClosed
		}
	}
	socket, err := sockets(unix.AF_INET, unix.SOCK_DGRAM, 0)
	check(t, err)
	defer socket.Close()
	device, err := unix.NewIfreq("lo")
	check(t, err)
	device.SetUint16(unix.IFF_UP)
	check(t, unix.IoctlIfreq(int(socket.Fd()), unix.SIOCSIFFLAGS, device))
	return sockets
}

// fixture plays a confined command. Every connection that leaves it ends on the test's loopback.
type fixture struct {
	*testing.T
	*Network
	gate   *gate.Gate
	broker *broker.Broker

	mu       sync.Mutex
	resolved []string
	// web is the port that stands for port 80.
	web uint16
}

func newFixture(t *testing.T, policy string, call ...gate.Call) *fixture {
	t.Helper()
	t.Setenv("API_TOKEN", "s3cret-value-of-the-token")
	root := testkit.Tree(t, map[string]string{"umwelt.world.yml": world, "umwelt.umw": "exec { allow: true; }\n" + policy})
	f := &fixture{T: t}
	resolve := func(_ context.Context, host string) ([]netip.Addr, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.resolved = append(f.resolved, host)
		if host == "localhost" || host == "private.test" {
			return []netip.Addr{loopback4()}, nil
		}
		return []netip.Addr{netip.MustParseAddr("8.8.4.4")}, nil
	}
	dial := func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
		port := to.Port()
		if port == 80 {
			port = f.web
		}
		return net.Dial("tcp", netip.AddrPortFrom(loopback4(), port).String())
	}
	var err error
	f.gate, err = gate.Open(gate.Options{Table: projecttest.Table(t, root), Root: root, State: t.TempDir(), Network: broker.Network{Resolve: resolve, Dial: dial}})
	check(t, err)
	f.broker, err = broker.Open(broker.Options{State: f.gate.State()})
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(f.gate.Close(), f.broker.Close())) })
	f.Network = f.begin(namespace(t), t.TempDir(), append(call, gate.Call{Call: toolcall.Call{Argv: []string{"tool"}}})[0])
	return f
}

func (f *fixture) begin(sockets Sockets, place string, call gate.Call) *Network {
	run, err := f.gate.Begin(context.WithoutCancel(f.Context()), call)
	check(f, err)
	n, err := Open(f.Context(), Options{Run: run, Sockets: sockets, Place: place})
	check(f, err)
	f.Cleanup(func() {
		n.cancel() // a test need not close what it has dialled
		check(f, errors.Join(n.Close(), run.End()))
	})
	return n
}

// dial looks a host up and connects to it, as a program inside does.
func (f *fixture) dial(host string, port uint16) (*net.TCPConn, error) {
	address, err := netip.ParseAddr(host)
	if err != nil {
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			settings, _ := f.File("/etc/resolv.conf")
			domain, to := socketAddress(netip.MustParseAddrPort(strings.Fields(string(settings))[1] + ":53"))
			socket, err := f.sockets(domain, unix.SOCK_DGRAM, 0)
			if err != nil {
				return nil, err
			}
			defer socket.Close()
			if err := unix.Connect(int(socket.Fd()), to); err != nil {
				return nil, err
			}
			return net.FileConn(socket)
		}}
		found, err := resolver.LookupNetIP(f.Context(), "ip", host+".")
		if err != nil {
			return nil, syscall.ENOENT
		}
		address = found[0]
	}
	at, err := f.Connect(f.Context(), netip.AddrPortFrom(address, port))
	if err != nil {
		return nil, err
	}
	conn, err := f.dialInside(at)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), conn.SetDeadline(time.Now().Add(time.Minute))
}

// say sends a text, and returns all that comes back, or why the connection failed.
func (f *fixture) say(host string, port uint16, text string) string {
	conn, err := f.dial(host, port)
	if err != nil {
		return err.Error()
	}
	return exchange(conn, text)
}

func exchange(conn *net.TCPConn, text string) string {
	defer conn.Close()
	fmt.Fprint(conn, text)
	_ = conn.CloseWrite()
	reply, err := io.ReadAll(conn)
	if err != nil {
		return "reset"
	}
	return string(reply)
}

// get makes a request without the proxy, and returns the status.
func (f *fixture) get(method, host string, port uint16, header string) string {
	conn, err := f.dial(host, port)
	if err != nil {
		return err.Error()
	}
	defer conn.Close()
	fmt.Fprintf(conn, "%s / HTTP/1.1\r\nHost: %s\r\n\r\n", method, header)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(strings.TrimPrefix(line, "HTTP/1.1"))
}

// listenInside starts a server in the namespace.
func (f *fixture) listenInside(at string) net.Listener {
	socket, err := f.bound(unix.SOCK_STREAM, netip.MustParseAddrPort(at))
	check(f, err)
	defer socket.Close()
	check(f, unix.Listen(int(socket.Fd()), 8))
	f.Listening(socket, netip.MustParseAddrPort(at))
	l, err := net.FileListener(socket)
	check(f, err)
	f.Cleanup(func() { _ = l.Close() })
	return l
}

// echo greets each client, and then repeats what it says.
func echo(l net.Listener, greeting string) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			fmt.Fprint(conn, greeting)
			_, _ = io.Copy(conn, conn)
		}()
	}
}

func onHost(t *testing.T) (net.Listener, uint16) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l, portOf(l)
}

func portOf(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

func echoOnHost(t *testing.T, greeting string) uint16 {
	l, port := onHost(t)
	go echo(l, greeting)
	return port
}

// closedPort returns a port of the host that the test holds, and on which nothing listens.
func closedPort(t *testing.T) uint16 {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	check(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback4().As4()}))
	at, err := unix.Getsockname(fd)
	check(t, err)
	return uint16(at.(*unix.SockaddrInet4).Port)
}

func (f *fixture) logged() (lines []string) {
	check(f, f.run.Flush())
	check(f, f.broker.ReadAudit(f.Context(), 0, func(r audit.Record) error {
		if strings.Contains(r.Entity+strings.Join(r.Accesses, " "), "network#") {
			lines = append(lines, r.Decision+" "+strings.Join(r.Accesses, " "))
		}
		return nil
	}))
	return lines
}

const (
	denied  = "permission denied"
	refused = "connection refused"
	unknown = "no such file or directory"
)

func TestPlainTCPNeedsAGrantWithNoCondition(t *testing.T) {
	port, closed := echoOnHost(t, "hello "), closedPort(t)
	for _, c := range []struct {
		policy, host string
		port         uint16
		want         string
	}{
		{`network#db.test { allow: true; }`, "db.test", port, "hello *1"},
		{`network#db.test[port="PORT"] { allow: true; }`, "DB.test", port, "hello *1"},
		{`network#8.8.4.4 { allow: true; }`, "8.8.4.4", port, "hello *1"},
		{`network#db.test { allow: true; }`, "db.test", closed, refused},
		{`network#db.test[port="PORT"] { allow: true; }`, "db.test", closed, denied},
		{`network#db.test { allow: true; }`, "other.test", port, unknown},
		{`network#db.test { allow: true; }`, "8.8.4.4", port, denied},
		{`network#db.test { allow: ask; }`, "db.test", port, denied},
		{`network { allow: true; }`, "private.test", port, denied},
		{`network { allow: true; } network#127.0.0.1[method="GET"] { allow: true; }`, "private.test", port, denied},
		{`network#db.test[method="GET"] { allow: true; }`, "db.test", port, ""},
		{`network#db.test[scheme="https"] { allow: true; }`, "db.test", port, ""},
		{`network#db.test { allow: true; } network[path="/admin"] { allow: false !important; }`, "db.test", port, ""},
		{`network#db.test { allow: true; } network[method="POST"] { max-calls: 1; }`, "db.test", port, ""},
		{`network#api.test, secret { allow: true; }`, "api.test", port, ""},
	} {
		t.Run(c.policy, func(t *testing.T) {
			f := newFixture(t, strings.ReplaceAll(c.policy, "PORT", fmt.Sprint(port)))
			same(t, "answer", c.want, strings.TrimPrefix(f.say(c.host, c.port, "*1"), "reset"))
			isCarried := c.want == "hello *1" || c.want == refused
			same(t, "a reason is reported", !isCarried, f.Report()+gate.Report(f.run.Refusals()) != "")
			same(t, "logged as allowed or not", isCarried, strings.HasPrefix(f.logged()[len(f.logged())-1], "allow"))
			if c.want == unknown {
				same(t, "looked up outside", nil, f.resolved)
			}
		})
	}
}

func TestRequestsAreReadAlsoWithoutTheProxy(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer web.Close()
	port := portOf(web.Listener)
	f := newFixture(t, `network#get.test[method="GET"], network#all.test, network#localhost[method="GET"], network#127.0.0.1[method="GET"] { allow: true; }`)
	f.web = port
	withPort := func(host string) string { return fmt.Sprint(host, ":", port) }
	same(t, "statuses", []string{"200 OK", "403 Forbidden", "200 OK", "403 Forbidden", "200 OK", "403 Forbidden", ""}, []string{
		f.get("GET", "get.test", port, withPort("get.test")), f.get("POST", "get.test", port, withPort("get.test")),
		f.get("POST", "all.test", 80, "all.test"), f.get("GET", "all.test", 80, "elsewhere.test"),
		f.get("GET", "127.0.0.1", port, withPort("localhost")), f.get("PUT", "127.0.0.1", port, withPort("127.0.0.1")),
		f.get("\r\nGET", "all.test", 80, "elsewhere.test"),
	})
}

func TestSSHPassesWhereRequestsAreRead(t *testing.T) {
	ssh, other := echoOnHost(t, "SSH-2.0-server "), echoOnHost(t, "HTTP/1.1 ")
	f := newFixture(t, `network#api.test, network#git.test[scheme="ssh"], network#get.test[method="GET"] { allow: true; }`)
	const hello = "SSH-2.0-client"
	same(t, "answers", []string{"SSH-2.0-server " + hello, "SSH-2.0-server " + hello, "", ""}, []string{
		f.say("api.test", ssh, hello), f.say("git.test", ssh, hello), f.say("api.test", other, hello), f.say("get.test", ssh, hello),
	})
}

func TestStateHoldsForConnections(t *testing.T) {
	port := echoOnHost(t, "")
	f := newFixture(t, `network#db.test, network#news.test, network#few.test { allow: true; } network#few.test { max-calls: 1; }
		network#news.test { taints: untrusted; } task.untrusted network { allow: false !important; }`)
	same(t, "counted", []string{"x", denied}, []string{f.say("few.test", port, "x"), f.say("few.test", port, "x")})
	open, err := f.dial("db.test", port)
	check(t, err)
	same(t, "a connection that taints", "x", f.say("news.test", port, "x"))
	same(t, "one from before the taint", "reset", exchange(open, "x"))
	same(t, "one after it", unknown, f.say("db.test", port, "x"))

	f = newFixture(t, `network#db.test { allow: true; }`)
	open, err = f.dial("db.test", port)
	check(t, err)
	check(t, f.broker.Revoke(t.Context(), broker.ConversationTask(f.gate.Conversation()), "test", ""))
	if _, err := io.ReadAll(open); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a revocation: %v", err)
	}
}

func TestAPersonIsAskedOnce(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer web.Close()
	port, local, asked := echoOnHost(t, ""), fmt.Sprint("localhost:", portOf(web.Listener)), 0
	person := &gate.Person{Ask: func(context.Context, broker.Approval) gate.Reply { asked++; return gate.Yes }}
	f := newFixture(t, `network#db.test, network#localhost, network#127.0.0.1 { allow: ask; }`,
		gate.Call{Call: toolcall.Call{Argv: []string{"curl", "http://" + local + "/"}}, Asking: gate.Park, Person: person})
	same(t, "what the call declared", "200 OK", f.get("GET", "127.0.0.1", portOf(web.Listener), local))
	same(t, "a port that the host does not have", refused, f.say("127.0.0.1", closedPort(t), "x"))
	same(t, "questions", 1, asked)
	same(t, "another host", "x", f.say("db.test", port, "x"))
	same(t, "questions", 2, asked)

	// A grant of some requests must not stand in the way of approving SSH.
	ssh := echoOnHost(t, "SSH-")
	f = newFixture(t, `network { allow: ask; } network#git.test[method="GET"] { allow: true; }`,
		gate.Call{Call: toolcall.Call{Argv: []string{"ssh", "-p", fmt.Sprint(ssh), "shell.test"}}, Asking: gate.Park, Person: person})
	same(t, "answers", []string{"SSH-SSH-", "SSH-SSH-"}, []string{f.say("shell.test", ssh, "SSH-"), f.say("git.test", ssh, "SSH-")})
	same(t, "questions", 4, asked)
}

func TestLoopback(t *testing.T) {
	granted, other, both := echoOnHost(t, "host"), echoOnHost(t, "host"), echoOnHost(t, "host")
	f := newFixture(t, fmt.Sprintf(`network#127.0.0.1:is([port="%d"], [port="%d"]) { allow: true; }`, granted, both))
	go echo(f.listenInside(fmt.Sprint("[::]:", both)), "own")
	same(t, "answers", []string{"host", "host", "host", refused, "own", "own"}, []string{
		f.say("127.0.0.1", granted, ""), f.say("0.0.0.0", granted, ""), f.say("::ffff:127.0.0.1", granted, ""),
		f.say("127.0.0.1", other, ""), f.say("127.0.0.1", both, ""), f.say("::1", both, ""),
	})
	eventually(t, "the port is reported as taken", func() bool { return strings.Contains(f.Report(), "is not published on the host") })

	f = newFixture(t, `network#localhost { allow: true; }`)
	if got := f.say("127.0.0.1", granted, ""); got != denied || !strings.Contains(f.Report(), "network#127.0.0.1 { allow: true; }") {
		t.Errorf("with a grant of the name alone: %q, %q", got, f.Report())
	}
}

func TestTheProxyServesOnlyItsOwnRun(t *testing.T) {
	f := newFixture(t, `network#db.test { allow: true; }`)
	go func() {
		_ = http.Serve(f.listenInside("127.0.0.1:8000"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	}()
	eventually(t, "the server listens", func() bool { found, _ := listenersOn(f.sockets, 8000); return len(found) > 0 })
	client := http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: proxyAddress().String()}),
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return f.dial("127.0.0.1", proxyAddress().Port())
		},
	}}
	door, err := f.Connect(t.Context(), proxyAddress())
	check(t, err)
	for to, want := range map[string]int{"localhost:8000": http.StatusTeapot, "localhost:8001": http.StatusForbidden, door.String(): http.StatusForbidden} {
		response, err := client.Get("http://" + to)
		check(t, err)
		check(t, response.Body.Close())
		same(t, to, want, response.StatusCode)
	}
	second := f.begin(f.sockets, f.place, gate.Call{Call: toolcall.Call{Argv: []string{"tool"}}})
	if _, err := second.Connect(t.Context(), door); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("another run at this one's door: %v", err)
	}
}

func TestPublishing(t *testing.T) {
	port, other := closedPort(t), closedPort(t)
	f := newFixture(t, fmt.Sprintf(`network#127.0.0.1[port="%d"] { allow: true; }`, port))
	visit := func(port uint16) string {
		conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback4(), port)))
		if err != nil {
			return refused
		}
		return exchange(conn, "!")
	}
	go echo(f.listenInside(fmt.Sprint("0.0.0.0:", other)), "hidden")
	server := f.listenInside(fmt.Sprint("[::1]:", port))
	go echo(server, "first")
	eventually(t, "the server is published", func() bool { return visit(port) == "first!" })
	same(t, "a port with no grant", refused, visit(other))
	same(t, "logged", []string{"allow connect network#127.0.0.1"}, f.logged())
	same(t, "taken for the host's own", []bool{false, true}, []bool{HostListens(f.place, port), HostListens(t.TempDir(), port)})

	check(t, server.Close())
	eventually(t, "the port ends with its server", func() bool { return visit(port) == refused })
	go echo(f.listenInside(fmt.Sprint("0.0.0.0:", port)), "second")
	eventually(t, "the next server is published", func() bool { return visit(port) == "second!" })
	check(t, f.Close())
	same(t, "after the run", refused, visit(port))
}

func TestWhatWasSentLeavesBeforeTheRunEnds(t *testing.T) {
	l, port := onHost(t)
	f := newFixture(t, `network#db.test { allow: true; }`)
	conn, err := f.dial("db.test", port)
	check(t, err)
	const size = 256 << 10
	_, err = conn.Write(make([]byte, size))
	check(t, errors.Join(err, conn.Close()))
	closed := make(chan error)
	go func() { closed <- f.Close() }()
	server, err := l.Accept()
	check(t, err)
	defer server.Close()
	got, err := io.Copy(io.Discard, server)
	check(t, errors.Join(err, <-closed))
	same(t, "bytes", size, got)
}

func TestBundlesHoldNoKey(t *testing.T) {
	host, err := egress.NewAuthority()
	check(t, err)
	root := testkit.Tree(t, map[string]string{"ca.pem": "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n" + string(host.PEM())})
	t.Setenv("SSL_CERT_FILE", root+"/ca.pem")
	f := newFixture(t, `network { allow: true; }`)
	own, _ := f.File(caFile)
	bundle, _ := f.File(bundleFile)
	same(t, "bundle", string(own)+string(host.PEM()), string(bundle))
}

func FuzzAnswer(f *testing.F) {
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName("db.test."), Type: dnsmessage.TypeA}}}).Pack()
	check(f, err)
	f.Add(query)
	f.Fuzz(func(t *testing.T, query []byte) {
		var known names
		reply, err := answer(query, known.standIn)
		if err == nil {
			check(t, new(dnsmessage.Message).Unpack(reply))
		}
	})
}

func FuzzParseListener(f *testing.F) {
	f.Add(append(make([]byte, diagMessageSize), 5, 0, diagOnlyIPv6, 0, 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= diagMessageSize && !parseListener(data).at.IsValid() {
			t.Error("it has no address")
		}
	})
}
