package service

import "context"

// CutoverConfig is the settings of the guard against the tools that we replace.
type CutoverConfig struct{}

type cutover struct{}

// assembleCutover runs once the workflows have been wired.
func (s *service) assembleCutover() {}

// leadAlone is w.lead, while the tool that w replaces is not running.
func (s *service) leadAlone(ctx context.Context, w workflow, t term) error { return w.lead(ctx, t) }

// observe runs instead of the election under --observe-only.
func (s *service) observe(ctx context.Context) error {
	<-ctx.Done()
	return nil
}
