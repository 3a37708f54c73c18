// Package addoncli runs `orchestrator addon` against the sandbox and the real controller.
package addoncli
