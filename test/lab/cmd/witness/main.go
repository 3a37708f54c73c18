// Command witness is the lab's workload. It appends five numbered records a second to a block device until SIGTERM.
// With no device it only waits, and serves as the pods' pause container.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"node-orchestrator.dev/orchestrator/test/lab/records"
)

func main() {
	device := flag.String("device", "", "the volume")
	node := flag.String("node", "", "the name to sign records with")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if *device == "" {
		<-ctx.Done()
	} else if err := write(ctx, *device, *node); err != nil {
		log.Fatal(err)
	}
}

func write(ctx context.Context, device, node string) error {
	// The guest's page cache would hide what other machines wrote.
	disk, err := os.OpenFile(device, os.O_RDWR|syscall.O_DIRECT, 0)
	if err != nil {
		return err
	}
	defer disk.Close()
	volume, err := records.Open(disk)
	if err != nil {
		return err
	}
	last, err := volume.Last()
	if err != nil {
		return err
	}
	record := records.Record{Number: last.Number, Node: node, Writer: rand.Text()}
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		record.Number++
		if err := volume.Append(record); err != nil {
			return err
		}
	}
	return nil
}
