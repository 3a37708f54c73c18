// Package packages tries KUDO's published packages on a real control plane.
// Its tests have the build tag shareddata, and find the packages under SHARED_DIR.
package packages
