// Package records is the format of the witness's volume, and the judge of what was written there.
//
// The volume is an array of slots, filled from the start. A writer takes the
// first empty slot for each record, so two writers at once leave theirs interleaved.
package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sort"
	"syscall"
	"time"
)

// The size of a slot, which is one sector, and their number.
const (
	SlotSize = 512
	Slots    = 1 << 23
)

// Record is one write.
type Record struct {
	// Number is one more than the writer's last, or than the volume's last when the writer started.
	Number int    `json:"number"`
	Node   string `json:"node"`
	// Writer is new for each start of the program.
	Writer string `json:"writer"`
	// Seen is when the lab read the record. The guests' clocks cannot be compared.
	Seen time.Time `json:"-"`
}

// Disk is the device or file that holds a volume.
type Disk interface {
	io.ReaderAt
	io.WriterAt
}

// Volume reads and appends records. It is not safe for concurrent use.
type Volume struct {
	disk Disk
	slot []byte
	next int
}

// Open returns a volume whose next record is its first.
func Open(disk Disk) (*Volume, error) {
	// O_DIRECT needs aligned memory.
	slot, err := syscall.Mmap(-1, 0, SlotSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	return &Volume{disk: disk, slot: slot}, err
}

// Next returns the next record, or io.EOF if none has been written yet.
func (v *Volume) Next() (Record, error) {
	record, err := v.read(v.next)
	if err == nil {
		v.next++
	}
	return record, err
}

// Last skips to the end and returns the last record, or a zero one if the volume is empty.
func (v *Volume) Last() (Record, error) {
	var failure error
	v.next = sort.Search(Slots, func(slot int) bool {
		_, err := v.read(slot)
		if !errors.Is(err, io.EOF) {
			failure = errors.Join(failure, err)
		}
		return err != nil
	})
	if failure != nil || v.next == 0 {
		return Record{}, failure
	}
	return v.read(v.next - 1)
}

// Append writes a record after all others, whoever wrote them.
func (v *Volume) Append(record Record) error {
	for {
		if _, err := v.Next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	clear(v.slot)
	copy(v.slot, text)
	if _, err := v.disk.WriteAt(v.slot, int64(v.next)*SlotSize); err != nil {
		return err
	}
	v.next++
	return nil
}

func (v *Volume) read(slot int) (record Record, err error) {
	if _, err := v.disk.ReadAt(v.slot, int64(slot)*SlotSize); err != nil {
		return record, err
	}
	if v.slot[0] == 0 {
		return record, io.EOF
	}
	if err := json.Unmarshal(bytes.TrimRight(v.slot, "\x00"), &record); err != nil {
		return record, fmt.Errorf("slot %d: %w", slot, err)
	}
	return record, nil
}
