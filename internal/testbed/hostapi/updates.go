package hostapi

import (
	"net/http"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
)

type status struct {
	State     string     `json:"update_state"`
	Available []string   `json:"available_updates"`
	Chosen    *image     `json:"chosen_update"`
	Active    *partition `json:"active_partition"`
	Staging   *partition `json:"staging_partition"`
	Last      *result    `json:"most_recent_command"`
}

type image struct {
	Arch    string `json:"arch"`
	Version string `json:"version"`
	Variant string `json:"variant"`
}

type partition struct {
	Image      image `json:"image"`
	NextToBoot bool  `json:"next_to_boot"`
}

type result struct {
	Type       string    `json:"cmd_type"`
	Status     string    `json:"cmd_status"`
	Timestamp  time.Time `json:"timestamp"`
	ExitStatus int       `json:"exit_status"`
	Stderr     string    `json:"stderr"`
}

// job is the command that holds the update lock.
type job struct {
	command string
	began   time.Time
	fails   bool
	lock    string // the version lock as the updater read it
}

// start begins an update command, and returns the HTTP status with its text.
func (h *Host) start(command string) (int, string) {
	if h.running != nil {
		return http.StatusLocked, "the update lock is held"
	}
	if h.status == nil {
		// Even a command that is then refused creates the status.
		h.status = &status{State: Idle, Available: []string{}, Active: &partition{image{arch, h.version, Variant}, true}}
	}
	state := h.status.State
	allowed := map[string]bool{
		Refresh: true, Prepare: state == Available || state == Staged, Activate: state == Staged, Deactivate: state == Ready,
	}
	switch {
	case !allowed[command]:
		return http.StatusConflict, command + " is not allowed in the state " + state
	case command == Prepare && h.status.Chosen == nil:
		return http.StatusNotFound, "no update is chosen"
	case command != Refresh:
		h.commands = append(h.commands, command)
	}
	h.running = &job{command: command, began: time.Now(), fails: h.fails(command), lock: h.lock}
	if time.Now().Before(h.lockAppliesAt) {
		h.running.lock = h.earlierLock
	}
	return http.StatusNoContent, ""
}

func (h *Host) finish(j *job) {
	s := h.status
	s.Last = &result{Type: j.command, Status: "Success", Timestamp: time.Now().UTC(), Stderr: "simulated progress\n"}
	if j.fails {
		s.Last.Status, s.Last.ExitStatus, s.Last.Stderr = "Failed", 1, "simulated failure\n"
		if j.command == Refresh && s.State == Available {
			s.State = Idle // The old choice stays.
		}
		return
	}
	switch j.command {
	case Refresh:
		h.choose(j.lock)
	case Prepare:
		s.State, s.Staging = Staged, &partition{Image: *s.Chosen}
	case Activate:
		s.State, s.Staging.NextToBoot, s.Active.NextToBoot = Ready, true, false
	case Deactivate:
		s.State, s.Staging.NextToBoot, s.Active.NextToBoot = Staged, false, true
	}
}

func (h *Host) choose(lock string) {
	s, running := h.status, semver.MustParse(h.version)
	s.Available, s.Chosen = nil, nil
	for _, release := range h.releases {
		s.Available = append(s.Available, release.String())
		wanted := release.GreaterThan(running)
		if lock != latest {
			wanted = release.String() == strings.TrimPrefix(lock, "v") && !release.Equal(running)
		}
		if wanted && s.Chosen == nil {
			s.Chosen = &image{arch, release.String(), Variant}
		}
	}
	if s.State == Idle || s.State == Available {
		s.State = Idle
		if s.Chosen != nil {
			s.State = Available
		}
	}
}
