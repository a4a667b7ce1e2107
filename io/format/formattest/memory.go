package formattest

import (
	"bytes"

	"github.com/tproc/tproc/internal/store"
)

// Bytes is an input that is held in memory.
func Bytes(name string, data []byte) store.Input { return &memoryInput{bytes.NewReader(data), name} }

type memoryInput struct {
	*bytes.Reader
	name string
}

func (m *memoryInput) Name() string         { return m.name }
func (m *memoryInput) Size() (int64, error) { return m.Reader.Size(), nil }
func (m *memoryInput) Piped() bool          { return false }
