package ledger

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"node-orchestrator.dev/orchestrator/fsm/disruption"
)

const (
	format = 1
	// packAbove is the size from which the document is compressed. Smaller
	// ones stay readable with kubectl.
	packAbove = 256 << 10
	// grantLimit stays below a ConfigMap's 1 MiB, so that a full ledger can
	// still take a restored claim or a new leader's name.
	grantLimit = 900 << 10
	// unpackLimit bounds the memory that a damaged document can cost.
	unpackLimit = 32 << 20
)

var errNewerFormat = errors.New("the ledger was written by a newer release")

type document struct {
	Format int    `json:"format"`
	Epoch  uint64 `json:"epoch"`
	Owner  string `json:"owner"`
	// Serial counts the writes attempted in this epoch. It tells a lost reply
	// from a rollback, and makes every write differ: the API server keeps the
	// version after a write that changes nothing, which would let a delayed
	// earlier write land on top of it.
	Serial uint64        `json:"serial"`
	Claims []storedClaim `json:"claims"`
}

type storedClaim struct {
	Node         string          `json:"node"`
	Kind         disruption.Kind `json:"kind"`
	Holder       string          `json:"holder"`
	UID          string          `json:"uid"`
	Domain       string          `json:"domain,omitempty"`
	ControlPlane bool            `json:"controlPlane,omitempty"`
	Since        time.Time       `json:"since,omitzero"`
	Pool         string          `json:"pool,omitempty"`
	Shield       time.Time       `json:"shield,omitzero"`
}

func validate(c disruption.Claim) error {
	if c.Node == "" || c.Kind == "" || c.UID == "" {
		return fmt.Errorf("a claim needs a node, a kind and a UID, but has %q, %q and %q", c.Node, c.Kind, c.UID)
	}
	return nil
}

func (d document) encode(held map[string]disruption.Claim) ([]byte, error) {
	d.Format, d.Claims = format, make([]storedClaim, 0, len(held))
	for _, c := range sorted(held) {
		c.Since = c.Since.UTC()
		d.Claims = append(d.Claims, storedClaim(c))
	}
	text, err := json.Marshal(d)
	if err != nil || len(text) <= packAbove {
		return text, err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(text)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// decode returns whatever it could read even with an error, because the epoch
// of a document with a damaged claim still counts.
func decode(raw []byte) (document, error) {
	var d document
	if bytes.HasPrefix(raw, []byte{0x1f, 0x8b}) {
		r, err := gzip.NewReader(bytes.NewReader(raw))
		if err != nil {
			return d, err
		}
		if raw, err = io.ReadAll(io.LimitReader(r, unpackLimit)); err != nil {
			return d, err
		}
	}
	// The format is read alone first: a newer one may give any other field a
	// different shape.
	var head struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(raw, &head); err != nil {
		return d, err
	}
	if head.Format > format {
		return d, fmt.Errorf("%w: its format is %d and this release reads %d", errNewerFormat, head.Format, format)
	}
	if err := json.Unmarshal(raw, &d); err != nil {
		return d, err
	}
	if d.Format != format || d.Epoch == 0 {
		return d, errors.New("it has no format or no epoch")
	}
	seen := make(map[string]bool, len(d.Claims))
	for _, c := range d.Claims {
		if err := validate(disruption.Claim(c)); err != nil {
			return d, err
		}
		if seen[c.Node] {
			return d, fmt.Errorf("node %s is claimed twice", c.Node)
		}
		seen[c.Node] = true
	}
	return d, nil
}
