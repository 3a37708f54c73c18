package render

// SeedKey is the entry of an add-on's SeedSecret that holds Instance.Seed.
const SeedKey = "seed"

// SeedSecret names the Secret, in the Addon's namespace, that keeps its random values the same.
func SeedSecret(addon string) string { return addon + "-addon-seed" }
