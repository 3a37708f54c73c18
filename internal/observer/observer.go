// Package observer records what the workflows would do, under --observe-only.
//
// It asks the real decisions and performs none of them. It appends to the
// history and stores no machine, so a replica that is later armed on the same
// data directory finds no progress to go on from.
package observer

import (
	"context"
	"log/slog"
	"time"

	"node-orchestrator.dev/orchestrator/internal/kube"
	"node-orchestrator.dev/orchestrator/store"
)

const (
	period      = time.Second
	lookTimeout = 20 * time.Second
	// recall is how many of a node's entries are searched for what an earlier process has recorded.
	recall = 20
)

// Finding is one thing that a workflow would do.
type Finding struct {
	// Entry's Reason goes on from "would".
	Entry store.Transition
	// Code tells it from other findings about the same object and node. Its words may change meanwhile.
	Code string
}

// Source returns all that one workflow would do now.
type Source func(context.Context) ([]Finding, error)

type identity struct{ workflow, key, uid, node, code string }

// Run records each finding once, when it appears, until ctx ends.
func Run(ctx context.Context, history *store.Store, log *slog.Logger, look Source) error {
	var known map[identity]bool
	var complaint string
	for pause := time.Duration(0); (kube.Clock{}).Sleep(ctx, pause) == nil; pause = period {
		limited, cancel := context.WithTimeout(ctx, lookTimeout)
		findings, err := look(limited)
		cancel()
		if err != nil {
			if ctx.Err() == nil && err.Error() != complaint {
				log.Warn("cannot tell what would be done", "error", err)
			}
			complaint = err.Error()
			continue
		}
		current := make(map[identity]bool, len(findings))
		for _, f := range findings {
			id := identity{f.Entry.Workflow, f.Entry.Key, f.Entry.UID, f.Entry.Node, f.Code}
			if !known[id] && !current[id] {
				if err := record(history, f.Entry, known == nil); err != nil {
					return err
				}
			}
			current[id] = true
		}
		known, complaint = current, ""
	}
	return nil
}

func record(history *store.Store, e store.Transition, restarted bool) error {
	e.Time, e.Event, e.Reason, e.ObserveOnly = time.Now(), "observe", "observe-only: would "+e.Reason, true
	if restarted {
		query := store.HistoryQuery{Workflow: e.Workflow, Key: e.Key, Node: e.Node, Limit: recall}
		earlier, _, err := history.Search(store.Search{HistoryQuery: query, Newest: true, Examine: 100 * recall})
		if err != nil {
			return err
		}
		for _, old := range earlier {
			if old.UID == e.UID && old.Reason == e.Reason {
				return nil
			}
		}
	}
	return history.Append(&e)
}
