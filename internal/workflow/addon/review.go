package addon

// Scrub takes the values of an add-on's parameters out of a message, as is done for its status.
func Scrub(message string, open, secret map[string]string) string {
	var hidden scrubber
	hidden.hide(open, false)
	hidden.hide(secret, true)
	return hidden.scrub(message)
}
