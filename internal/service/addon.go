package service

import (
	"context"
	"errors"
)

// AddonConfig is the settings of the add-on workflow.
type AddonConfig struct{}

// assembleAddons wires a process that runs the add-on workflow and no other.
func (s *service) assembleAddons() error { return errors.New("the add-on workflow is not built yet") }

// leadAddons runs one term of that process.
func (s *service) leadAddons(context.Context) error { return nil }
