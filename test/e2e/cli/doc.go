// Package cli tests the read-only commands and the admin port, with the built binary.
package cli
