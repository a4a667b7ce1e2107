package store

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
)

// Listing sums up any number of files in a few bytes. The order in which they are added does not matter.
type Listing struct {
	Files, Bytes int64
	digest       uint64
}

// Add counts a file. Its version is anything that changes when its content does.
func (l *Listing) Add(key string, size int64, version uint64) {
	var buffer [128]byte
	text := binary.LittleEndian.AppendUint64(buffer[:0], uint64(size))
	text = binary.LittleEndian.AppendUint64(text, version)
	text = append(text, key...)
	l.digest += Digest(text)
	l.Files++
	l.Bytes += size
}

// Digest is a hash that is the same in every run and on every machine.
func Digest(text []byte) uint64 {
	sum := sha256.Sum256(text)
	return binary.LittleEndian.Uint64(sum[:])
}

// Version is a word that changes if any file changes, comes or goes.
func (l Listing) Version() string {
	return strconv.FormatInt(l.Files, 36) + "-" + strconv.FormatUint(l.digest, 36)
}

// Stamp returns the text in which a tree's label is saved.
func (l Listing) Stamp(label string) string { return label + " " + l.Version() }

// LabelIn returns the label of the first of some saved texts that was stamped with this listing, or "".
func (l Listing) LabelIn(stamped ...string) string { return labelWithStamp(stamped, l.Stamp("")) }

// Check fails unless the listing has as many files and bytes as were written.
func (l Listing) Check(files, bytes int64) error {
	if l.Files == files && l.Bytes == bytes {
		return nil
	}
	return fmt.Errorf("%d files of %d bytes were written, but %d files of %d bytes are there; "+
		"remove what is left, and run again",
		files, bytes, l.Files, l.Bytes)
}
