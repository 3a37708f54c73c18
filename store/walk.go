package store

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	// openBudget is how many leaves of the history, and of its index, Open
	// reads. It makes the time to start nearly independent of their size.
	openBudget = 2048
	unlimited  = math.MaxInt

	maxDepth = 32
)

// A visitor is lent each key with its sealed value.
type visitor func(key, value []byte) error

// A walker checks one committed state of a file, bucket by bucket.
type walker struct {
	file *os.File
	size int64
	meta
	buckets map[string][]byte
	used    []bool // by page ID
	partial bool   // some leaves were not read

	// Buffers are reused by depth, so that a walk makes little garbage.
	levels [maxDepth]struct {
		page     page
		elements []element
	}

	// Of the bucket being walked:
	visit     visitor
	flags     uint32
	budget    int
	leafDepth int
}

// inspect is the check that Open makes. It reads all branches and machines, and
// of the history and its index the first leaves and the last.
func inspect(dir string) (machines int, err error) {
	f, err := os.Open(filepath.Join(dir, databaseFile))
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	h, err := readHead(f)
	if err != nil {
		return 0, err
	}
	w, err := newWalker(f, h)
	if err != nil {
		return 0, err
	}
	if err := verdict(dir); err != nil {
		return 0, err
	}
	sealed := func(key, value []byte) error {
		_, err := unseal(key, value)
		return err
	}
	count := func(key, value []byte) error {
		machines++
		return sealed(key, value)
	}
	err = w.all(openBudget, count, sealed, sealed)
	return machines, err
}

// newWalker reads as far as the format's number.
func newWalker(f *os.File, h head) (*walker, error) {
	m, err := h.newest()
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if m.pageSize < 512 || m.pages > uint64(info.Size())/m.pageSize {
		return nil, damaged("truncated: it has %d bytes and should have at least %d", info.Size(), m.pages*m.pageSize)
	}
	w := &walker{file: f, size: info.Size(), meta: m, buckets: map[string][]byte{}, used: make([]bool, m.pages)}
	w.flags, w.budget = bucketFlag, unlimited
	w.visit = func(key, value []byte) error {
		w.buckets[string(key)] = bytes.Clone(value)
		return nil
	}
	if err := w.descend(m.root, 0, nil, nil); err != nil {
		return nil, err
	}
	version := 0
	err = w.bucket(metaBucket, unlimited, func(key, value []byte) error {
		if string(key) != formatKey {
			return nil
		}
		body, err := unseal(key, value)
		version, _ = strconv.Atoi(string(body))
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case version > format:
		return nil, fmt.Errorf("%w: it has format %d, and this release reads format %d; run the newer release, or move the file away to start without its history", errNewer, version, format)
	case version != format:
		return nil, damaged("it names no format")
	}
	return w, nil
}

// all visits the machines, the history and the index, then checks that no page
// is both free and in use, or neither.
func (w *walker) all(budget int, machine, transition, index visitor) error {
	if err := w.bucket(machinesBucket, unlimited, machine); err != nil {
		return err
	}
	if err := w.bucket(historyBucket, budget, transition); err != nil {
		return err
	}
	if err := w.bucket(indexBucket, budget, index); err != nil {
		return err
	}
	p, err := w.read(w.freelist, 0)
	if err != nil {
		return err
	}
	free, err := p.freePages()
	if err != nil {
		return err
	}
	for _, id := range free {
		if err := w.claim(id); err != nil {
			return err
		}
	}
	if lost := slices.Index(w.used[2:], false); lost >= 0 && !w.partial {
		return damaged("page %d is neither free nor in use", lost+2)
	}
	return nil
}

func (w *walker) bucket(name string, budget int, visit visitor) error {
	w.visit, w.flags, w.budget, w.leafDepth = visit, 0, budget, -1
	b := w.buckets[name]
	switch {
	case len(b) == bucketHeaderSize:
		return w.descend(native.Uint64(b), 0, nil, nil)
	case len(b) >= bucketHeaderSize+pageHeaderSize && native.Uint64(b) == 0:
		// A small bucket's only leaf is stored in line.
		if p := page(b[bucketHeaderSize:]); p.kind() == leafPage {
			return w.scan(p, 0, nil, nil)
		}
	}
	return damaged("bucket %q is missing or malformed", name)
}

func (w *walker) claim(id uint64) error {
	if id < 2 || id >= w.pages || w.used[id] {
		return damaged("page %d is out of range or used twice", id)
	}
	w.used[id] = true
	return nil
}

func (w *walker) read(id uint64, depth int) (page, error) {
	if err := w.claim(id); err != nil {
		return nil, err
	}
	p := slices.Grow(w.levels[depth].page[:0], int(w.pageSize))[:w.pageSize]
	if err := readAt(w.file, p, id*w.pageSize); err != nil {
		return nil, err
	}
	if p.id() != id {
		return nil, damaged("page %d calls itself %d", id, p.id())
	}
	for i := range p.overflow() {
		if err := w.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	if rest := int(p.overflow() * w.pageSize); rest > 0 {
		p = slices.Grow(p, rest)[:len(p)+rest]
		if err := readAt(w.file, p[w.pageSize:], (id+1)*w.pageSize); err != nil {
			return nil, err
		}
	}
	w.levels[depth].page = p
	return p, nil
}

// descend walks the subtree at id, whose keys must lie from low up to but not
// including high. A nil high marks the tree's right edge.
func (w *walker) descend(id uint64, depth int, low, high []byte) error {
	if depth == maxDepth {
		return damaged("page %d lies too deep", id)
	}
	if w.budget <= 0 && depth == w.leafDepth && high != nil {
		w.partial = true
		return w.claim(id)
	}
	p, err := w.read(id, depth)
	if err != nil {
		return err
	}
	return w.scan(p, depth, low, high)
}

func (w *walker) scan(p page, depth int, low, high []byte) error {
	elements, err := p.elements(w.levels[depth].elements[:0])
	if err != nil {
		return err
	}
	w.levels[depth].elements = elements
	if p.kind() == leafPage {
		w.leafDepth = depth
		w.budget--
	}
	for i, e := range elements {
		next := high
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		switch {
		// bbolt finds a child's entry in its parent by the child's first key.
		case i == 0 && low != nil && !bytes.Equal(e.key, low), next != nil && bytes.Compare(e.key, next) >= 0:
			err = damaged("the keys of page %d are out of order", p.id())
		case p.kind() == branchPage:
			err = w.descend(e.child, depth+1, e.key, next)
		case e.flags != w.flags:
			err = damaged("entry %d of page %d is of the wrong kind", i, p.id())
		default:
			err = w.visit(e.key, e.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
