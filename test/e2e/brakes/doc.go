// Package brakes tests that pauses, budgets and quorums hold when a cache is
// stale or an object cannot be decoded, with the built binary on a real API server.
package brakes
