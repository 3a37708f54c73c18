package service

// AdmissionConfig is the settings of the admission webhook.
type AdmissionConfig struct {
	// Addr is where it listens. Empty switches it off.
	Addr string
}

// assembleAdmission adds the webhook to the service's tasks, if it is switched on.
func (s *service) assembleAdmission() error { return nil }
