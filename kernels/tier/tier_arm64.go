//go:build !purego

package tier

// Every arm64 processor that Go runs on has NEON.
func vectorTiers() []Tier { return []Tier{NEON} }
