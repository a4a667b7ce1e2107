//go:build purego || !(amd64 || arm64)

package kernels

// run is never reached: with no vector tier, vectorPart leaves every value to plain Go.
func (kernel) run(*arguments) (flagged bool) { panic("kernels: this build has no vector tier") }
