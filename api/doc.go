// Package api is the root of the custom resource types. "go generate ./api"
// rewrites their deep copies and the CRDs in deploy/crds.
package api

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./... output:crd:dir=../deploy/crds
//go:generate go run ./internal/bound ../deploy/crds
