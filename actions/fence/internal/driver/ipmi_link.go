package driver

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

// errAborted is no timeout error, which the library would retry.
var errAborted = errors.New("stopped while waiting for the controller")

// udpLink is the socket under the IPMI library. It stops retransmissions and
// reads as soon as its context ends, and counts what was sent.
type udpLink struct {
	net.Conn
	ctx      atomic.Pointer[context.Context]
	sent     atomic.Int64
	answered atomic.Bool
}

func newUDPLink(ctx context.Context, conn net.Conn) *udpLink {
	l := &udpLink{Conn: conn}
	l.bind(ctx)
	return l
}

func (l *udpLink) bind(ctx context.Context) { l.ctx.Store(&ctx) }

// Dial hands the link to the library, which takes it for a proxy.
func (l *udpLink) Dial(_, _ string) (net.Conn, error) { return l, nil }

func (l *udpLink) Write(p []byte) (int, error) {
	if Expired(*l.ctx.Load()) != nil {
		return 0, errAborted
	}
	n, err := l.Conn.Write(p)
	if err == nil {
		l.sent.Add(1)
	}
	return n, err
}

func (l *udpLink) Read(p []byte) (int, error) {
	ctx := *l.ctx.Load()
	stop := context.AfterFunc(ctx, func() { _ = l.SetReadDeadline(time.Now()) })
	defer stop()
	n, err := l.Conn.Read(p)
	if err == nil {
		l.answered.Store(true)
	} else if ctx.Err() != nil {
		return 0, errAborted
	}
	return n, err
}
