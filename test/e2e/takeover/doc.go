// Package takeover tests the operator's commands, the audit trail and the
// cutover, with the built binary on a real API server. The simulated BMCs' own
// logs are the judge.
package takeover
