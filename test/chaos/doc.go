// Package chaos holds one test: on a real API server, two pairs of real replicas
// detect and fence failed machines, roll out OS updates and upgrade an add-on, all
// at once, while they are killed, frozen, cut off and robbed of their data. The
// BMCs, the hosts, the API server's audit log and its watches judge the outcome.
package chaos
