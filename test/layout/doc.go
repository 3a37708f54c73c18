// Package layout tests the shape of the repository: its import graph, and the docs that are generated from code.
package layout
