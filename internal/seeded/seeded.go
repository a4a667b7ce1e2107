// Package seeded gives tests random data that is the same on every run.
package seeded

import "math/rand/v2"

// Bytes gives the first n bytes of one fixed stream.
func Bytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // cannot fail
	return data
}
