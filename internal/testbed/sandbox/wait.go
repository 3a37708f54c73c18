package sandbox

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"node-orchestrator.dev/orchestrator/internal/testbed/sandbox/proc"
)

// Patience limits every wait. It is long because only a failing test uses it up.
const Patience = 2 * time.Minute

// Wait polls until check returns nil. After Patience, or at the end of ctx, it returns check's last error.
func Wait(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var last error
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		// An error caused by the deadline itself says less than the one before it.
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", last)
		case <-time.After(pause):
		}
	}
}

// await is Wait for a process's readiness. It ends early, with the log, if the process does.
func await(ctx context.Context, name string, p *proc.Process, check func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := Wait(ctx, check); err != nil {
		return fmt.Errorf("%s is not ready (running: %t): %w\n%s", name, p.Running(), err, p.Tail())
	}
	return nil
}

func get(ctx context.Context, url string) ([]byte, error) {
	// A paused process accepts connections and never answers.
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, resp.Status, body)
	}
	return body, err
}
