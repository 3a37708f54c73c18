package fence

import "context"

// Runner resolves devices and runs commands. It is safe for concurrent use.
type Runner struct{ opts Options }

// NewRunner returns a Runner.
func NewRunner(opts Options) *Runner { return &Runner{opts: opts} }

// Resolve checks src against its agent's metadata.
func (r *Runner) Resolve(ctx context.Context, src Source) (Device, error) {
	return Device{}, ErrLoading
}

// Run performs one command.
func (r *Runner) Run(ctx context.Context, cmd Command) Result {
	return Result{Outcome: NotRun, Untouched: true}
}
