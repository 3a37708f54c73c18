//go:build !linux

package proc

// Elsewhere orphans go to init, which reaps them.

func adoptOrphans() {}

func childrenInOtherSessions() []int { return nil }
