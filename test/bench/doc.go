// Package bench holds Go benchmarks of the built binary against a real control
// plane. The comparison with other controllers is the command in cmd/compare.
package bench
