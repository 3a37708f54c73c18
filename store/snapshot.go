package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// answerWait is how long a running service has to grant a snapshot.
const answerWait = 30 * time.Second

// Check reads the whole database in dir and returns the first damage that it
// finds. Like Backup and Export it changes nothing in dir and takes no lock, and
// it works beside a Store that runs ServeSnapshots.
func Check(dir string) (stats Stats, err error) {
	err = snapshot(dir, func(f *os.File, h head) error {
		if stats, err = audit(f, h, nil); err != nil {
			return err
		}
		return verdict(dir)
	})
	return stats, err
}

// Backup checks the database in dir and writes a consistent copy of it to w.
func Backup(dir string, w io.Writer) error {
	return snapshot(dir, func(f *os.File, h head) error {
		if _, err := audit(f, h, nil); err != nil {
			return err
		}
		m, err := h.newest()
		if err != nil {
			return err
		}
		// The file's own meta pages may have moved on since.
		start := make([]byte, 2*m.pageSize)
		copy(start, h[0][:])
		copy(start[m.pageSize:], h[1][:])
		if _, err := w.Write(start); err != nil {
			return err
		}
		rest := int64((m.pages - 2) * m.pageSize)
		_, err = io.CopyN(w, io.NewSectionReader(f, int64(len(start)), rest), rest)
		return err
	})
}

// Export writes the database in dir to w as JSON lines: {"machine":...} for each
// machine, then {"transition":...} for each transition, oldest first. If it
// meets damage, what came before has been written.
func Export(dir string, w io.Writer) error {
	return snapshot(dir, func(f *os.File, h head) error {
		out := bufio.NewWriter(w)
		_, err := audit(f, h, out)
		if flushed := out.Flush(); err == nil {
			return flushed
		}
		return err
	})
}

// snapshot lends read one committed state of the database in dir.
func snapshot(dir string, read func(*os.File, head) error) error {
	f, err := os.Open(filepath.Join(dir, databaseFile))
	if err != nil {
		return fmt.Errorf("open the database: %w", err)
	}
	defer f.Close()
	address, release, err := socketAddress(dir)
	if err != nil {
		return err
	}
	defer release()
	conn, err := net.DialTimeout("unix", address, answerWait)
	switch {
	case errors.Is(err, os.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		err = readAtRest(f, read)
	case err == nil:
		defer conn.Close()
		err = readHeld(conn, f, read)
	}
	if err != nil {
		return describe(dir, err)
	}
	return nil
}

// readAtRest needs no lock, which could keep a service from starting: pages in
// use are overwritten only after a commit, and a commit changes the head.
func readAtRest(f *os.File, read func(*os.File, head) error) error {
	before, err := readHead(f)
	if err != nil {
		return err
	}
	err = read(f, before)
	if after, _ := readHead(f); after != before {
		return errors.New("it changed while being read, and its writer serves no snapshots; try again")
	}
	return err
}

func readHeld(conn net.Conn, f *os.File, read func(*os.File, head) error) error {
	var h head
	_ = conn.SetDeadline(time.Now().Add(answerWait))
	if err := binary.Read(conn, native, &h); err != nil {
		return fmt.Errorf("the running service gave no snapshot: %w", err)
	}
	err := read(f, h)
	_ = conn.SetDeadline(time.Now().Add(answerWait))
	echo := []byte{0}
	_, lost := conn.Write(echo)
	if lost == nil {
		_, lost = io.ReadFull(conn, echo)
	}
	if lost != nil {
		return fmt.Errorf("the service stopped, or reading took over %s; try again: %w", holdLimit, lost)
	}
	return err
}

// audit checks every page and decodes every entry, which it also writes to out
// unless that is nil.
func audit(f *os.File, h head, out io.Writer) (stats Stats, err error) {
	w, err := newWalker(f, h)
	if err != nil {
		return stats, err
	}
	stats.FileBytes = w.size
	// The index matches the history if the checksums of its keys add up.
	var last, indexSum uint64
	machine := func(key, value []byte) error {
		m, err := decodeMachine(key, value)
		if err != nil {
			return err
		}
		stats.Machines++
		return writeLine(out, "machine", m)
	}
	transition := func(key, value []byte) error {
		t, err := decodeTransition(key, value)
		if err != nil {
			return err
		}
		if last != 0 && t.ID != last+1 {
			return damaged("the history has a gap after entry %d", last)
		}
		last = t.ID
		stats.History++
		for _, key := range indexKeys(&t, t.ID) {
			indexSum += uint64(checksum(key, nil))
		}
		return writeLine(out, "transition", t)
	}
	index := func(key, value []byte) error {
		indexSum -= uint64(checksum(key, nil))
		_, err := unseal(key, value)
		return err
	}
	if err = w.all(unlimited, machine, transition, index); err == nil && indexSum != 0 {
		err = damaged("the index does not match the history")
	}
	return stats, err
}

func writeLine[T Machine | Transition](out io.Writer, kind string, v T) error {
	if out == nil {
		return nil
	}
	body, err := encode(v)
	if err == nil {
		_, err = fmt.Fprintf(out, "{%q:%s}\n", kind, body)
	}
	return err
}
