// Command demo breaks a machine in the sandbox and narrates its recovery.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// A chapter is one story. It returns an error unless the story ended well,
// and leaves the cluster healthy for the next.
type chapter struct {
	title string
	play  func(context.Context, *stage) error
}

var chapters = []chapter{
	{"A machine hangs, and is recovered with nobody's help", recoverHungMachine},
	{"A whole rack goes silent, and is left alone", holdDeadRack},
	{"An OS update rolls through a rack, canary first", rollOutUpdate},
	{"A bad update is halted at the canary", haltBadUpdate},
	{"An add-on is installed, and upgraded", installAddon},
}

func main() {
	once := flag.Bool("once", false, "exit after the story, with a status that says whether it ended well")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Stdout, *once)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case err == nil, interrupted && !*once:
	case interrupted:
		fmt.Fprintln(os.Stderr, "demo: interrupted before the end of the story")
		os.Exit(1)
	default:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, once bool) error {
	s := &stage{narrator: newNarrator(out)}
	defer s.close()
	if err := s.set(ctx); err != nil {
		return err
	}
	s.printDirections()
	for i, c := range chapters {
		s.print("\nChapter %d: %s\n\n", i+1, c.title)
		if err := c.play(ctx, s); err != nil {
			return fmt.Errorf("chapter %d: %w\nThe orchestrator's log ends with:\n%s", i+1, err, s.replica.Process().Tail())
		}
	}
	s.print("\nThe story ended well.\n")
	if once {
		return nil
	}
	s.printDirections()
	s.print("\nTo fence %s yourself, and see it narrated here:\n\n  kubectl apply -f %s\n\nCtrl-C stops everything.\n\n", drillNode, s.drillPath())
	<-ctx.Done()
	return nil
}
