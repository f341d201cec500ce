package pgtest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// Server is a PostgreSQL or a PgBouncer on loopback that one test has to itself, and may break.
type Server struct {
	// Address is its host and port.
	Address string

	t       testing.TB
	dir     string
	owner   *syscall.Credential
	process *exec.Cmd
}

// Start starts an empty PostgreSQL, or skips the test.
func Start(t testing.TB) *Server {
	s := newServer(t)
	s.run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "--no-sync", "--locale=C", "-E", "UTF8")
	s.startPostgres()
	return s
}

func newServer(t testing.TB) *Server {
	s := &Server{t: t}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.Address = l.Addr().String()
	s.must(l.Close())
	// The test's own temporary folder is closed to other users.
	s.dir, err = os.MkdirTemp("", "umwelt-pg")
	s.must(err)
	t.Cleanup(func() { s.must(os.RemoveAll(s.dir)) })
	// Neither program runs as root.
	if os.Getuid() == 0 {
		nobody, err := user.Lookup("nobody")
		s.must(err)
		id, err := strconv.Atoi(nobody.Uid)
		s.must(err)
		s.owner = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		s.must(os.Chown(s.dir, id, id))
	}
	return s
}

func (s *Server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Address)
	return port
}

// URL names the server's database.
func (s *Server) URL() string {
	return "postgres://postgres@" + s.Address + "/postgres?sslmode=disable"
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	// Debian keeps these off the PATH of an ordinary user.
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program)
	if _, err := os.Stat("/usr/sbin/" + program); err == nil {
		found = append(found, "/usr/sbin/"+program)
	}
	if len(found) == 0 {
		found = []string{testkit.Need(s.t, program)}
	}
	cmd := exec.Command(found[len(found)-1], args...)
	cmd.Dir, cmd.Env = s.dir, []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (s *Server) run(program string, args ...string) {
	s.t.Helper()
	if out, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func (s *Server) startPostgres() {
	s.start("postgres", "-D", "data", "-h", "127.0.0.1", "-p", s.port(), "-k", "", "-F", "-c", "shared_buffers=16MB")
}

func (s *Server) start(program string, args ...string) {
	s.process = s.command(program, args...)
	s.must(s.process.Start())
	s.t.Cleanup(s.Crash)
	s.Await("SELECT true")
}

// Await returns once a query answers true.
func (s *Server) Await(sql string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		var holds bool
		conn, err := pgx.Connect(ctx, s.URL())
		if err == nil {
			err = conn.QueryRow(ctx, sql, pgx.QueryExecModeSimpleProtocol).Scan(&holds)
			_ = conn.Close(ctx)
		}
		if holds {
			return
		} else if ctx.Err() != nil {
			s.t.Fatalf("%s never held: %v", sql, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Crash ends the server at once.
func (s *Server) Crash() { s.end(syscall.SIGQUIT) }

// Stop ends the server once its standby has all that it wrote.
func (s *Server) Stop() { s.end(syscall.SIGINT) }

func (s *Server) end(signal syscall.Signal) {
	if s.process.ProcessState == nil {
		s.must(s.process.Process.Signal(signal))
		_ = s.process.Wait() // a signal is no success
	}
}

// Freeze stops the server's processes, so that connections stay open and get no answer.
func (s *Server) Freeze() (thaw func()) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.URL())
	s.must(err)
	defer conn.Close(ctx) //nolint:errcheck // it has done its work
	// The first process goes first, so that it starts no others meanwhile.
	s.must(s.process.Process.Signal(syscall.SIGSTOP))
	rows, err := conn.Query(ctx, "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
	s.must(err)
	pids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	s.must(err)
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGSTOP) // it may just have ended
	}
	thaw = func() {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
		pids = nil
		_ = s.process.Process.Signal(syscall.SIGCONT)
	}
	s.t.Cleanup(thaw)
	return thaw
}

// Standby starts a copy of the server that follows it, asynchronously.
func (s *Server) Standby() *Server {
	standby := newServer(s.t)
	standby.run("pg_basebackup", "-d", s.URL(), "-D", "data", "-R", "--checkpoint=fast", "--no-sync")
	standby.startPostgres()
	s.Await("SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'")
	return standby
}

// CutOff lets a standby catch up with its primary, and then receive nothing more.
func (s *Server) CutOff(primary *Server) {
	primary.Await("SELECT bool_or(flush_lsn >= pg_current_wal_flush_lsn()) IS TRUE FROM pg_stat_replication")
	Exec(s.t, s.URL(), "ALTER SYSTEM SET primary_conninfo = ''")
	Exec(s.t, s.URL(), "SELECT pg_reload_conf()")
	primary.Await("SELECT count(*) = 0 FROM pg_stat_replication")
}

// Promote makes a standby the primary.
func (s *Server) Promote() { s.Await("SELECT pg_promote()") }

// Bouncer starts a PgBouncer before the server. It hands each transaction to the next of a few connections.
func (s *Server) Bouncer() *Server {
	b := newServer(s.t)
	config := fmt.Sprintf(`[databases]
postgres = host=127.0.0.1 port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, s.port(), b.port())
	b.must(os.WriteFile(filepath.Join(b.dir, "pgbouncer.ini"), []byte(config), 0o644))
	b.start("pgbouncer", "pgbouncer.ini")
	return b
}
