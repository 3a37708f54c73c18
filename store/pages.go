package store

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"
)

// This file reads bbolt's pages without bbolt, which trusts them: one wrong bit
// can send it into endless recursion or a huge allocation, and no recover
// catches those. Plain reads also keep the file out of the process's memory.
const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	pageHeaderSize   = 16 // ID, kind, count, number of overflow pages
	elementSize      = 16
	bucketHeaderSize = 16 // root page, sequence
	metaSize         = 64

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketFlag   = 0x01
)

var native = binary.NativeEndian

// A head is the start of both meta pages. It names one committed state.
type head [2][pageHeaderSize + metaSize]byte

type meta struct{ pageSize, root, freelist, pages, txid uint64 }

func readAt(f *os.File, b []byte, offset uint64) error {
	if _, err := f.ReadAt(b, int64(offset)); err != nil {
		return damaged("truncated or unreadable at byte %d: %w", offset, err)
	}
	return nil
}

func readHead(f *os.File) (h head, err error) {
	if err := readAt(f, h[0][:], 0); err != nil {
		return h, err
	}
	m, err := h.parse(0)
	if err != nil {
		return h, err
	}
	return h, readAt(f, h[1][:], m.pageSize)
}

func (h *head) parse(id uint64) (meta, error) {
	p := page(h[id][:])
	b := p[pageHeaderSize:]
	sum := fnv.New64a()
	_, _ = sum.Write(b[:56])
	if p.id() != id || p.kind() != metaPage || native.Uint32(b) != boltMagic || native.Uint64(b[56:]) != sum.Sum64() {
		return meta{}, damaged("meta page %d fails its checksum", id)
	}
	if v := native.Uint32(b[4:]); v > boltVersion {
		return meta{}, fmt.Errorf("%w: it has bbolt version %d, and this release reads %d", errNewer, v, boltVersion)
	}
	return meta{
		pageSize: uint64(native.Uint32(b[8:])),
		root:     native.Uint64(b[16:]),
		freelist: native.Uint64(b[32:]),
		pages:    native.Uint64(b[40:]),
		txid:     native.Uint64(b[48:]),
	}, nil
}

// newest wants both pages intact. Each lies within one sector, so a power cut
// does not tear it, and falling back to the other could hide a lost commit.
func (h *head) newest() (meta, error) {
	a, err := h.parse(0)
	if err != nil {
		return a, err
	}
	b, err := h.parse(1)
	if err != nil || b.txid > a.txid {
		return b, err
	}
	return a, nil
}

// A page is at least a header long, and includes its overflow pages.
type page []byte

func (p page) id() uint64       { return native.Uint64(p) }
func (p page) kind() uint16     { return native.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }

// An element is a key with a value in a leaf, or with a child in a branch.
type element struct {
	key, value []byte
	flags      uint32
	child      uint64
}

// elements appends p's elements to into. bbolt packs the data right behind the
// elements, so a wrong count, position or size shows as a gap or an overlap.
func (p page) elements(into []element) ([]element, error) {
	if p.kind() != leafPage && (p.kind() != branchPage || p.count() == 0) {
		return nil, damaged("page %d is neither a branch nor a leaf", p.id())
	}
	next := pageHeaderSize + p.count()*elementSize
	if next > uint64(len(p)) {
		return nil, damaged("page %d cannot hold %d entries", p.id(), p.count())
	}
	if p.count() == 0 && len(p) > pageHeaderSize {
		return nil, damaged("page %d has lost its entries", p.id())
	}
	for i := range p.count() {
		at := pageHeaderSize + i*elementSize
		word := func(n uint64) uint64 { return uint64(native.Uint32(p[at+4*n:])) }
		var e element
		var position, keySize, valueSize uint64
		if p.kind() == leafPage {
			e.flags, position, keySize, valueSize = native.Uint32(p[at:]), word(1), word(2), word(3)
		} else {
			position, keySize, e.child = word(0), word(1), native.Uint64(p[at+8:])
		}
		end := next + keySize + valueSize
		if at+position != next || keySize == 0 || end > uint64(len(p)) {
			return nil, damaged("entry %d of page %d is out of place", i, p.id())
		}
		e.key, e.value = p[next:next+keySize], p[next+keySize:end]
		into, next = append(into, e), end
	}
	return into, nil
}

// freePages returns the IDs on a freelist page.
func (p page) freePages() ([]uint64, error) {
	count, b := p.count(), p[pageHeaderSize:]
	if count == 0xFFFF {
		count, b = native.Uint64(b), b[8:]
	}
	if p.kind() != freelistPage || count > uint64(len(b)/8) {
		return nil, damaged("page %d is not a list of free pages", p.id())
	}
	ids := make([]uint64, count)
	for i := range ids {
		ids[i] = native.Uint64(b[8*i:])
	}
	return ids, nil
}
