// Package deploy holds the chart and the manifests, and gives programs the CRDs.
package deploy

import (
	"embed"
	"io/fs"
)

//go:embed crds/*.yaml
var crds embed.FS

// CRDs returns the files crds/*.yaml, each of which defines one kind.
func CRDs() fs.FS { return crds }
