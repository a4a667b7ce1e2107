//go:build purego || !(amd64 || arm64)

package tier

func vectorTiers() []Tier { return nil }
