package egress

import (
	"context"
	"errors"
	"io"
	"net"
)

// spliceBuffer is how many bytes are carried at a time, in each direction.
const spliceBuffer = 64 << 10

// Splice carries bytes both ways until each side has finished or ctx ends, and then
// closes both. It calls sent once all that the client had to say has been passed on.
func Splice(ctx context.Context, client, server net.Conn, sent func()) {
	drop := func() { _, _ = client.Close(), server.Close() }
	defer drop()
	defer context.AfterFunc(ctx, drop)()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		carry(client, server)
	}()
	carry(server, client)
	sent()
	<-answered
}

// carry copies one direction, and ends it at to as it ended at from.
func carry(to, from net.Conn) {
	buffer := make([]byte, spliceBuffer)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			// The other direction learns of this failure when it reads, after what is still to come.
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			_ = closeWrite(to) // it may have gone already
			return
		case err != nil:
			// A reset tells the program that it has not had everything.
			_, _ = setLinger(to, 0), to.Close()
			return
		}
	}
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// setLinger reaches only a command's own side. A server gets all that was sent, and then a plain close.
func setLinger(conn net.Conn, seconds int) error {
	if tcp, ok := conn.(interface{ SetLinger(int) error }); ok {
		return tcp.SetLinger(seconds)
	}
	return nil
}
