// Package chaos holds one test: two real replicas on a real API server run
// remediations while they are killed, frozen, cut off and robbed of their data.
// The BMCs' logs and the API server's audit log judge the outcome.
package chaos
