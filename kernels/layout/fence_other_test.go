//go:build !unix

package layout

import "testing"

func fenced(_ *testing.T, size int) []byte { return make([]byte, size) }
