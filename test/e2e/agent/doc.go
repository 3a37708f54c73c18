// Package agent tests the built node agent against a real API server, with the test as its controller.
package agent
