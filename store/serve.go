package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
)

// A client of the socket is sent the head of a committed state, whose pages the
// store does not reuse while the connection lasts. The client reads them from
// the file itself, so a backup costs the service neither memory nor a copy on
// its disk. At the end the client has one byte echoed, which proves that the
// pages were held throughout.
const (
	// holdLimit bounds the growth of the file that a stalled client can cause.
	holdLimit   = 10 * time.Minute
	acceptPause = 100 * time.Millisecond
	// maxSocketPath fits sockaddr_un on every system.
	maxSocketPath = 100
)

// ServeSnapshots lets Check, Backup and Export in other processes read the
// database while it is being written. It listens on a socket in the data
// directory until ctx ends, which must happen before Close.
func (s *Store) ServeSnapshots(ctx context.Context) error {
	// The directory is locked, so a socket that is there is a dead process's.
	_ = os.Remove(s.path(socketFile))
	address, release, err := socketAddress(s.dir)
	if err != nil {
		return err
	}
	defer release()
	l, err := new(net.ListenConfig).Listen(ctx, "unix", address)
	if err != nil {
		return fmt.Errorf("serve snapshots in %s: %w", s.dir, err)
	}
	defer l.Close()
	if err := os.Chmod(address, 0o600); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()

	var clients sync.WaitGroup
	defer clients.Wait()
	for ctx.Err() == nil {
		conn, err := l.Accept()
		if err == nil {
			clients.Go(func() { s.hold(ctx, conn) })
		} else if ctx.Err() == nil {
			s.options.Log.Warn("cannot accept a request for a snapshot", "error", err)
			time.Sleep(acceptPause)
		}
	}
	return nil
}

// socketAddress names dir's socket. The name is good until release is called.
func socketAddress(dir string) (address string, release func(), err error) {
	if address = filepath.Join(dir, socketFile); len(address) <= maxSocketPath {
		return address, func() {}, nil
	}
	d, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", d.Fd(), socketFile), func() { _ = d.Close() }, nil
}

// hold serves one client. It reports failure by hanging up.
func (s *Store) hold(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(holdLimit))

	// No commit may come between starting the transaction and reading the head.
	s.mu.Lock()
	for s.committing && !s.panicked {
		s.idle.Wait()
	}
	if s.readable() != nil {
		s.mu.Unlock()
		return
	}
	s.committing = true
	s.mu.Unlock()
	resume := sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.committing = false
		s.idle.Broadcast()
	})

	send := func(*bolt.Tx) error {
		h, err := readHead(s.file)
		resume()
		if err != nil {
			return err
		}
		if _, err := conn.Write(slices.Concat(h[0][:], h[1][:])); err != nil {
			return err
		}
		_, err = io.CopyN(conn, conn, 1)
		return err
	}
	err := guard(func() error { return s.db.View(send) })
	resume()
	if err = s.reportDamage(err); err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
		s.options.Log.Warn("a snapshot ended early", "error", err)
	}
}
