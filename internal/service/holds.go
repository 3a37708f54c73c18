package service

import (
	"context"

	"node-orchestrator.dev/orchestrator/actions/ledger"
)

// tendLedger does the ledger's timed work for one term.
func (s *service) tendLedger(context.Context, *ledger.Ledger) {}
