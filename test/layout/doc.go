// Package layout tests the shape of the repository: its import graph, its public API, and the docs that are generated from code.
package layout
