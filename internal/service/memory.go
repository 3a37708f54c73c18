package service

import (
	"time"

	"node-orchestrator.dev/orchestrator/internal/footprint"
)

// settleTime is how long after the caches are full the start counts as over.
const settleTime = 250 * time.Millisecond

func shedStartupMemory() error { return footprint.Shed() }
