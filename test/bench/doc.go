// Package bench measures the built binary against a real control plane. `make bench` runs it.
package bench
