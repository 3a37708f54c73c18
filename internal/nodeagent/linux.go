package nodeagent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"
)

const maxVersionBytes = 128

// Linux is the platform of any host that says by a file or a command when it
// needs a reboot. It needs one of the two sentinels, and RebootCommand.
type Linux struct {
	SentinelFile string
	// SentinelCommand exits with 0 if there is an update. It wins over the file.
	SentinelCommand                               Command
	PrepareCommand, PerformCommand, RebootCommand Command
	// VersionCommand prints the running version, and OfferedCommand the one that an update would install.
	VersionCommand, OfferedCommand Command
}

// Version implements Platform.
func (l Linux) Version(ctx context.Context) (string, error) {
	return askVersion(ctx, l.VersionCommand, "")
}

// Check implements Platform.
func (l Linux) Check(ctx context.Context, pinned string) (Offer, error) {
	if raised, err := l.sentinel(ctx, pinned); !raised {
		return Offer{}, err
	}
	version, err := askVersion(ctx, l.OfferedCommand, pinned)
	return Offer{Available: true, Version: version}, err
}

func (l Linux) sentinel(ctx context.Context, wanted string) (bool, error) {
	if len(l.SentinelCommand) == 0 {
		_, err := os.Stat(l.SentinelFile)
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return err == nil, err
	}
	_, err := l.SentinelCommand.run(ctx, wanted)
	if err != nil && ranAndExited(err) {
		return false, nil
	}
	return err == nil, err
}

// Prepare implements Platform.
func (l Linux) Prepare(ctx context.Context, wanted string) (string, error) {
	offer, err := l.Check(ctx, wanted)
	switch {
	case err != nil:
	case !offer.Available:
		err = errNoUpdate
	case offer.Version != "":
		err = expect(wanted, offer.Version)
		wanted = offer.Version
	case wanted != "" && len(l.PrepareCommand) == 0 && len(l.PerformCommand) == 0:
		err = fmt.Errorf("version %q is wanted, but the agent has no command that names or installs a version", wanted)
	}
	if err == nil {
		_, err = l.PrepareCommand.run(ctx, wanted)
	}
	return wanted, err
}

// Perform implements Platform.
func (l Linux) Perform(ctx context.Context, wanted string) error {
	_, err := l.PerformCommand.run(ctx, wanted)
	return err
}

// Deactivate implements Platform. What a command has installed stays.
func (Linux) Deactivate(context.Context) error { return nil }

// CanReboot implements Platform.
func (l Linux) CanReboot(context.Context, string) error {
	if len(l.RebootCommand) == 0 {
		return errors.New("the agent has no reboot command")
	}
	return nil
}

// Reboot implements Platform.
func (l Linux) Reboot(ctx context.Context, wanted string) error {
	if _, err := l.RebootCommand.run(ctx, wanted); !killed(err) {
		return err
	}
	return nil // The shutdown may well take the command with it.
}

func askVersion(ctx context.Context, command Command, wanted string) (string, error) {
	output, err := command.run(ctx, wanted)
	if err != nil {
		return "", err
	}
	// A command may print a file that an editor began with a byte order mark.
	version := strings.TrimSpace(strings.TrimPrefix(output, "\ufeff"))
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }
	if len(version) > maxVersionBytes || strings.ContainsFunc(version, unprintable) {
		return "", fmt.Errorf("%s printed %.60q; a version is one line of at most %d bytes of UTF-8", command[0], version, maxVersionBytes)
	}
	return version, nil
}
