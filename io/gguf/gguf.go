// Package gguf reads and writes GGUF, llama.cpp's file format, including models that are split into several files.
package gguf

import (
	"bytes"

	"github.com/tproc/tproc/io/format"
)

const (
	magic            = "GGUF"
	defaultAlignment = 32
)

// Format reads versions 2 and 3 in either byte order, and writes version 3.
// Long metadata values stay in the input, which must be open until the output is written.
var Format = format.Format{
	Name:       "gguf",
	Extensions: []string{".gguf"},
	Sniff:      func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) },
	NoSplit:    "a GGUF model cannot be split here; split it afterwards with llama-gguf-split",
	Read:       read,
	Plan:       plan,
}
