package service

// AdmissionConfig is the settings of the admission webhook.
type AdmissionConfig struct{}

// assembleAdmission adds the webhook to the service's tasks, if it is switched on.
func (s *service) assembleAdmission() error { return nil }
