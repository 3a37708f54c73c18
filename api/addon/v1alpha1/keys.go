package v1alpha1

// Requests that an operator makes by annotating an Addon. Two more have their
// keys in the orchestrator's own API package, and a value that may say who asks
// and why:
//
//   - node-orchestrator.dev/retry resumes a failed or aborted plan at the steps
//     that did not complete, with new Jobs.
//   - node-orchestrator.dev/abort stops the plan that is running. On an Addon
//     that is being deleted, it gives up the uninstall and lets the Addon go.
//
// A request is removed once it is read, and answered in status.lastRequest,
// whose serial then rises.
const (
	// RunAnnotation names a plan to run: any but cleanup. It restarts that plan
	// if it is running, and is refused while another one is.
	RunAnnotation = "node-orchestrator.dev/run"
	// RollbackAnnotation gives the index or the name of a kept revision, or
	// "previous". If that revision can be rebuilt with the same content ID, its
	// inputs replace those in the spec, and the deploy plan runs.
	RollbackAnnotation = "node-orchestrator.dev/rollback"
)

// Finalizer keeps an Addon until its cleanup plan has run and its objects are gone.
const Finalizer = "node-orchestrator.dev/addon"
