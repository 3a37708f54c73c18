// Package health tests failure detection end to end: the built binary, a real
// API server and simulated machines.
package health
