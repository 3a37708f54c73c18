package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"node-orchestrator.dev/orchestrator/test/lab/records"
)

const volumeFile = "volume"

// Witness is a StatefulSet of one pod that writes to a ReadWriteOnce volume, and what the lab has read from that volume.
type Witness struct {
	lab *Lab

	mu  sync.Mutex
	log records.Log
}

func (l *Lab) newWitness() (*Witness, error) {
	disk, err := os.Create(filepath.Join(l.Dir, volumeFile))
	if err != nil {
		return nil, err
	}
	l.onClose(func() { disk.Close() })
	if err := disk.Truncate(records.Slots * records.SlotSize); err != nil {
		return nil, err
	}
	volume, err := records.Open(disk)
	if err != nil {
		return nil, err
	}
	w := &Witness{lab: l}
	go w.follow(volume)
	return w, nil
}

func (w *Witness) follow(volume *records.Volume) {
	for w.lab.life.Err() == nil {
		record, err := volume.Next()
		if err != nil { // The slot is empty, or half written.
			time.Sleep(20 * time.Millisecond)
			continue
		}
		record.Seen = time.Now()
		w.mu.Lock()
		w.log = append(w.log, record)
		w.mu.Unlock()
	}
}

// Last returns the newest record, or a zero one.
func (w *Witness) Last() records.Record {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.log) == 0 {
		return records.Record{}
	}
	return w.log[len(w.log)-1]
}

// Since returns the records from an earlier one on.
func (w *Witness) Since(first records.Record) records.Log {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.log[max(0, slices.Index(w.log, first)):])
}

// Machine returns the machine that wrote last.
func (w *Witness) Machine() *Machine { return w.lab.Machine(w.Last().Node) }

// Pod reads the witness's pod.
func (w *Witness) Pod(ctx context.Context) (*corev1.Pod, error) {
	return w.lab.Core.Pods(metav1.NamespaceDefault).Get(ctx, "witness-0", metav1.GetOptions{})
}

// AwaitMove waits for the first record since an earlier one that comes from another machine, and returns it.
func (w *Witness) AwaitMove(ctx context.Context, since records.Record) (first records.Record, err error) {
	err = Wait(ctx, "the witness to write on another machine", func(context.Context) error {
		for _, first = range w.Since(since) {
			if first.Node != since.Node {
				return nil
			}
		}
		return fmt.Errorf("its last record is %v", first)
	})
	return first, err
}

// MoveTo restarts the witness on a machine, unless it is there, and waits until the lab has settled.
func (w *Witness) MoveTo(ctx context.Context, to *Machine) error {
	last := w.Last()
	if last.Node == to.Name {
		return nil
	}
	cordonOthers := func(value bool) (err error) {
		for _, m := range w.lab.Machines {
			if m != to {
				err = errors.Join(err, m.Patch(ctx, fmt.Sprintf(`{"spec": {"unschedulable": %t}}`, value)))
			}
		}
		return err
	}
	if err := cordonOthers(true); err != nil {
		return err
	}
	if err := w.lab.Core.Pods(metav1.NamespaceDefault).Delete(ctx, "witness-0", metav1.DeleteOptions{}); err != nil {
		return err
	}
	if _, err := w.AwaitMove(ctx, last); err != nil {
		return err
	}
	if err := cordonOthers(false); err != nil {
		return err
	}
	return w.lab.Settle(ctx)
}
